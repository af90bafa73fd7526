"""Shows packages' verdicts, for `check`, `install` and `doctor`."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from flavorman._cli import screen
from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.model.host import Host, words_for
from flavorman._packages.apply.commands import for_a_shell
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.targets import Machines
from flavorman._packages.facts.users_environment import own_command, runs_as_a_tool
from flavorman._packages.public import PackageFix, PackageReport

_FOR_THIS_SHELL = (
    'This lasts only for the current shell. In a program, call `flavorman.preload("{}")` before the import.'
)


def title_for(environment: Environment, machines: Machines, subject: str | None = None) -> str:
    """Returns a heading that names the GPUs and the environment, so that it is clear what was checked."""
    hosts = [_with_its_cards(detection.host) for detection in machines.values()]
    where = f"for {subject}" if subject else f"in {environment.prefix}"
    return f"{words.join(hosts)}, Python {environment.short_version} {where}"


def _with_its_cards(host: Host) -> str:
    names = dict.fromkeys(card.name for card in registry.devices(host, with_integrated=True) if card.name)
    short = f"windows/{host}" if host.os == "windows" and os.name != "nt" else str(host)
    if names and not host.gpus:  # whose short form adds nothing
        return ", ".join(names) + {
            "windows": " on Windows",
            "macos": f" on macOS {host.os_version or ''}".rstrip(),
        }.get(host.os, "")
    return f"{', '.join(names)} ({short})" if names else short


def show_table(reports: Sequence[PackageReport], hosts: Sequence[str | None] = (None,)) -> None:
    """Shows the verdicts in a table. With several machines, each has a column."""
    if len(hosts) == 1:
        rows = [[report._file or report.name, report.version, report.verdict, _in_brief(report)] for report in reports]
        screen.table(("Package", "Version", "Verdict", "Details"), rows)
        return
    verdicts: dict[tuple[str, str], dict[str | None, str]] = {}
    for report in reports:
        verdicts.setdefault((report._file or report.name, report.version), {})[report.host] = report.verdict
    rows = [[*package, *(by_host.get(host, "-") for host in hosts)] for package, by_host in verdicts.items()]
    screen.table(("Package", "Version", *map(str, hosts)), rows)


def show_causes(
    reports: Sequence[PackageReport], arguments: Namespace, names_hosts: bool = False, with_the_fix: bool = True
) -> None:
    """Shows the reasons for the verdicts, ending with the packages that can be fixed, and then the fix.

    That a machine has no GPU is not repeated for each package.
    """
    cured = [report for report in reports if report.fix]
    for report in reports:
        is_plain = all(reason.code in ("no-gpu", "cpu-build") for reason in report.reasons)
        if not report.fix and (report._is_a_problem or report._has_advice or not is_plain):
            print()
            _show_reasons(report, names_hosts)
    for fix in {report.fix.command: report.fix for report in cured if report.fix}.values():
        print()
        group = [report for report in cured if report.fix and report.fix.command == fix.command]
        for report in group:
            _show_reasons(report, names_hosts)
        if not with_the_fix:
            continue
        short = (
            " && ".join([*fix._before, _command_to_fix(arguments), *fix._after]) if fix._is_flavorman_command else ""
        )
        show_fix(fix, _describe_fix(group, names_hosts), short)
        for name in fix._preloaded_in_the_shell:
            screen.say(_FOR_THIS_SHELL.format(name), "  ")
        for index in {report._index for report in group if report._index and fix._is_flavorman_command}:
            screen.say(f"That build comes from {index}. If it cannot be downloaded, the next best build is used.", "  ")


def _describe_fix(reports: Sequence[PackageReport], names_hosts: bool) -> str:
    """Returns the words that introduce a fix's command, which name the releases that it installs."""
    hosts_by_release: dict[str, list[str]] = {}
    for report in reports:
        if report._gain:
            hosts_by_release.setdefault(report._gain, []).append(str(report.host))
    releases = [
        f"{release} of {words.join(hosts)}" if names_hosts else release for release, hosts in hosts_by_release.items()
    ]
    return f"Fix: install {'; and '.join(releases)}. Run:" if releases else "To fix it, run:"


