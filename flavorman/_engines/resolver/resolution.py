"""Defines the public form of the ranked builds. The attributes are the keys of `flavorman resolve --json`."""

from dataclasses import dataclass, field
from typing import Any

from flavorman._engines.resolver.fallbacks import warnings_for
from flavorman._engines.resolver.rejections import Rejection, rejection_as_json, rejections_of
from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.model.reasons import coded_as_json


@dataclass(frozen=True)
class Choice:
    """A build that can run, with the CUDA ordinals that it can use and the files of the runtimes that it needs."""

    version: str
    flavor: str
    file: str
    gpus: list[int]
    runtimes: list[str]
    accelerator: str = field(default="cpu", compare=False)
    devices: list[int] = field(default_factory=list, compare=False)  # as that accelerator numbers them


@dataclass(frozen=True)
class Override:
    """A custom build that `load` tries in place of the manifest's choice."""

    variable: str
    path: str  # what the variable holds, or the file found on LIBRARY_PATH
    library: str | None = None  # the library that `path` leads to, or None if there is no usable one
    gpus: list[int] | None = None  # None if the library was not read
    problem: str | None = None  # why `load` will fail, if that is already known
    _runs_on: tuple[str, list[int]] | None = field(default=None, compare=False, repr=False)  # accelerator and devices


@dataclass(frozen=True)
class Resolution:
    """The build that was chosen from a manifest, the alternatives, and why the other builds were rejected."""

    engine: str
    chosen: Choice | None
    alternatives: list[Choice]
    warnings: list[FallbackWarning]
    rejected: list[Rejection]
    override: Override | None = None


def resolution_of(ranked_builds: RankedBuilds) -> Resolution:
    choices = [_choice_of(judged) for judged in ranked_builds.ranked]
    return Resolution(
        engine=ranked_builds.manifest.name,
        chosen=choices[0] if choices else None,
        alternatives=choices[1:],
        warnings=warnings_for(ranked_builds.ranked[0].build, ranked_builds.ranked[0], ranked_builds) if choices else [],
        rejected=rejections_of(ranked_builds),
    )


def _choice_of(judged: JudgedBuild) -> Choice:
    build = judged.build
    runtimes = sorted(runtime.file for runtime in judged.supply.runtimes)
    return Choice(
        str(build.version), build.flavor, build.file, judged.gpus, runtimes, judged.accelerator, judged.devices
    )


def as_json(resolution: Resolution) -> dict[str, Any]:
    document = {
        "engine": resolution.engine,
        "chosen": resolution.chosen and _choice_as_json(resolution.chosen),
        "alternatives": [_choice_as_json(choice) for choice in resolution.alternatives],
        "warnings": [coded_as_json(warning) for warning in resolution.warnings],
        "rejected": [rejection_as_json(rejection) for rejection in resolution.rejected],
    }
    if not (override := resolution.override):
        return document
    keys = {"variable": override.variable, "path": override.path, "library": override.library, "gpus": override.gpus}
    return document | {"override": keys | {"problem": override.problem}}


def _choice_as_json(choice: Choice) -> dict[str, Any]:
    return {
        "version": choice.version,
        "flavor": choice.flavor,
        "file": choice.file,
        "gpus": choice.gpus,
        "runtimes": choice.runtimes,
        "accelerator": choice.accelerator,
        "devices": choice.devices,
    }
