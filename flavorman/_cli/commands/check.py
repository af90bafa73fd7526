"""`flavorman check` tells whether packages or a lock can use the GPUs, and applies the fix."""

import os
import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

from flavorman._cli import packages, screen
from flavorman._ground.base import stderr, words
from flavorman._ground.model.host import all_devices
from flavorman._ground.model.reasons import coded_as_json
from flavorman._packages.check import CheckResult, check, check_again
from flavorman._packages.check_anything import check_anything, is_a_project
from flavorman._packages.facts.environment import Environment, environment_of
from flavorman._packages.facts.targets import Machines, machines_named
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.fixes import fix_as_json
from flavorman._packages.report import as_json, environment_as_json


def run(arguments: Namespace) -> int:
    if arguments.run and arguments.host:
        arguments.usage_error("--run needs this machine's own GPUs, so it cannot go with --host")
    if (arguments.run or arguments.fix) and arguments.added:
        arguments.usage_error("--with changes and runs nothing, so it cannot go with --fix or --run")
    if arguments.run and any(map(is_a_project, arguments.packages)):
        arguments.usage_error("--run needs packages that are installed")
    if arguments.added and any(map(is_a_project, arguments.packages)):
        arguments.usage_error("--with adds to an installed environment, so it cannot go with a lock or requirements")
    if arguments.yes and not arguments.fix:
        arguments.usage_error("--yes goes with --fix")
    environment, machines = _environment(arguments), machines_named(arguments.host or [])
    results = _check(arguments, environment, machines)
    if not arguments.fix:
        return _report(results, arguments, machines)
    if len(results) > 1:
        arguments.usage_error("--fix changes one environment or project at a time")
    return _fix_a_project(results[0], arguments, machines) if results[0].subject else _fix(results, arguments, machines)


def _environment(arguments: Namespace) -> Environment:
    """Returns the environment to check. For a lock or requirements, --python may be just a version."""
    is_a_version = re.fullmatch(r"3\.\d+(\.\d+)?", arguments.python or "") and not os.path.exists(arguments.python)
    if is_a_version and arguments.packages and all(map(is_a_project, arguments.packages)):
        from flavorman._packages.projects.pythons import with_version

        return with_version(environment_of(None), arguments.python)
    return environment_for_a_command(arguments.python)


def _check(arguments: Namespace, environment: Environment, machines: Machines) -> list[CheckResult]:
    display = stderr.own_display()
    if not arguments.added:
        run = arguments.run and not arguments.fix
        return check_anything(
            arguments.packages, environment, machines, display, run, arguments.download, bool(arguments.python)
        )
    from flavorman._packages.check_projects import check_with

    return [check_with(arguments.added, arguments.packages, environment, machines, display, arguments.download)]


def _fix_a_project(before: CheckResult, arguments: Namespace, machines: Machines) -> int:
    from flavorman._cli.installing import is_agreed, tell

    if not before.edit_project or not before.fix:
        if before.fix:
            tell("flavorman edits only the pyproject.toml of a project, so you must make this change yourself.")
        return _report([before], arguments, machines)
    if not arguments.json:
        _show(before, arguments, machines, with_the_fix=False)
        packages.show_lines_for_a_project(before.fix)
    if not is_agreed(arguments):
        return _report([before], arguments, machines) if arguments.json else 1
    moved = before.edit_project(stderr.own_display())
    if moved and not arguments.json:
        screen.say("These versions have changed in the lock:")
        for line in moved:
            screen.verbatim(line)
    print(end="" if arguments.json else "\n")
    after = _check(arguments, _environment(arguments), machines)
    return _report(after, arguments, machines, {"fixed": fix_as_json(before.fix)})


