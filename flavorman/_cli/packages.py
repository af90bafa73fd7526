"""Packages' verdicts on the screen, for `check`, `install` and `doctor`."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence

from flavorman._cli import screen
from flavorman._ground.base import words
from flavorman._packages.commands import for_a_shell
from flavorman._packages.report import PackageFix, PackageReport

_FOR_THIS_SHELL = (
    'The loader path lasts for this shell. In a program, call `flavorman.preload("{}")` before the import.'
)
_FROM_PYTORCH = (
    "That is on PyTorch's own index. `flavorman install torch` checks the wheel first, and takes the best from your "
    "index if it must."
)


def show_table(reports: Sequence[PackageReport]) -> None:
    rows = [(report.name, report.version, report.verdict, _in_brief(report)) for report in reports]
    screen.table(("Package", "Version", "Verdict", ""), rows)


def show_causes(reports: Sequence[PackageReport]) -> None:
    """Packages that one command cures are told together. A machine with no GPU is not told again for each."""
    groups: dict[object, list[PackageReport]] = {}
    for report in reports:
        if report.fix or any(reason.code not in ("no-gpu", "cpu-build") for reason in report.reasons):
            groups.setdefault(report.fix.command if report.fix else report.name, []).append(report)
    for group in groups.values():
        print()
        for report in group:
            screen.heading(f"{report.name} {report.version}", "error" if report._is_a_problem else "warning")
            for reason in report.reasons:
                screen.say(reason.message, f"  [{reason.code}] ", hang=4)
        if fix := group[0].fix:
            choice = group[0]._replacement
            lead = (
                f"{choice.release} runs on {screen.on_gpus([each.index for each in choice.devices])}. "
                if choice
                else ""
            )
            show_fix(fix, f"{lead}To fix it:")
            if fix.preload:
                screen.say(_FOR_THIS_SHELL.format(group[-1].name), "  ")
            if choice and choice.release.is_from_pytorch and not fix.note:
                screen.say(_FROM_PYTORCH, "  ")


def show_fix(fix: PackageFix, lead: str) -> None:
    note, _, to_write = fix.note.partition("\n")
    if note:
        screen.say(note, "  ")
    for line in to_write.splitlines():
        screen.verbatim(line)
    screen.say(lead, "  ")
    screen.verbatim(fix.command)


def _in_brief(report: PackageReport) -> str:
    where = [f"on {screen.on_gpus(report.gpus)}"] if report.gpus else []
    tests = [f"test on {gpu}: {result}" for gpu, result in (report.tests or {}).items()]
    return ", ".join([*where, *dict.fromkeys(reason.code for reason in report.reasons), *tests])


def summary_of(reports: Sequence[PackageReport]) -> tuple[str, str]:
    """Returns the words and the style of a heading."""
    if problems := sum(report._is_a_problem for report in reports):
        return words.count(problems, "problem"), "error"
    if in_part := sum(report.verdict == "partly" for report in reports):
        return f"{words.count(in_part, 'package')} can use the GPUs only in part", "warning"
    return "nothing is wrong" if reports else "no package has GPU code", "good"


def point_to_another_python(arguments: Namespace) -> None:
    if not arguments.python and (other := _another_python()):
        sys.stdout.flush()
        screen.say("This is about flavorman's own Python. For the one on PATH, add:", stream=sys.stderr)
        screen.verbatim(for_a_shell(["--python", other]), sys.stderr)


def _another_python() -> str | None:
    """Installed with pipx or as a uv tool, flavorman has an environment that nobody else uses."""
    is_a_tool = any(
        os.path.exists(os.path.join(sys.prefix, name)) for name in ("pipx_metadata.json", "uv-receipt.toml")
    )
    active = os.environ.get("VIRTUAL_ENV")
    is_elsewhere = active and os.path.realpath(active) != os.path.realpath(sys.prefix)
    return (shutil.which("python") or shutil.which("python3")) if is_a_tool or is_elsewhere else None
