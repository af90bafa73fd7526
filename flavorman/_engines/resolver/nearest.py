"""Finds the rejected build that is closest to being able to run, so that a message can name it."""

from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds
from flavorman._ground.base.codes import ReasonCode
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.fit import Incompatibility

# The cost of fixing each kind of incompatibility. Of two builds that could be made to run, messages name the one with
# the cheaper fixes.
_COST: dict[ReasonCode, int] = {
    "unavailable": 0,
    "flavor": 1,
    "version": 2,
    "missing-library": 3,
    "driver-too-old": 4,
    "libc": 6,
    "yanked": 20,
    "platform": 50,
}
_USUAL_COST = 5


def for_this_platform(ranked_builds: RankedBuilds, judged_builds: list[JudgedBuild]) -> list[JudgedBuild]:
    return [judged for judged in judged_builds if is_for_this_platform(judged.requirements, ranked_builds.host)]


def nearest_of(judged_builds: list[JudgedBuild]) -> JudgedBuild | None:
    """Returns the rejected build that is closest to being able to run."""

    def distance(judged: JudgedBuild) -> tuple[bool, int]:
        cost = sum(_COST.get(incompatibility.code, _USUAL_COST) for incompatibility in _worth_reporting(judged))
        return not judged.can_be_fixed, cost + judged.build.version.is_prerelease

    # Among equals, the newest build is the one that users ask about.
    oldest_first = sorted(judged_builds, key=lambda judged: judged.build.version)
    return min(reversed(oldest_first), key=distance, default=None)


def describe_nearest(judged: JudgedBuild) -> str:
    return f"The closest match is {judged.build}. {' '.join(map(str, _worth_reporting(judged)))}"


def _worth_reporting(judged: JudgedBuild) -> list[Incompatibility]:
    """Returns all incompatibilities of a build that can be fixed, and otherwise only those that have no fix."""
    return [
        incompatibility
        for incompatibility in judged.incompatibilities
        if judged.can_be_fixed or incompatibility.fixes is None
    ]
