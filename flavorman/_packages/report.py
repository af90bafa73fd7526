"""The public form of a package's verdict. Attributes are the keys of `flavorman check --json`."""

from dataclasses import dataclass, field
from typing import Any

from flavorman._ground.model.reasons import Reason, coded_as_json
from flavorman._packages.apply import commands
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.releases import Release
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.plan.outcome import Outcome


@dataclass(frozen=True)
class PackageFix:
    uninstall: list[str]
    install: list[str]  # one that is installed already is to be installed again
    preload: bool
    command: str
    note: str = ""  # what to know, or to write, before the command
    _preloaded: tuple[str, ...] = field(default=(), repr=False)  # the packages that `preload` is for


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
    host: str | None = None  # as it was given; None for this machine
    accelerator: str | None = None  # None where that is not known
    devices: list[int] = field(default_factory=list)  # in that accelerator's API
    _leaves_a_gpu_idle: bool = field(default=False, repr=False)
    _file: str | None = field(default=None, repr=False)  # the name of the wheel that it was read from
    _is_a_problem: bool = field(default=False, repr=False)
    _replacement: tuple[Release, list[int]] | None = field(default=None, repr=False, compare=False)  # and its GPUs


def report_of(assessment: Assessment, target: Target) -> PackageReport:
    package, verdict, indexes = assessment.package, assessment.verdict, [each.index for each in assessment.devices]
    return PackageReport(
        package.name,
        package.version,
        verdict,
        indexes,
        [Reason(finding.code, finding.message) for finding in dict.fromkeys(assessment.findings)],
        fix=None,
        host=target.name,
        accelerator=accelerator_of(assessment),
        devices=list(indexes),
        _leaves_a_gpu_idle=verdict == "partly" or (verdict == "cpu" and bool(target.cards)),
        _is_a_problem=verdict == "broken",
    )


def accelerator_of(assessment: Assessment) -> str | None:
    if assessment.devices:
        return assessment.devices[0].api
    return "cpu" if assessment.verdict == "cpu" else None


def fix_of(
    outcome: Outcome, inventory: Inventory, environment: Environment, with_the_shells: bool = True
) -> PackageFix:
    """`with_the_shells` adds the steps that only set this shell's variables."""
    change = outcome.proposal.change
    manager = commands.manager_of(change, inventory, environment, outcome.proposal.releases)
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
    command = " && ".join(filter(None, steps))
    return PackageFix(uninstall, change.requirements, bool(change.preload), command, note, change.preload)


def as_json(report: PackageReport) -> dict[str, Any]:
    document = {
        "name": report.name,
        "version": report.version,
        "host": report.host,
        "verdict": report.verdict,
        "gpus": report.gpus,
        "accelerator": report.accelerator,
        "devices": report.devices,
        "reasons": [coded_as_json(reason) for reason in report.reasons],
        "fix": report.fix and fix_as_json(report.fix),
    }
    return document if report.tests is None else document | {"tests": report.tests}


def environment_as_json(environment: Environment) -> dict[str, str | None]:
    return {"python": environment.executable or None, "prefix": environment.prefix}


def fix_as_json(fix: PackageFix) -> dict[str, Any]:
    document = {"uninstall": fix.uninstall, "install": fix.install, "preload": fix.preload, "command": fix.command}
    return document | {"note": fix.note} if fix.note else document
