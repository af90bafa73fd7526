"""The one planner, for `check` and `install`. It tries candidates in rank order, and takes the first that passes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from flavorman._ground.model.host import devices_of
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.package import variants_of
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.findings import ThroughTorch, TorchAbsent, UnfitRelease
from flavorman._packages.model.inventory import Inventory, requirements_of
from flavorman._packages.model.target import Target
from flavorman._packages.plan.candidates import Candidates
from flavorman._packages.plan.goal import Goal, Purpose
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.search import Search


class Planner:
    """Finds changes for one environment and a set of machines. `now` is the outcome of changing nothing."""

    def __init__(self, inventory: Inventory, targets: Sequence[Target]) -> None:
        targets = [_with_integrated_gpu_if_meant(target, inventory) for target in targets]
        self.inventory, self.targets = inventory, targets
        self.now = Outcome(inventory, targets, Proposal())
        self.candidates = Candidates(targets)
        # The install adds to these sets the releases, and the other requirements, that it fails to download.
        self.unavailable: set[Release] = set()
        self.unobtainable: set[str] = set()

    def fix(self, projects: Collection[str]) -> Outcome:
        """Returns the outcome of one change that fixes as many of these projects as possible.

        The change is empty if none can be fixed.
        """
        outcome = self.now
        while improved := next(self._improvements(projects, outcome), None):
            outcome = improved
        return outcome

    def meet(self, goal: Goal, earlier: Outcome) -> Outcome | None:
        """Extends an earlier outcome's change to meet a goal. Returns None if the judge accepts no candidate."""
        fits = self.candidates.fitting(goal.project, goal.versions)
        is_bound = goal.purpose is not Purpose.NEWEST and releases_of(goal.project)
        limits = list(self.limits_on(goal.project).values()) if is_bound else []
        search = Search(goal, self.inventory, earlier, limits)
        return search.best_of(fit for fit in fits if fit.release not in self.unavailable)

    def limits_on(self, project: str) -> dict[str, SpecifierSet]:
        """Returns the versions of a project that other distributions require, by the name of each of those."""
        rules, markers = project_of(project), self.targets[0].markers
        installed = [each.name for each in variants_of(rules, self.inventory)]
        moving_with_it = [*rules.parts, *torch.COMPANIONS, "amd-*-device-*"] if installed else []
        return {
            other.name: requirement.specifier
            for other in self.inventory
            if any(project in text.lower() for text in other.requires) and not matches(other.name, moving_with_it)
            for requirement in requirements_of(other, markers)
            if requirement.name in (installed or [project])
        }

    def _improvements(self, projects: Collection[str], earlier: Outcome) -> Iterator[Outcome]:
        """Yields the outcomes that extend an earlier one by fixing one more project."""
        for project in _in_fixing_order(projects, earlier):
            purpose = Purpose.FIX if project in earlier.statuses else Purpose.LEAST_CHANGE
            outcome = self.meet(Goal(project, purpose), earlier)
            if not outcome or self.unobtainable.intersection(outcome.proposal.change.requirements):
                continue
            if any(outcome.has_fixed(each, earlier) for each in (project, *projects)):
                yield outcome


def _with_integrated_gpu_if_meant(target: Target, inventory: Inventory) -> Target:
    """Returns the target with integrated GPUs allowed, if the installed torch shows that the user wants one.

    Whoever has installed torch for ROCm on a machine with only an integrated Radeon means to use that GPU.
    """
    installed = inventory.by_name.get(torch.NAME)
    if not installed or not installed.variant.startswith("rocm") or target.cards or not devices_of(target.host, "rocm"):
        return target
    return replace(target, machine=target.machine._replace(allows_integrated=True))


def _in_fixing_order(projects: Collection[str], outcome: Outcome) -> list[str]:
    """Lists the projects that have a fault, in the order in which to fix them.

    torch comes first if it may be at fault, since the right builds of the others depend on it.
    """
    faulty, may_be_torch = [], False
    for project in projects:
        causes = {finding.cause for each in outcome.assessments_of(project) for finding in each.findings} - {None}
        if causes:
            faulty.append(project)
            is_an_unfit_companion = project in torch.COMPANIONS and UnfitRelease() in causes
            is_caused_by_torch = bool(causes & {ThroughTorch(), TorchAbsent()})
            may_be_torch |= project == torch.NAME or is_an_unfit_companion or is_caused_by_torch
    return list(dict.fromkeys([torch.NAME, *faulty])) if may_be_torch else faulty
