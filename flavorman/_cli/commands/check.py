from argparse import Namespace

from flavorman._cli import packages, screen
from flavorman._packages.check import Checker, detection_for
from flavorman._packages.environment import environment_of
from flavorman._packages.report import as_json


def run(arguments: Namespace) -> int:
    if arguments.run and arguments.host:
        arguments.usage_error("--run needs this machine's own GPUs, so it cannot go with --host")
    environment = environment_of(arguments.python)
    checker = Checker(environment, detection_for(arguments.host), is_this_machine=arguments.host is None)
    reports = checker.reports(arguments.packages, arguments.run)
    if arguments.json:
        screen.emit({"packages": [as_json(report) for report in reports]})
    else:
        summary, style = packages.summary_of(reports)
        screen.heading(f"{checker.host}, Python {environment.short_version}: {summary}", style)
        if reports:
            packages.show_table(reports)
        packages.show_causes(reports)
        for problem in checker.host.problems:
            screen.warn(problem.code, problem.message)
        if not checker.host.gpus and not checker.host.devices and reports and not arguments.host:
            print()
            screen.say("This machine shows no GPU. To ask about another, give --host, as in --host cu124/sm_80.")
    packages.point_to_another_python(arguments)
    return int(any(report._is_a_problem for report in reports))
