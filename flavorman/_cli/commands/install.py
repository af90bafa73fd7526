"""`flavorman install` installs the build of a package that can use the GPUs, or undoes that."""

from argparse import Namespace

from flavorman._cli import installing, packages, screen
from flavorman._ground.model.reasons import coded_as_json
from flavorman._packages.apply.undo import UndoSummary, undo, unfinished_install
from flavorman._packages.facts.targets import machines_named
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.install import Installation, intent_to_install
from flavorman._packages.report import environment_as_json


def run(arguments: Namespace) -> int:
    if arguments.undo:
        return _undo(arguments)
    if not arguments.packages:
        arguments.usage_error("name a package, or give --undo")
    intent = intent_to_install(arguments.packages, "--require-gpu" if arguments.require_gpu else None)
    environment, machines = environment_for_a_command(arguments.python), machines_named(arguments.host or [])
    if not arguments.json:
        screen.heading(packages.title_for(environment, machines))
    packages.point_to_another_python(arguments)
    person = installing.TerminalUser(arguments, machines)
    if arguments.dry_run and (unfinished := unfinished_install(environment)):
        person.warn(unfinished)
    installation = Installation(intent, environment, machines, person)
    result = installation.plan() if arguments.dry_run else installation.carry_out()
    if arguments.json:
        screen.emit(result.as_json())
    elif result.checked is not None:
        print()
        summary, style = packages.summary_of(result.checked)
        screen.heading(f"Installed: {summary}", style)
        if result.checked:
            packages.show_table(result.checked, list(machines))
        packages.show_causes(result.checked, arguments, names_hosts=len(machines) > 1)
    person.show_the_way_back(result)
    return 0


def _undo(arguments: Namespace) -> int:
    if arguments.packages or arguments.host or arguments.require_gpu:
        arguments.usage_error(
            "--undo takes back the whole of the last install, so it cannot be given a package or --host"
        )
    environment, shown = environment_for_a_command(arguments.python), []
    packages.point_to_another_python(arguments)

    def agrees(undoing: UndoSummary) -> bool:
        shown.append(undoing)
        if not arguments.json:
            screen.heading(f"Python {environment.short_version} in {environment.prefix}")
            screen.say(undoing.description, "  ")
            rows = {"Remove": undoing.removed, "Restore": undoing.restored}
            screen.fields([(label, ", ".join(listed)) for label, listed in rows.items() if listed], indent=2)
        for warning in undoing.warnings:
            screen.warn(warning.code, warning.message)
        return not arguments.dry_run and installing.is_agreed(arguments)

    is_undone = undo(environment, agrees, installing.tell)
    if arguments.json:
        document = {"undone": is_undone, "removed": shown[-1].removed, "restored": shown[-1].restored}
        warnings = list(map(coded_as_json, shown[-1].warnings))
        screen.emit(document | {"warnings": warnings, "environment": environment_as_json(environment)})
    elif is_undone:
        screen.heading("The environment is as it was before that install.", "good")
    return 0 if is_undone or arguments.dry_run else 1
