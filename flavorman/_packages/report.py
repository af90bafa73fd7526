"""The public form of a package's verdict. Attributes are the keys of `flavorman check --json`."""

from dataclasses import dataclass, field
from typing import Any

from flavorman._ground.model.reasons import Reason, coded_as_json
from flavorman._packages import commands
from flavorman._packages.change import Change
from flavorman._packages.choose import Choice
from flavorman._packages.inventory import Inventory


@dataclass(frozen=True)
class PackageFix:
    uninstall: list[str]
    install: list[str]  # one that is installed already is to be installed again
    preload: bool
    command: str
    note: str = ""  # what to know, or to write, before the command


@dataclass(frozen=True)
class PackageReport:
    """Whether one package can use the GPUs, why not, and what would make it."""

    name: str
    version: str
    verdict: str
    gpus: list[int]
    reasons: list[Reason]
    fix: PackageFix | None
    tests: dict[str, str] | None = None  # by GPU, with `--run`
    _is_a_problem: bool = field(default=False, repr=False)
    _replacement: Choice | None = field(default=None, repr=False, compare=False)


def fix_of(change: Change, inventory: Inventory, choices: list[Choice], with_the_shells: bool = True) -> PackageFix:
    """`with_the_shells` adds the steps that only set this shell's variables."""
    environment, manager = inventory.environment, commands.manager_of(change, inventory, choices)
    in_shell = commands.in_this_shell(change, environment) if with_the_shells else []
    note = ""
    if manager:
        note = (
            f"{manager.why} First add to its pyproject.toml:\n{manager.to_write}" if manager.to_write else manager.why
        )
        steps = [manager.command, *(in_shell if environment.uv_project else [])]
    else:
        steps = [commands.command_for(change, environment), *in_shell]
    uninstall = [*change.uninstall, *change.evict]
    return PackageFix(uninstall, change.requirements, bool(change.preload), " && ".join(filter(None, steps)), note)


def as_json(report: PackageReport) -> dict[str, Any]:
    document = {
        "name": report.name,
        "version": report.version,
        "verdict": report.verdict,
        "gpus": report.gpus,
        "reasons": [coded_as_json(reason) for reason in report.reasons],
        "fix": report.fix and fix_as_json(report.fix),
    }
    return document if report.tests is None else document | {"tests": report.tests}


def fix_as_json(fix: PackageFix) -> dict[str, Any]:
    document = {"uninstall": fix.uninstall, "install": fix.install, "preload": fix.preload, "command": fix.command}
    return document | {"note": fix.note} if fix.note else document