def _fix(results: list[CheckResult], arguments: Namespace, machines: Machines) -> int:
    from flavorman._cli.installing import TerminalUser
    from flavorman._packages.install import Installation, require_no_unfinished_install

    (before,) = results
    require_no_unfinished_install(before.environment)
    if not before.intent or not before.fix or not (before.fix._is_flavorman_command or before.fix.steps):
        return _report(
            check(arguments.packages, before.environment, machines, True) if arguments.run else results,
            arguments,
            machines,
        )
    if not arguments.json:
        _show(_strictly(before) if arguments.strict else before, arguments, machines, with_the_fix=False)
        print()
        screen.heading("The fix")
    packages.point_to_another_python(arguments)
    person = TerminalUser(arguments, machines)
    result = Installation(before.intent, before.environment, machines, person).carry_out()
    made = {"warnings": list(map(coded_as_json, result.warnings))}
    if result.checked is None and not result.fix.command:  # another install has done it meanwhile
        return _report([check_again(before, before.environment, machines, (), arguments.run)], arguments, machines)
    if result.checked is None:
        if arguments.json:
            screen.emit(_as_json(results) | made)
        return 1
    print(end="" if arguments.json else "\n")
    after = check_again(before, result.environment, machines, result.plan.projects, arguments.run)
    # Steps that only a shell can do are left to the user, so they do not count as a failure of the fix.
    left_to_the_shell = result.fix._preloaded_in_the_shell
    status = _report([after], arguments, machines, made | {"fixed": fix_as_json(result.fix)}, left_to_the_shell)
    person.show_the_way_back(result)
    return status


def _report(
    results: list[CheckResult],
    arguments: Namespace,
    machines: Machines,
    more: dict[str, Any] | None = None,
    excused: tuple[str, ...] = (),
) -> int:
    if arguments.strict:
        results = list(map(_strictly, results))
    reports = [report for checked in results for report in checked.reports]
    warnings = [warning for checked in results for warning in checked.warnings]
    if arguments.json:
        screen.emit(_as_json(results) | (more or {}))
    else:
        for position, checked in enumerate(results):
            print(end="\n" if position else "")
            _show(checked, arguments, machines)
        _show_the_machines(machines, has_reports=bool(reports))
    for warning in warnings:
        screen.warn(warning.code, warning.message)
    if not more and not all(checked.subject for checked in results):
        packages.point_to_another_python(arguments)
    has_failed = any(checked.was_interrupted or (arguments.strict and checked.unread) for checked in results)
    return int(has_failed or any(report._is_a_problem and report.name not in excused for report in reports))


def _as_json(results: list[CheckResult]) -> dict[str, Any]:
    entries = [
        as_json(report) | (_where(checked) if len(results) > 1 else {})
        for checked in results
        for report in checked.reports
    ]
    fix = next((checked.fix for checked in results if checked.fix), None)
    warnings = [coded_as_json(each) for checked in results for each in checked.warnings]
    document: dict[str, Any] = {"packages": entries, "environment": environment_as_json(results[0].environment)}
    unread = dict.fromkeys(each for checked in results for each in checked.unread)
    document["unread"] = [{"name": name, "version": version} for name, version in unread]
    return document | {"fix": fix and fix_as_json(fix)} | ({"warnings": warnings} if warnings else {})


def _where(checked: CheckResult) -> dict[str, Any]:
    return {"environment": environment_as_json(checked.environment)} | (
        {"file": checked.subject} if checked.subject else {}
    )


def _strictly(checked: CheckResult) -> CheckResult:
    reports = [replace(each, _is_a_problem=each._is_a_problem or each._leaves_a_gpu_idle) for each in checked.reports]
    return checked._replace(reports=reports)


def _show(checked: CheckResult, arguments: Namespace, machines: Machines, with_the_fix: bool = True) -> None:
    summary, style = packages.summary_of(checked.reports)
    if checked.was_interrupted:
        summary, style = "an install was interrupted", "error"
    if checked.unread and style == "good":
        summary = "nothing is wrong in the packages that were read"
        if arguments.strict:
            summary, style = (
                f"{words.count(len(checked.unread), 'package')} not read, which --strict does not allow",
                "error",
            )
    screen.heading(f"{packages.title_for(checked.environment, machines, checked.subject)}: {summary}", style)
    if checked.reports:
        packages.show_table(checked.reports, list(machines))
    names_hosts = len(machines) > 1
    if not checked.subject:
        packages.show_causes(checked.reports, arguments, names_hosts, with_the_fix)
        return
    packages.show_each_reason(checked.reports, names_hosts)
    packages.show_unread(checked.unread, arguments.download)
    if checked.fix and with_the_fix:
        packages.show_lines_for_a_project(checked.fix, Namespace(**vars(arguments) | {"packages": [checked.subject]}))


def _show_the_machines(machines: Machines, has_reports: bool) -> None:
    for problem in (problem for detection in machines.values() for problem in detection.host.problems):
        screen.warn(problem.code, problem.message)
    if None in machines and not all_devices(machines[None].host) and has_reports:
        print()
        screen.say("No GPU was found on this machine. To ask about another machine, add --host, as in --host a100.")
