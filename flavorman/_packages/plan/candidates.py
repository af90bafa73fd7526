"""Which of the catalogue's releases could serve some machines, in rank; and why none does."""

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
    """Compared field by field. The greater wins."""

    gpus_covered: int
    is_for_nvidia: bool  # where GPUs of two makers tie, since most packages can use only NVIDIA's
    keeps_a_gpu_build: bool  # that is installed, and that no GPU in view can speak for
    keeps_the_flavor: bool  # of such a build
    dependants_accept_it: bool
    gpus_without_jit: int
    is_the_installed_version: bool  # where a fix is wanted, and not an upgrade
    version: Version

    @property
    def service(self) -> tuple[int, bool]:
        """What no other consideration may be bought with."""
        return self.gpus_covered, self.keeps_a_gpu_build


class Simplicity(NamedTuple):
    """Chooses among variants of the same rank. The greater wins."""

    is_installed: bool
    is_of_the_installed_flavor: bool
    overwrites_nothing: bool
    has_no_unused_gpu_code: bool
    is_from_the_users_index: bool
    removes_nothing: bool
    toolkit: tuple[int, ...]


class Fit(NamedTuple):
    release: Release
    gpus: int  # that it covers, on all the machines together
    compiled: int  # those of them for which the driver must compile its code


def _fit_of(release: Release, verdicts: list[Compatibility]) -> Fit | None:
    """`verdicts` are those of the machines that it runs on."""
    coverage = [has for verdict in verdicts for has in verdict.coverage.values()]
    if release.has_a_wheel_for_each_gpu:
        if not (targets := {device.target for verdict in verdicts for device in verdict.covered}):
            return None
        release = release.for_only(targets)
    return Fit(release, sum(has.runs for has in coverage), coverage.count(Coverage.COMPILED_BY_DRIVER))


class Candidates:
    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._judges = {target: CompatibilityChecker(target.machine) for target in targets}
        self._verdicts: dict[tuple[Target, Requirements], Compatibility] = {}

    def fitting(self, project: str, versions: SpecifierSet) -> list[Fit]:
        """Lists the releases that can be installed for this Python, and imported on every machine."""
        fits: list[Fit] = []
        for release in [*releases_of(project), *releases_newer_than_known(project, versions)]:
            if release.version in versions and self._is_for_the_python(release):
                verdicts = [self._verdict(release, target) for target in self._targets]
                if all(
                    incompatibility.code in GPU_INCOMPATIBILITIES
                    for verdict in verdicts
                    for incompatibility in verdict.incompatibilities
                ):
                    fits += filter(None, [_fit_of(release, [each for each in verdicts if not each.incompatibilities])])
        return fits

    def why_none(self, project: str, versions: SpecifierSet, target: Target, but_for: str = "") -> str:
        """Says why no release runs at all, or none on the GPUs. `but_for` is a version that needs no mention."""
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
        fitting = [each for each in useful if not self._verdict(each, target).incompatibilities]
        if usable := [each for each in fitting if self._is_for_the_python(each)]:
            return f"{max(usable, key=lambda each: each.version)} would run, but not beside the other packages here."
        if fitting:
            newest = max(fitting, key=lambda each: each.version)
            return f"{newest} would run, but is for Python {newest.python}, and this is {target.python}."
        return self._about_the_nearest(useful, target, but_for)

    def _about_the_nearest(self, releases: list[Release], target: Target, but_for: str) -> str:
        def nearness(release: Release) -> tuple[bool, bool, int, Version]:
            verdict = self._verdict(release, target)
            return (
                self._is_for_the_python(release),
                verdict.can_be_fixed,
                -len(verdict.incompatibilities),
                release.version,
            )

        nearest, gpus = max(releases, key=nearness), dict.fromkeys(map(target_of, target.cards))
        none = f"No release that flavorman knows can run{f' on {words.join(gpus)}' if gpus else ''} here."
        incompatibilities = " ".join(map(str, self._verdict(nearest, target).incompatibilities))
        return (
            none
            if nearest.full_version == but_for or nearest.api == "rocm"
            else f"{none} The nearest is {nearest}. {incompatibilities}"
        )

    def _is_for_the_python(self, release: Release) -> bool:
        return SpecifierSet(release.python).contains(self._targets[0].python)

    def _verdict(self, release: Release, target: Target) -> Compatibility:
        requirements = release.requirements
        if not target.host.cpu_features:  # a profile need not list them
            requirements = requirements._replace(cpu_features=())
        if (target, requirements) not in self._verdicts:
            self._verdicts[target, requirements] = self._judges[target].verdict(requirements)
        return self._verdicts[target, requirements]
