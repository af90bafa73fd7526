"""Defines the public form of a rejected build. The attributes are also the keys of its JSON."""

from dataclasses import dataclass
from typing import Any

from flavorman._engines.resolver import explain
from flavorman._engines.resolver.resolve import RankedBuilds
from flavorman._ground.model.fit import Incompatibility
from flavorman._ground.model.manifest import Build, FutureEntry
from flavorman._ground.model.reasons import Reason, coded_as_json


@dataclass(frozen=True)
class Rejection:
    """A build that cannot be used, with the reasons."""

    version: str
    flavor: str
    file: str
    reasons: list[Reason]


def rejections_of(ranked_builds: RankedBuilds) -> list[Rejection]:
    rejections = [
        rejection_of(judged.build, explain.reasons(judged, ranked_builds)) for judged in ranked_builds.rejected
    ]
    return rejections + [
        rejection_of(entry, [explain.needs_upgrade(entry)]) for entry in ranked_builds.manifest.future_builds
    ]


def rejection_of(build: Build | FutureEntry, incompatibilities: list[Incompatibility]) -> Rejection:
    reasons = [Reason(incompatibility.code, str(incompatibility)) for incompatibility in incompatibilities]
    return Rejection(str(build.version), build.flavor, build.file, reasons)


def rejection_as_json(rejection: Rejection) -> dict[str, Any]:
    reasons = [coded_as_json(reason) for reason in rejection.reasons]
    return {"version": rejection.version, "flavor": rejection.flavor, "file": rejection.file, "reasons": reasons}
