from argparse import Namespace
from dataclasses import replace
from typing import Any

from flavorman._cli import packages, screen
from flavorman._ground.model.host import all_devices
from flavorman._ground.model.reasons import coded_as_json
from flavorman._packages.check import Checked, check, check_again
from flavorman._packages.facts.targets import Machines, machines_named
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.fixes import fix_as_json
from flavorman._packages.report import as_json, environment_as_json


def run(arguments: Namespace) -> int:
    if arguments.run and arguments.host:
        arguments.usage_error("--run needs this machine's own GPUs, so it cannot go with --host")
    if arguments.yes and not arguments.fix:
        arguments.usage_error("--yes goes with --fix")
    environment, machines = environment_for_a_command(arguments.python), machines_named(arguments.host or [])
    results = check(arguments.packages, environment, machines, arguments.run and not arguments.fix)
    if arguments.fix:
        return _fix(results, arguments, machines)
    return _report(results, arguments, machines)


def _fix(results: list[Checked], arguments: Namespace, machines: Machines) -> int:
    from flavorman._cli.installing import Person
    from flavorman._packages.install import Installation, require_no_unfinished_install

    if len(results) > 1:
        arguments.usage_error("--fix changes one environment at a time")
    (before,) = results
    require_no_unfinished_install(before.environment)
    if not before.intent or not before.fix or not (before.fix._is_flavormans or before.fix.steps):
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
    person = Person(arguments, machines)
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
    # What only a shell can do is for the user, and is no failure of the fix.
    left_to_the_shell = result.fix._preloaded_in_the_shell
    status = _report([after], arguments, machines, made | {"fixed": fix_as_json(result.fix)}, left_to_the_shell)
    person.show_the_way_back(result)
    return status


def _report(
    results: list[Checked],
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
    if not more:
        packages.point_to_another_python(arguments)
    is_half_changed = any(checked.is_half_changed for checked in results)
    return int(is_half_changed or any(report._is_a_problem and report.name not in excused for report in reports))


def _as_json(results: list[Checked]) -> dict[str, Any]:
    entries = [
        as_json(report) | ({"environment": environment_as_json(checked.environment)} if len(results) > 1 else {})
        for checked in results
        for report in checked.reports
    ]
    fix, warnings = results[0].fix, [coded_as_json(each) for checked in results for each in checked.warnings]
    document = {"packages": entries, "environment": environment_as_json(results[0].environment)}
    return document | {"fix": fix and fix_as_json(fix)} | ({"warnings": warnings} if warnings else {})


def _strictly(checked: Checked) -> Checked:
    reports = [replace(each, _is_a_problem=each._is_a_problem or each._leaves_a_gpu_idle) for each in checked.reports]
    return checked._replace(reports=reports)


def _show(checked: Checked, arguments: Namespace, machines: Machines, with_the_fix: bool = True) -> None:
    summary, style = packages.summary_of(checked.reports)
    if checked.is_half_changed:
        summary, style = "an install was cut off", "error"
    screen.heading(f"{packages.title_for(checked.environment, machines)}: {summary}", style)
    if checked.reports:
        packages.show_table(checked.reports, list(machines))
    packages.show_causes(checked.reports, arguments, names_hosts=len(machines) > 1, with_the_fix=with_the_fix)


def _show_the_machines(machines: Machines, has_reports: bool) -> None:
    for problem in (problem for detection in machines.values() for problem in detection.host.problems):
        screen.warn(problem.code, problem.message)
    if None in machines and not all_devices(machines[None].host) and has_reports:
        print()
        screen.say("This machine shows no GPU. To ask about another, give --host, as in --host cu124/sm_80.")
