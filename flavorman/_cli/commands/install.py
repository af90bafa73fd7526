import sys
from argparse import Namespace
from contextlib import ExitStack
from typing import Any, NamedTuple

from flavorman._cli import packages, screen
from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.host import all_devices
from flavorman._ground.model.reasons import coded_as_json
from flavorman._packages.apply import commands
from flavorman._packages.apply.install import Installation, InstallPlan
from flavorman._packages.check import check
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.targets import Machines, machines_named, targets_for
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.families import torch
from flavorman._packages.families.rules import project_of
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.plan.installing import goals_from
from flavorman._packages.plan.planner import Planner
from flavorman._packages.report import accelerator_of, as_json, environment_as_json, fix_as_json, fix_of


class _Setting(NamedTuple):
    arguments: Namespace
    environment: Environment
    machines: Machines
    planner: Planner


def run(arguments: Namespace) -> int:
    goals, environment = goals_from(arguments.packages), environment_for_a_command(arguments.python)
    machines = machines_named(arguments.host or [])
    planner = Planner(read_environment(environment), targets_for(environment, machines))
    setting = _Setting(arguments, environment, machines, planner)
    required_by = (
        "--require-gpu" if arguments.require_gpu else "FLAVORMAN_REQUIRE_GPU" if settings.require_gpu() else None
    )
    if not arguments.json:
        screen.heading(packages.title_for(environment, machines))
    with ExitStack() as cleanup:
        installation = Installation(environment, planner, required_by, cleanup, _tell, _warn)
        plan = installation.plan(goals)
        document = _announce(plan, setting)
        packages.point_to_another_python(arguments)
        if not arguments.dry_run:
            _require_it_to_be_ours(plan, setting, document)
        if not _has_steps(plan) or arguments.dry_run or not _is_agreed(arguments):
            if arguments.json:
                screen.emit(document)
            return 0
        try:
            prepared = installation.prepare(plan)
            if prepared.outcome.proposal.change != plan.outcome.proposal.change:
                document = _announce(prepared, setting)
                if _has_steps(prepared) and not _is_agreed(arguments):
                    return 0
            document = _document(prepared, setting)
            installation.carry_out(prepared.outcome.proposal.change)
        except FlavormanError as error:
            error._details = document | error._details
            raise
        finally:
            document["warnings"][:0] = map(coded_as_json, installation.warnings)
    return _check_again(prepared, setting, document)


def _has_steps(plan: InstallPlan) -> bool:
    """Preloading is for the user to do."""
    change = plan.outcome.proposal.change
    return bool(change.requirements or change.uninstall)


def _require_it_to_be_ours(plan: InstallPlan, setting: _Setting, document: dict[str, Any]) -> None:
    proposal = plan.outcome.proposal
    if manager := commands.manager_of(
        proposal.change, setting.planner.inventory, setting.environment, proposal.releases
    ):
        error = FlavormanError("managed-environment", f"{manager.why} Nothing was changed; the fix says what to run.")
        error._details = document
        raise error


def _announce(plan: InstallPlan, setting: _Setting) -> dict[str, Any]:
    document, machines = _document(plan, setting), setting.machines
    if not setting.arguments.json:
        screen.table((), [_row(each, names_hosts=len(machines) > 1) for each in document["packages"]])
        if _has_steps(plan):
            fix = fix_of(plan.outcome, setting.planner.inventory, setting.environment, with_the_shells=False)
            packages.show_fix(fix, "To install it:")
        else:
            is_in_view = any(target.cards for target in setting.planner.targets)
            why = "no release that flavorman knows would do better" if is_in_view else "it stays as it is"
            screen.say(f"That is installed already, and {why}.", "  ")
        if None in machines and not all_devices(machines[None].host):
            advice = "To install for another, give --host, as in --host cu124/sm_80."
            screen.say(f"This machine shows no GPU. {advice}", "  ")
    for warning in plan.warnings:
        _warn(warning)
    return document


def _row(package: dict[str, Any], names_hosts: bool) -> list[str]:
    where = (
        f"on {screen.on_gpus(package['devices'], package['accelerator'])}" if package["accelerator"] else "not judged"
    )
    return [
        package["name"],
        package["version"],
        package["flavor"],
        where + (f" ({package['host']})" if names_hosts else ""),
    ]


def _document(plan: InstallPlan, setting: _Setting) -> dict[str, Any]:
    fix = fix_of(plan.outcome, setting.planner.inventory, setting.environment, with_the_shells=False)
    return {
        "packages": [
            _as_json(assessment) | {"host": judgement.target.name}
            for project in _projects_of(plan)
            for judgement in plan.outcome.judgements
            for assessment in judgement.of_interest
            if assessment.package.project.name == project
        ],
        "fix": fix_as_json(fix),
        "warnings": list(map(coded_as_json, plan.warnings)),
        "environment": environment_as_json(setting.environment),
    }


def _projects_of(plan: InstallPlan) -> list[str]:
    projects = [goal.project for goal in plan.goals]
    return [*projects, *(torch.COMPANIONS if torch.NAME in projects else ())]


def _as_json(assessment: Assessment) -> dict[str, Any]:
    package, indexes = assessment.package, [device.index for device in assessment.devices]
    return {
        "name": package.project.name,
        "version": package.version.partition("+")[0],
        "flavor": package.flavor,
        "gpus": indexes,
        "accelerator": "cpu" if assessment.verdict == "broken" else accelerator_of(assessment),
        "devices": indexes,
    }


def _is_agreed(arguments: Namespace) -> bool:
    if arguments.yes:
        return True
    sys.stdout.flush()
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        screen.say("Nothing was changed. To go ahead with no terminal, give --yes.", stream=sys.stderr)
        return False
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _check_again(plan: InstallPlan, setting: _Setting, document: dict[str, Any]) -> int:
    """What was broken before, and was not asked for, is no failure of this install."""
    (checked,) = check([], setting.environment, setting.machines)
    asked = _projects_of(plan)
    broken_before = {project for project, standing in setting.planner.now.standings.items() if standing.blocked}
    reports = [
        each
        for each in checked.reports
        if project_of(each.name).name in asked
        or (each.verdict == "broken" and project_of(each.name).name not in broken_before)
    ]
    document["checked"] = list(map(as_json, reports))
    if not setting.arguments.json:
        print()
        summary, style = packages.summary_of(reports)
        screen.heading(f"Installed: {summary}", style)
        packages.show_table(reports, list(setting.machines))
        packages.show_causes(reports, names_hosts=len(setting.machines) > 1)
    # The plan has warned of those that it knew would not work, or would only once they are preloaded.
    foreseen = {project for project, standing in plan.outcome.standings.items() if standing.blocked}
    foreseen.update(project_of(name).name for name in plan.outcome.proposal.supplied)
    promised = {project for project, standing in plan.outcome.standings.items() if standing.gpus}
    promised -= {project_of(each.name).name for each in reports if each.gpus}
    failing = [each for each in reports if each.verdict == "broken" or project_of(each.name).name in promised]
    broken = [each.name for each in failing if project_of(each.name).name not in foreseen]
    if broken:
        message = f"The installer succeeded, but {words.join(dict.fromkeys(broken))} cannot use the GPU."
        error = FlavormanError("install-failed", message)
        error._details = document
        raise error
    if setting.arguments.json:
        screen.emit(document)
    return 0


def _tell(text: str) -> None:
    sys.stdout.flush()
    screen.say(text, "flavorman: ", stream=sys.stderr, hang=2)


def _warn(warning: FallbackWarning) -> None:
    screen.warn(warning.code, warning.message)