def show_each_reason(reports: Sequence[PackageReport], names_hosts: bool) -> None:
    """Shows the reasons for the verdicts, grouping the machines on which a package has the same reasons."""
    hosts: dict[tuple[object, ...], list[PackageReport]] = {}
    for report in (each for each in reports if each.reasons):
        hosts.setdefault((report.name, report.version, *report.reasons), []).append(report)
    for alike in hosts.values():
        print()
        _show_reasons(replace(alike[0], host=words.join(each.host for each in alike)), names_hosts)


def show_unread(unread: Sequence[tuple[str, str]], has_downloaded: bool) -> None:
    if unread:
        print()
        names = words.join(dict.fromkeys(name for name, _ in unread))
        why = "No wheel of these could be downloaded." if has_downloaded else "To read those wheels, add --download."
        screen.say(f"Not read: {names}. {why}")


def show_lines_for_a_project(fix: PackageFix, arguments: Namespace | None = None) -> None:
    """Shows the change to a project. Given the user's arguments, it also shows the command that makes it."""
    lead, *lines = fix.note.split("\n")
    print()
    screen.say(lead)
    for line in lines:
        screen.verbatim(line)
    if fix.command and arguments:
        screen.say("This command does both:")
        screen.verbatim(_command_to_fix(arguments))


def _command_to_fix(arguments: Namespace) -> str:
    """Returns the `check --fix` command for the same packages, environment and machines that the user named."""
    named = arguments.packages if arguments.command == "check" else []
    python = ["--python", arguments.python] if arguments.python else []
    hosts = [word for host in getattr(arguments, "host", None) or [] for word in ("--host", host)]
    return as_typed(["check", *named, "--fix", *python, *hosts])


def as_typed(arguments: Sequence[str]) -> str:
    return for_a_shell([*own_command(), *arguments])


def size_in_words(fix: PackageFix) -> str:
    if fix.download_size is None:
        return "size unknown"
    return f"up to about {words.size(max(fix.download_size, 10**6))}"


def _show_reasons(report: PackageReport, names_hosts: bool) -> None:
    on = f" on {report.host}" if names_hosts else ""
    screen.heading(
        f"{report._file or f'{report.name} {report.version}'}{on}", "error" if report._is_a_problem else "warning"
    )
    for reason in report.reasons:
        screen.say(reason.message, f"  [{reason.code}] ", hang=4)


def show_fix(fix: PackageFix, lead: str, in_short: str = "") -> None:
    if fix.note:
        screen.say(fix.note, "  ")
    screen.say(lead, "  ")
    screen.verbatim(in_short or fix.command)


def _in_brief(report: PackageReport) -> str:
    where = [f"on {words_for(report.gpus, report.accelerator or 'cuda')}"] if report.gpus else []
    tests = [f"test on {gpu}: {result}" for gpu, result in (report.tests or {}).items()]
    return ", ".join([*where, *dict.fromkeys(reason.code for reason in report.reasons), *tests])


def summary_of(reports: Sequence[PackageReport]) -> tuple[str, str]:
    """Returns the words and the style of a heading."""
    if problems := sum(report._is_a_problem for report in reports):
        return words.count(problems, "problem"), "error"
    if in_part := sum(report.verdict == "partly" for report in reports):
        return f"{words.count(in_part, 'package')} can use the GPUs only in part", "warning"
    if idle := sum(report._has_advice and report.verdict == "cpu" for report in reports):
        return f"{words.count(idle, 'package')} will run only on the CPU", "warning"
    if unknown := sum(
        report.verdict == "unknown" and any(reason.code == "not-tested" for reason in report.reasons)
        for report in reports
    ):
        return f"{words.count(unknown, 'package')} could not be fully tested", "warning"
    return "nothing is wrong" if reports else "no GPU code was found in any package", "good"


def point_to_another_python(arguments: Namespace) -> None:
    """Tells the user if the active environment is not the one that flavorman is installed in, and has checked."""
    active = os.environ.get("VIRTUAL_ENV")
    is_elsewhere = active and os.path.realpath(active) != os.path.realpath(sys.prefix)
    other = shutil.which("python") or shutil.which("python3")
    if is_elsewhere and other and not arguments.python and not runs_as_a_tool():
        sys.stdout.flush()
        screen.say(
            "This report is about the environment that flavorman is installed in. For the active one, add:",
            stream=sys.stderr,
        )
        screen.verbatim(for_a_shell(["--python", other]), sys.stderr)
