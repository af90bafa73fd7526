from argparse import Namespace
from dataclasses import replace

from flavorman._cli import packages, screen
from flavorman._ground.model.host import all_devices
from flavorman._packages.check import Checked, check
from flavorman._packages.facts.targets import Machines, machines_named
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.report import as_json, environment_as_json, fix_as_json


def run(arguments: Namespace) -> int:
    if arguments.run and arguments.host:
        arguments.usage_error("--run needs this machine's own GPUs, so it cannot go with --host")
    environment, machines = environment_for_a_command(arguments.python), machines_named(arguments.host or [])
    results = check(arguments.packages, environment, machines, arguments.run)
    if arguments.strict:
        results = list(map(_strictly, results))
    reports = [report for checked in results for report in checked.reports]
    if arguments.json:
        fix = results[0].fix
        entries = [
            as_json(report) | ({"environment": environment_as_json(checked.environment)} if len(results) > 1 else {})
            for checked in results
            for report in checked.reports
        ]
        document = {"packages": entries, "environment": environment_as_json(results[0].environment)}
        screen.emit(document | {"fix": fix and fix_as_json(fix)})
    else:
        for position, checked in enumerate(results):
            print(end="\n" if position else "")
            _show(checked, machines)
        _show_the_machines(machines, has_reports=bool(reports))
    packages.point_to_another_python(arguments)
    return int(any(report._is_a_problem for report in reports))


def _strictly(checked: Checked) -> Checked:
    reports = [replace(each, _is_a_problem=each._is_a_problem or each._leaves_a_gpu_idle) for each in checked.reports]
    return checked._replace(reports=reports)


def _show(checked: Checked, machines: Machines) -> None:
    summary, style = packages.summary_of(checked.reports)
    screen.heading(f"{packages.title_for(checked.environment, machines)}: {summary}", style)
    if checked.reports:
        packages.show_table(checked.reports, list(machines))
    packages.show_causes(checked.reports, names_hosts=len(machines) > 1)


def _show_the_machines(machines: Machines, has_reports: bool) -> None:
    for problem in (problem for detection in machines.values() for problem in detection.host.problems):
        screen.warn(problem.code, problem.message)
    if None in machines and not all_devices(machines[None].host) and has_reports:
        print()
        screen.say("This machine shows no GPU. To ask about another, give --host, as in --host cu124/sm_80.")
