"""Finds the best way to meet one goal: to repair the installed release, or to take another from the catalogue."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.base.versions import parts
from flavorman._ground.model.releases import as_version
from flavorman._packages.facts.release import Release
from flavorman._packages.families import torch
from flavorman._packages.families.indexes import is_from_amd_index
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan import requests
from flavorman._packages.plan.candidates import Fit, Rank, Simplicity
from flavorman._packages.plan.goal import Goal, Purpose
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.repairs import Repairs


class RankedRelease(NamedTuple):
    """One candidate for a goal."""

    rank: Rank
    release: Release | None  # None means keeping the installed release


class Search:
    """The search for one goal."""

    def __init__(self, goal: Goal, inventory: Inventory, earlier: Outcome, limits: Sequence[SpecifierSet]) -> None:
        """Starts from `earlier`, the change so far. `limits` are the versions that other packages require."""
        self._goal, self._inventory, self._earlier, self._limits = goal, inventory, earlier, limits
        self._host = earlier.targets[0].host
        self._status = earlier.statuses.get(goal.project)
        packages = [each.package for each in earlier.assessments_of(goal.project)]
        self._installed = max(packages, key=lambda package: bool(package.gpu_api), default=None)
        self._version = as_version(self._installed.version.partition("+")[0]) if self._installed else None

    def best_of(self, fits: Iterable[Fit]) -> Outcome | None:
        """Returns the outcome of the best candidate that the judge accepts, or None if it accepts none."""
        for equals, may_use_the_cache in _in_order_of_trial(self._best_of_each_kind(self._candidates(fits))):
            tried = {each: self._try_candidate(each, may_use_the_cache) for each in equals}
            passed = {outcome: self._simplicity(each, outcome) for each, outcome in tried.items() if outcome}
            if passed:
                return max(passed, key=passed.__getitem__)
        return None

    def _candidates(self, fits: Iterable[Fit]) -> Iterator[RankedRelease]:
        goal, version = self._goal, self._version
        may_stay = not goal.versions or (version and goal.versions.contains(version, prereleases=True))
        if self._status and self._installed and may_stay and (kept := self._try_keeping(may_use_the_cache=True)):
            repaired = kept.statuses.get(goal.project, self._status)
            codes = [finding.code for each in kept.assessments_of(goal.project) for finding in each.findings]
            gpus, jit_gpus = len(repaired.gpus), codes.count("ptx-jit")
            flavor = self._installed.flavor
            yield RankedRelease(self._rank(gpus, jit_gpus, repaired.gpu_api, flavor, version or Version("0")), None)
        if not self._earlier.proposal.release_of(goal.project):
            for release, gpus, jit_gpus in filter(self._is_worth_trying, fits):
                api = release.code.accelerator if release.code else None
                yield RankedRelease(self._rank(gpus, jit_gpus, api, release.flavor, release.version), release)

    def _is_worth_trying(self, fit: Fit) -> bool:
        goal, status, release = self._goal, self._status, fit.release
        if not _has_the_companions(release.full_version, goal):
            return False
        if status and status.is_importable and goal.purpose is not Purpose.NEWEST and not goal.is_narrowed:
            # Only more GPUs justify replacing a release that the user has not asked about.
            return fit.gpus > len(status.gpus)
        # An installed GPU build that uses no visible GPU may be meant for other machines, and so may its replacement.
        is_for_elsewhere = status and not status.gpus and release.api == status.gpu_api
        return bool(fit.gpus or release.runs_on_the_cpu or is_for_elsewhere)

    def _rank(self, gpus: int, jit_gpus: int, gpu_api: str | None, flavor: str, version: Version) -> Rank:
        installed = self._installed
        installed_api = self._status.gpu_api if self._status else None
        # With no visible GPU, as on a login node, only the installed build tells what its machines can run.
        follows_the_installed = bool(installed_api) and not gpus
        is_newest_wanted = self._goal.purpose is Purpose.NEWEST and not follows_the_installed
        # AMD's own builds have a newer ROCm than PyTorch's, which matters more than one patch release of torch.
        keeps_amds_index = (
            not (installed and is_from_amd_index(installed.flavor)) or gpu_api != "rocm" or is_from_amd_index(flavor)
        )
        return Rank(
            gpus_covered=gpus,
            is_for_nvidia=bool(gpus) and gpu_api == "cuda",
            keeps_a_gpu_build=not follows_the_installed or gpu_api == installed_api,
            keeps_the_flavor=installed.flavor == flavor if installed and follows_the_installed else keeps_amds_index,
            dependants_accept_it=all(limit.contains(version, prereleases=True) for limit in self._limits),
            gpus_without_jit=gpus - jit_gpus,
            is_the_installed_version=version == self._version and not is_newest_wanted,
            version=version,
        )

    def _best_of_each_kind(self, candidates: Iterable[RankedRelease]) -> list[RankedRelease]:
        """Sorts the candidates, best first, and keeps only the best of those that differ just in version.

        The judge would say the same of all of them.
        """
        best: dict[Hashable, RankedRelease] = {}
        for candidate in sorted(candidates, key=lambda each: each.rank, reverse=True):
            release, kind = candidate.release, None
            if release:
                is_of_its_series = bool(self._version and self._version.release[:2] == release.version.release[:2])
                kind = release.kind, candidate.rank.gpus_covered, is_of_its_series
            best.setdefault(kind, candidate)
        return list(best.values())

    def _try_candidate(self, candidate: RankedRelease, may_use_the_cache: bool) -> Outcome | None:
        """Returns the outcome of one candidate with its repairs, or None if the judge rejects it."""
        release, gpus = candidate.release, candidate.rank.gpus_covered
        if not release:
            return self._try_keeping(may_use_the_cache, gpus)
        needs_wheels = bool(gpus or not release.runs_on_the_cpu or self._status)
        with_wheels = needs_wheels and not may_use_the_cache
        proposal = requests.with_release(
            self._earlier.proposal, release, self._inventory, self._host, with_wheels, self._goal.companions
        )
        return self._try_proposal(proposal, may_use_the_cache, gpus)

    def _try_keeping(self, may_use_the_cache: bool, gpus: int = 0) -> Outcome | None:
        """Returns the outcome of keeping the installed release, and repairing what can be repaired."""
        proposal, by_name = self._earlier.proposal, self._earlier.inventory.by_name
        for name, versions in self._goal.companions.items():
            if name in by_name and (not versions or by_name[name].is_among(str(versions))):
                continue
            torch_distribution = by_name[torch.NAME]
            added = requests.with_companion(proposal, name, torch_distribution, self._inventory, self._host)
            if not added or not _has_the_companions(torch_distribution.version, self._goal):
                return None
            proposal = requests.with_pin(torch_distribution, added)
        return self._try_proposal(proposal, may_use_the_cache, gpus)

    def _try_proposal(self, proposal: Proposal, may_use_the_cache: bool, gpus: int) -> Outcome | None:
        goal, earlier = self._goal, self._earlier

        def passes(outcome: Outcome) -> bool:
            status = outcome.statuses.get(goal.project)
            if status and (not status.is_importable or len(status.gpus) < gpus):
                return False
            return goal.may_harm or not outcome.harmed_since(earlier)

        has_companions = goal.project == torch.NAME and goal.purpose is not Purpose.FIX
        focus = [goal.project, *torch.COMPANIONS] if has_companions else [goal.project]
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
    """Yields groups of candidates of equal rank, each with whether it may use libraries from flavorman's cache.

    Such libraries must be preloaded, so an older release that needs none comes first, if it supports the GPUs as well.
    """
    for _, same_support in groupby(ranked, key=lambda each: each.rank.gpu_support):
        by_rank = [list(equals) for _, equals in groupby(same_support, key=lambda each: each.rank)]
        yield from ((equals, False) for equals in by_rank)
        yield from ((equals, True) for equals in by_rank)


def _has_the_companions(torch_version: str, goal: Goal) -> bool:
    known = torch.companion_versions(torch_version)
    return all(
        name in known and versions.contains(known[name], prereleases=True) for name, versions in goal.companions.items()
    )
