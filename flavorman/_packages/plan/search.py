"""Looks for the best way to meet one goal: the release that is installed, mended, or another from the catalogue."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.base.versions import parts
from flavorman._ground.model.releases import as_version
from flavorman._packages.facts.release import Release
from flavorman._packages.families import torch
from flavorman._packages.families.indexes import is_amds
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan import requests
from flavorman._packages.plan.candidates import Fit, Rank, Simplicity
from flavorman._packages.plan.goal import Goal, Purpose
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.repairs import Repairs


class RankedRelease(NamedTuple):
    rank: Rank
    release: Release | None  # None for the one that is installed


class Search:
    def __init__(self, goal: Goal, inventory: Inventory, earlier: Outcome, limits: Sequence[SpecifierSet]) -> None:
        """`earlier` is the change so far, and `limits` are the versions that other packages ask for."""
        self._goal, self._inventory, self._earlier, self._limits = goal, inventory, earlier, limits
        self._host = earlier.targets[0].host
        self._standing = earlier.standings.get(goal.project)
        packages = [each.package for each in earlier.assessments_of(goal.project)]
        self._installed = max(packages, key=lambda package: bool(package.gpu_api), default=None)
        self._version = as_version(self._installed.version.partition("+")[0]) if self._installed else None

    def best_of(self, fits: Iterable[Fit]) -> Outcome | None:
        for equals, may_use_the_cache in _in_order_of_trial(self._distinct(self._candidates(fits))):
            tried = {each: self._tried(each, may_use_the_cache) for each in equals}
            passed = {outcome: self._simplicity(each, outcome) for each, outcome in tried.items() if outcome}
            if passed:
                return max(passed, key=passed.__getitem__)
        return None

    def _candidates(self, fits: Iterable[Fit]) -> Iterator[RankedRelease]:
        goal, version = self._goal, self._version
        may_stay = not goal.versions or (version and goal.versions.contains(version, prereleases=True))
        if self._standing and self._installed and may_stay and (kept := self._kept(may_use_the_cache=True)):
            mended = kept.standings.get(goal.project, self._standing)
            codes = [finding.code for each in kept.assessments_of(goal.project) for finding in each.findings]
            gpus, compiled, flavor = len(mended.gpus), codes.count("ptx-jit"), self._installed.flavor
            yield RankedRelease(self._rank(gpus, compiled, mended.gpu_api, flavor, version or Version("0")), None)
        if not self._earlier.proposal.release_of(goal.project):
            for release, gpus, compiled in filter(self._is_worth_trying, fits):
                api = release.code.accelerator if release.code else None
                yield RankedRelease(self._rank(gpus, compiled, api, release.flavor, release.version), release)

    def _is_worth_trying(self, fit: Fit) -> bool:
        goal, standing, release = self._goal, self._standing, fit.release
        if not _has_the_companions(release.full_version, goal):
            return False
        if standing and standing.is_whole and goal.purpose is not Purpose.NEWEST and not goal.is_narrowed:
            return fit.gpus > len(standing.gpus)  # nothing less is a reason to replace what nobody has asked about
        # Where the installed GPU build uses no GPU in view, it may be meant for other machines, as its successor is.
        is_for_elsewhere = standing and not standing.gpus and release.api == standing.gpu_api
        return bool(fit.gpus or release.runs_on_the_cpu or is_for_elsewhere)

    def _rank(self, gpus: int, compiled: int, gpu_api: str | None, flavor: str, version: Version) -> Rank:
        before, installed = self._standing.gpu_api if self._standing else None, self._installed
        # With no GPU in view, as on a login node, only the build that is installed tells what its machines can run.
        goes_by_the_installed = bool(before) and not gpus
        is_newest_wanted = self._goal.purpose is Purpose.NEWEST and not goes_by_the_installed
        # AMD's own builds have a newer ROCm than PyTorch's, which one patch release of torch does not make up for.
        keeps_its_maker = not (installed and is_amds(installed.flavor)) or gpu_api != "rocm" or is_amds(flavor)
        return Rank(
            gpus_covered=gpus,
            is_for_nvidia=bool(gpus) and gpu_api == "cuda",
            keeps_a_gpu_build=not goes_by_the_installed or gpu_api == before,
            keeps_the_flavor=installed.flavor == flavor if installed and goes_by_the_installed else keeps_its_maker,
            dependants_accept_it=all(limit.contains(version, prereleases=True) for limit in self._limits),
            gpus_without_jit=gpus - compiled,
            is_the_installed_version=version == self._version and not is_newest_wanted,
            version=version,
        )

    def _distinct(self, candidates: Iterable[RankedRelease]) -> list[RankedRelease]:
        """Ranks them. The judge would say the same of releases that differ only in version, so the best one stays."""
        best: dict[Hashable, RankedRelease] = {}
        for candidate in sorted(candidates, key=lambda each: each.rank, reverse=True):
            release, kind = candidate.release, None
            if release:
                is_of_its_series = bool(self._version and self._version.release[:2] == release.version.release[:2])
                kind = release.kind, candidate.rank.gpus_covered, is_of_its_series
            best.setdefault(kind, candidate)
        return list(best.values())

    def _tried(self, candidate: RankedRelease, may_use_the_cache: bool) -> Outcome | None:
        release, gpus = candidate.release, candidate.rank.gpus_covered
        if not release:
            return self._kept(may_use_the_cache, gpus)
        needs_wheels = bool(gpus or not release.runs_on_the_cpu or self._standing)
        with_wheels = needs_wheels and not may_use_the_cache
        proposal = requests.with_release(
            self._earlier.proposal, release, self._inventory, self._host, with_wheels, self._goal.companions
        )
        return self._repaired(proposal, may_use_the_cache, gpus)

    def _kept(self, may_use_the_cache: bool, gpus: int = 0) -> Outcome | None:
        """Returns the outcome of keeping the release that is installed, and mending what can be mended."""
        proposal, by_name = self._earlier.proposal, self._earlier.inventory.by_name
        for name, versions in self._goal.companions.items():
            if name in by_name and (not versions or by_name[name].is_among(str(versions))):
                continue
            its_torch = by_name[torch.NAME]
            added = requests.with_companion(proposal, name, its_torch, self._inventory, self._host)
            if not added or not _has_the_companions(its_torch.version, self._goal):
                return None
            proposal = requests.holding(its_torch, added)
        return self._repaired(proposal, may_use_the_cache, gpus)

    def _repaired(self, proposal: Proposal, may_use_the_cache: bool, gpus: int) -> Outcome | None:
        goal, earlier = self._goal, self._earlier

        def passes(outcome: Outcome) -> bool:
            standing = outcome.standings.get(goal.project)
            if standing and (not standing.is_whole or len(standing.gpus) < gpus):
                return False
            return goal.may_harm or not outcome.harmed_since(earlier)

        has_companions = goal.project == torch.NAME and goal.purpose is not Purpose.FIX
        focus = [goal.project, *(torch.COMPANIONS if has_companions else ())]
        return Repairs(self._inventory, earlier, focus, passes, may_use_the_cache).of(proposal)

    def _simplicity(self, candidate: RankedRelease, outcome: Outcome) -> Simplicity:
        change, release = outcome.proposal.change, candidate.release
        code = release.code if release else None
        return Simplicity(
            is_installed=not release,
            is_of_the_installed_flavor=bool(release and self._installed and self._installed.flavor == release.flavor),
            overwrites_nothing=not change.evict,
            has_no_unused_gpu_code=not code or candidate.rank.gpus_covered > 0,
            is_from_the_users_index=not (release and release.index),
            removes_nothing=not change.uninstall,
            toolkit=parts(code.toolkit or "0") if code else (),
        )


def _in_order_of_trial(ranked: list[RankedRelease]) -> Iterator[tuple[list[RankedRelease], bool]]:
    """Yields those of equal rank, and whether they may take libraries from flavorman's cache.

    Such libraries must be preloaded, so an older release that does without them comes first, if it serves as well.
    """
    for _, serving_alike in groupby(ranked, key=lambda each: each.rank.service):
        by_rank = [list(equals) for _, equals in groupby(serving_alike, key=lambda each: each.rank)]
        yield from ((equals, False) for equals in by_rank)
        yield from ((equals, True) for equals in by_rank)


def _has_the_companions(torch_version: str, goal: Goal) -> bool:
    known = torch.companion_versions(torch_version)
    return all(
        name in known and versions.contains(known[name], prereleases=True) for name, versions in goal.companions.items()
    )
