"""The one planner, for `check` and `install`. It tries candidates in rank, and takes the first that passes."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.base.versions import parts
from flavorman._ground.model.releases import as_version
from flavorman._packages.facts.releases import Release, releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.package import Package, variants_of
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.findings import ThroughTorch, TorchAbsent, UnfitRelease
from flavorman._packages.model.inventory import Inventory, requirements_of
from flavorman._packages.model.target import Target
from flavorman._packages.plan import requests
from flavorman._packages.plan.candidates import Candidates, Fit, Rank, Simplicity
from flavorman._packages.plan.outcome import Outcome, Standing
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.repairs import Repairs


@dataclass(frozen=True)
class Goal:
    """What is wanted of one project."""

    project: str
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    companions: Mapping[str, SpecifierSet] = field(default_factory=dict)  # of torch's, that must come with it
    is_a_fix: bool = False  # it is installed, and must end better than it is
    is_an_upgrade: bool = False  # the newest release is wanted, and not the least change


class _Candidate(NamedTuple):
    rank: Rank
    fit: Fit | None  # None for the release that is installed


class Planner:
    def __init__(self, inventory: Inventory, targets: Sequence[Target]) -> None:
        self.inventory, self.targets = inventory, targets
        self.now = Outcome(inventory, targets, Proposal())
        self.candidates = Candidates(targets)
        self.can_be_had: Callable[[Release], bool] = lambda release: True

    def fix(self, projects: Collection[str]) -> Outcome:
        """Returns one change that cures as many of these projects as can be cured. It is empty if none can."""
        outcome = self.now
        while cured := self._first_cure(projects, outcome):
            outcome = cured
        return outcome

    def meet(self, goal: Goal, earlier: Outcome, may_harm: bool = False) -> Outcome | None:
        """Adds to an earlier outcome's change. Returns None if the judge passes no candidate."""
        ranked = sorted(self._candidates_for(goal, earlier), key=lambda each: each.rank, reverse=True)
        # The judge would say the same of releases that differ only in their version, so only the best is tried.
        distinct: dict[Hashable, _Candidate] = {}
        for candidate in ranked:
            distinct.setdefault(self._kind_of(candidate), candidate)
        for _, serving_alike in groupby(distinct.values(), key=lambda each: each.rank.service):
            by_rank = [list(alike) for _, alike in groupby(serving_alike, key=lambda each: each.rank)]
            for may_use_the_cache in (False, True):  # libraries from there must be preloaded at every start
                for alike in by_rank:
                    tried = {each: self._tried(each, goal, earlier, may_use_the_cache, may_harm) for each in alike}
                    passed = {outcome: _simplicity(each, outcome) for each, outcome in tried.items() if outcome}
                    if passed:
                        return max(passed, key=passed.__getitem__)
        return None

    def limits_on(self, project: str) -> dict[str, SpecifierSet]:
        """Returns, by distribution, the versions of a project that others ask for."""
        rules, markers = project_of(project), self.targets[0].markers
        names = [each.name for each in variants_of(rules, self.inventory)]
        others = [
            each for each in self.inventory if any(name in text.lower() for text in each.requires for name in names)
        ]
        return {
            other.name: requirement.specifier
            for other in others
            if other.name not in torch.COMPANIONS and not matches(other.name, rules.parts)  # which move with it
            for requirement in requirements_of(other, markers)
            if requirement.name in names
        }

    def _kind_of(self, candidate: _Candidate) -> Hashable:
        if not candidate.fit:
            return None
        release = candidate.fit.release
        installed = self.inventory.by_name.get(release.distribution)
        is_of_its_series = bool(
            installed and installed.is_among(f"=={release.version.major}.{release.version.minor}.*")
        )
        source = release.distribution, release.is_from_pytorch
        libraries = release.cuda_major, release.cudnn_major, release.extras, release.needs
        return source, libraries, candidate.fit.gpus, is_of_its_series

    def _first_cure(self, projects: Collection[str], outcome: Outcome) -> Outcome | None:
        causes = {
            project: {finding.cause for each in outcome.assessments_of(project) for finding in each.findings} - {None}
            for project in projects
        }
        ailing = [project for project in projects if causes[project]]
        if any(ThroughTorch() in each or TorchAbsent() in each for each in causes.values()) or torch.NAME in ailing:
            ailing.insert(0, torch.NAME)  # what suits the others depends on it
        elif any(UnfitRelease() in causes[project] for project in ailing if project in torch.COMPANIONS):
            ailing.insert(0, torch.NAME)
        for project in dict.fromkeys(ailing):
            if cured := self.meet(Goal(project, is_a_fix=project in outcome.standings), outcome):
                return cured
        return None

    def _candidates_for(self, goal: Goal, earlier: Outcome) -> Iterator[_Candidate]:
        standing = earlier.standings.get(goal.project)
        installed = self._installed(goal, earlier)
        version = as_version(installed.version.partition("+")[0]) if installed else None
        limits = self.limits_on(goal.project).values() if goal.is_a_fix and releases_of(goal.project) else ()

        def rank(gpus: int, compiled: int, gpu_api: str | None, its_version: Version) -> Rank:
            # A GPU build that uses no GPU in view, as on a login node, may be the newest that its machines can run.
            cannot_be_judged = bool(standing and gpu_api and standing.gpu_api == gpu_api and not gpus)
            return Rank(
                gpus_covered=gpus,
                keeps_a_gpu_build=bool(gpus or not standing or standing.gpu_api in (None, gpu_api)),
                dependants_accept_it=all(limit.contains(its_version, prereleases=True) for limit in limits),
                gpus_without_jit=gpus - compiled,
                is_the_installed_version=its_version == version and (not goal.is_an_upgrade or cannot_be_judged),
                version=its_version,
            )

        may_stay = not goal.versions or (version and goal.versions.contains(version, prereleases=True))
        if standing and may_stay and (kept := self._kept(goal, earlier, may_use_the_cache=True)):
            best = kept.standings.get(goal.project, standing)
            codes = [finding.code for each in kept.assessments_of(goal.project) for finding in each.findings]
            yield _Candidate(rank(len(best.gpus), codes.count("ptx-jit"), best.gpu_api, version or Version("0")), None)
        if earlier.proposal.release_of(goal.project):
            return
        for fit in self.candidates.fitting(goal.project, goal.versions):
            release = fit.release
            replaces_its_like = bool(standing and standing.gpu_api == "cuda")
            is_of_use = fit.gpus or release.runs_on_the_cpu or replaces_its_like
            if goal.is_a_fix and standing and standing.is_whole:
                is_of_use = fit.gpus > len(standing.gpus)
            if is_of_use and self.can_be_had(release) and _has_the_companions(str(release.version), goal):
                yield _Candidate(rank(fit.gpus, fit.compiled, "cuda" if release.code else None, release.version), fit)

    def _installed(self, goal: Goal, earlier: Outcome) -> Package | None:
        packages = [each.package for each in earlier.assessments_of(goal.project)]
        return max(packages, key=lambda package: bool(package.gpu_api), default=None)

    def _tried(
        self, candidate: _Candidate, goal: Goal, earlier: Outcome, may_use_the_cache: bool, may_harm: bool
    ) -> Outcome | None:
        if not candidate.fit:
            kept = self._kept(goal, earlier, may_use_the_cache)
            standing = kept.standings.get(goal.project) if kept else None
            return kept if not standing or len(standing.gpus) >= candidate.rank.gpus_covered else None
        release, gpus, _ = candidate.fit

        def passes(outcome: Outcome) -> bool:
            standing = outcome.standings[goal.project]
            is_as_promised = standing.is_whole and len(standing.gpus) >= gpus
            is_harmless = may_harm or not outcome.harmed_since(earlier)
            return is_as_promised and is_harmless and self._is_a_gain(goal, standing, earlier, by_another_release=True)

        # Without the wheels that it may ask for, a release needs the cache.
        with_wheels = not may_use_the_cache and bool(
            gpus or not release.runs_on_the_cpu or goal.project in earlier.standings
        )
        host = self.targets[0].host
        proposal = requests.with_release(earlier.proposal, release, self.inventory, host, with_wheels, goal.companions)
        return self._repaired(proposal, goal, earlier, passes, may_use_the_cache)

    def _kept(self, goal: Goal, earlier: Outcome, may_use_the_cache: bool) -> Outcome | None:
        """Returns the outcome of keeping the release that is installed, and mending what can be mended."""
        proposal: Proposal | None = earlier.proposal
        missing = [name for name, versions in goal.companions.items() if not self._has(name, versions, earlier)]
        for name in missing:
            its_torch = earlier.inventory.by_name[torch.NAME]
            if not proposal or not _has_the_companions(its_torch.version, goal):
                return None
            proposal = requests.with_companion(proposal, name, its_torch, self.inventory, self.targets[0].host)
            proposal = proposal and proposal.installing(its_torch.pin)

        def passes(outcome: Outcome) -> bool:
            standing = outcome.standings.get(goal.project)
            if outcome.harmed_since(earlier):
                return False
            return not standing or (standing.is_whole and self._is_a_gain(goal, standing, earlier))

        return self._repaired(proposal, goal, earlier, passes, may_use_the_cache) if proposal else None

    def _has(self, name: str, versions: SpecifierSet, outcome: Outcome) -> bool:
        installed = outcome.inventory.by_name.get(name)
        return bool(installed and (not versions or installed.is_among(str(versions))))

    def _is_a_gain(self, goal: Goal, standing: Standing, earlier: Outcome, by_another_release: bool = False) -> bool:
        """A fix changes the release only to gain a GPU or to be importable, and never for a mere flaw."""
        if not goal.is_a_fix:
            return True
        before = earlier.standings[goal.project]
        is_enough = not by_another_release or (standing.is_whole, len(standing.gpus)) > (
            before.is_whole,
            len(before.gpus),
        )
        return is_enough and standing.is_cured_from(before)

    def _repaired(
        self,
        proposal: Proposal,
        goal: Goal,
        earlier: Outcome,
        passes: Callable[[Outcome], bool],
        may_use_the_cache: bool,
    ) -> Outcome | None:
        family = [goal.project, *(torch.COMPANIONS if goal.project == torch.NAME and not goal.is_a_fix else ())]
        return Repairs(self.inventory, self.targets, earlier, family, passes, may_use_the_cache).of(proposal)


def _has_the_companions(torch_version: str, goal: Goal) -> bool:
    known = torch.companion_versions(torch_version)
    return all(name in known and versions.contains(known[name]) for name, versions in goal.companions.items())


def _simplicity(candidate: _Candidate, outcome: Outcome) -> Simplicity:
    change, release = outcome.proposal.change, candidate.fit.release if candidate.fit else None
    return Simplicity(
        is_installed=not release,
        overwrites_nothing=not change.evict,
        has_no_unused_gpu_code=not (release and release.code) or candidate.rank.gpus_covered > 0,
        is_from_the_users_index=not (release and release.is_from_pytorch),
        removes_nothing=not change.uninstall,
        toolkit=parts(release.code.toolkit or "0") if release and release.code else (),
    )
