"""The public form of an outcome. Attributes are the keys of `flavorman resolve --json`."""

from dataclasses import asdict, dataclass
from typing import Any

from flavorman._base.errors import FallbackWarning
from flavorman._resolver import explain
from flavorman._resolver.judge import Verdict
from flavorman._resolver.resolve import Outcome


@dataclass(frozen=True)
class Choice:
    version: str
    flavor: str
    file: str
    gpus: list[int]
    runtimes: list[str]


@dataclass(frozen=True)
class Reason:
    code: str
    message: str


@dataclass(frozen=True)
class Rejection:
    version: str
    flavor: str
    file: str
    reasons: list[Reason]


@dataclass(frozen=True)
class Resolution:
    """The choice among a manifest's builds, and why each other lost."""

    engine: str
    chosen: Choice | None
    alternatives: list[Choice]
    warnings: list[FallbackWarning]
    rejected: list[Rejection]


def resolution_of(outcome: Outcome) -> Resolution:
    choices = [choice_of(verdict) for verdict in outcome.ranked]
    return Resolution(
        engine=outcome.judge.manifest.name,
        chosen=choices[0] if choices else None,
        alternatives=choices[1:],
        warnings=explain.warnings_for(outcome.ranked[0], outcome) if choices else [],
        rejected=[rejection_of(verdict, explain.reasons(verdict, outcome)) for verdict in outcome.rejected],
    )


def choice_of(verdict: Verdict) -> Choice:
    build = verdict.build
    runtimes = sorted(runtime.file for runtime in verdict.supply.runtimes)
    return Choice(str(build.version), build.flavor, build.file, verdict.gpus, runtimes)


def rejection_of(verdict: Verdict, reasons: list[tuple[str, str]]) -> Rejection:
    build = verdict.build
    return Rejection(str(build.version), build.flavor, build.file, [Reason(*reason) for reason in reasons])


def as_json(resolution: Resolution) -> dict[str, Any]:
    return asdict(resolution) | {"warnings": warnings_as_json(resolution.warnings)}


def warnings_as_json(warnings: list[FallbackWarning]) -> list[dict[str, str]]:
    return [{"code": warning.code, "message": warning.message} for warning in warnings]
