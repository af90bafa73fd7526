"""Turns a plan into its public form: what it changes, and the one command that makes the change."""

from collections.abc import Sequence
from typing import Any

from flavorman._packages.apply import commands, managers
from flavorman._packages.facts.environment import Environment
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.download_size import download_size
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.public import PackageFix


def fix_of(outcome: Outcome, inventory: Inventory, environment: Environment, arguments: Sequence[str]) -> PackageFix:
    """Returns the public fix for an outcome. `arguments` are those of the flavorman command that would make it."""
    proposal, change = outcome.proposal, outcome.proposal.change
    manager = managers.manager_of(outcome, inventory, environment)
    may_be_hooked = proposal.preloaded_by_hook and not managers.why_not_to_write(environment, inventory, change.preload)
    is_flavormans = not manager and bool(change.names or may_be_hooked)
    in_the_shell = [name for name in change.preload if name in proposal.supplied or not is_flavormans]
    before, after = commands.unsetting(change.unset), commands.preloading(in_the_shell, environment)
    if manager:
        note, steps = manager
        middle, after, in_the_shell = list(map(commands.for_a_shell, steps)), [], []
    else:
        note, steps = "", commands.steps_of(change, commands.program_for(environment, inventory))
        middle = [commands.flavorman_command(arguments, environment, outcome.targets)] if is_flavormans else []
        if environment.uv_project and (change.install or change.uninstall):
            note = (
                f"This also changes pyproject.toml and uv.lock in {environment.uv_project}, so that `uv sync` keeps it."
            )
    return PackageFix(
        uninstall=[*change.uninstall, *change.evict],
        install=change.requirements,
        preload=bool(change.preload),
        command=" && ".join([*before, *middle, *after]),
        note=note,
        steps=steps,
        download_size=None if manager else download_size(outcome, inventory),
        _is_flavorman_command=is_flavormans,
        _before=tuple(before),
        _after=tuple(after),
        _preloaded_in_the_shell=tuple(in_the_shell),
    )


def fix_as_json(fix: PackageFix) -> dict[str, Any]:
    document = {
        "uninstall": fix.uninstall,
        "install": fix.install,
        "preload": fix.preload,
        "command": fix.command,
        "steps": fix.steps,
        "download_size": fix.download_size,
    }
    return document | {"note": fix.note} if fix.note else document
