"""Finds the catalogue's releases that could serve some machines, defines their ranking, and says why none can."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.base import words
from flavorman._ground.fit.judge import GPU_INCOMPATIBILITIES, Compatibility, CompatibilityChecker
from flavorman._ground.fit.platform_rules import is_for_this_platform, platform_name
from flavorman._ground.model.fit import Coverage
from flavorman._ground.model.host import target_of
from flavorman._ground.model.requirements import Requirements
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.releases import releases_newer_than_known, releases_of
from flavorman._packages.families import advice
from flavorman._packages.model.target import Target


class Rank(NamedTuple):
    """Ranks the releases of a project. It is compared field by field, and the greater wins."""

    gpus_covered: int
    is_for_nvidia: bool  # breaks a tie between two vendors' GPUs, since most packages can use only NVIDIA's
    keeps_a_gpu_build: bool  # keeps the API of an installed GPU build that no visible GPU can test
    keeps_the_flavor: bool  # keeps that build's flavor too, or else stays with AMD's own builds
    dependants_accept_it: bool
    gpus_without_jit: int
    is_the_installed_version: bool  # counts where a fix is wanted, and not an upgrade
    version: Version

    @property
    def gpu_support(self) -> tuple[int, bool]:
        """The part of the rank that is never traded for any other advantage."""
        return self.gpus_covered, self.keeps_a_gpu_build


class Simplicity(NamedTuple):
    """Chooses among variants of the same rank. It is compared field by field, and the greater wins."""

    is_installed: bool
    is_of_the_installed_flavor: bool
    overwrites_nothing: bool
    has_no_unused_gpu_code: bool
    is_from_the_users_index: bool
    removes_nothing: bool
    toolkit: tuple[int, ...]


class Fit(NamedTuple):
    """A release that can be installed on all the machines, and how many of their GPUs it covers."""

    release: Release
    gpus: int  # the GPUs that it covers, on all the machines together
    jit_gpus: int  # how many of those GPUs need the driver to compile its code


class _Nearness(NamedTuple):
    """Ranks the releases that do not run by how close they come. The greater wins."""

    is_for_the_python: bool
    can_be_fixed: bool
    fewer_incompatibilities: int  # their number, negated
    version: Version


def _fit_of(release: Release, compatibilities: list[Compatibility]) -> Fit | None:
    """Returns how well a release fits, given its compatibility with each machine that it runs on.

    Returns None for a release with per-GPU wheels that covers none of the GPUs.
    """
    coverage = [each for compatibility in compatibilities for each in compatibility.coverage.values()]
    if release.has_a_wheel_for_each_gpu:
        if not (targets := {device.target for compatibility in compatibilities for device in compatibility.covered}):
            return None
        release = release.for_only(targets)
    return Fit(release, sum(each.runs for each in coverage), coverage.count(Coverage.COMPILED_BY_DRIVER))


class Candidates:
    """The catalogue's releases, checked against a set of machines."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._checkers = {target: CompatibilityChecker(target.machine) for target in targets}
        self._compatibilities: dict[tuple[Target, Requirements], Compatibility] = {}

    def fitting(self, project: str, versions: SpecifierSet) -> list[Fit]:
        """Lists the releases that can be installed for this Python, and imported on every machine."""
        fits: list[Fit] = []
        for release in [*releases_of(project), *releases_newer_than_known(project, versions)]:
            if release.version not in versions or not self._is_for_the_python(release):
                continue
            compatibilities = [self._compatibility(release, target) for target in self._targets]
            codes = {incompatibility.code for each in compatibilities for incompatibility in each.incompatibilities}
            if not codes <= GPU_INCOMPATIBILITIES:
                continue
            if fit := _fit_of(release, [each for each in compatibilities if not each.incompatibilities]):
                fits.append(fit)
        return fits

    def why_none(self, project: str, versions: SpecifierSet, target: Target, but_for: str = "") -> str:
        """Returns sentences on why no release runs at all, or none on the GPUs.

        `but_for` is a version that need not be mentioned as the nearest.
        """
        host, platform = target.host, platform_name(target.host.os, target.host.arch)
        here = [each for each in releases_of(project) if is_for_this_platform(each.requirements, host)]
        asked = [each for each in here if each.version in versions]
        if not here:
            return f"flavorman knows no release of {project} for {platform}."
        if not asked:
            known = sorted({each.version for each in here if self._is_for_the_python(each)}, reverse=True)
            return f"No release that flavorman knows meets {project}{versions}. It knows {words.join(known[:40])}."
        apis = {card.api for card in target.cards}
        useful = [each for each in asked if each.api in apis or not apis]
        if not useful:
            for_what = f"{words.join(target.cards)} on {platform}"
            if others := [each for each in here if each.api in apis]:
                newest = max(others, key=lambda each: each.version)
                return f"The newest build that flavorman knows for {for_what} is {newest}."
            return advice.other_build_of(project, target) or f"flavorman knows no build of {project} for {for_what}."
        fitting = [each for each in useful if not self._compatibility(each, target).incompatibilities]
        if usable := [each for each in fitting if self._is_for_the_python(each)]:
            return f"{max(usable, key=lambda each: each.version)} would run, but not beside the other packages here."
        if fitting:
            newest = max(fitting, key=lambda each: each.version)
            return f"{newest} would run, but is for Python {newest.python}, and this is {target.python}."
        return self._about_the_nearest(useful, target, but_for)

    def _about_the_nearest(self, releases: list[Release], target: Target, but_for: str) -> str:
        def nearness(release: Release) -> _Nearness:
            compatibility = self._compatibility(release, target)
            return _Nearness(
                is_for_the_python=self._is_for_the_python(release),
                can_be_fixed=compatibility.can_be_fixed,
                fewer_incompatibilities=-len(compatibility.incompatibilities),
                version=release.version,
            )

        nearest, gpus = max(releases, key=nearness), dict.fromkeys(map(target_of, target.cards))
        none = f"No release that flavorman knows can run{f' on {words.join(gpus)}' if gpus else ''} here."
        incompatibilities = " ".join(map(str, self._compatibility(nearest, target).incompatibilities))
        if nearest.full_version == but_for or nearest.api == "rocm":
            return none
        return f"{none} The closest match is {nearest}. {incompatibilities}"

    def _is_for_the_python(self, release: Release) -> bool:
        return SpecifierSet(release.python).contains(self._targets[0].python)

    def _compatibility(self, release: Release, target: Target) -> Compatibility:
        requirements = release.requirements
        if not target.host.cpu_features:  # A profile need not list the CPU's features.
            requirements = requirements._replace(cpu_features=())
        if (target, requirements) not in self._compatibilities:
            self._compatibilities[target, requirements] = self._checkers[target].check(requirements)
        return self._compatibilities[target, requirements]
