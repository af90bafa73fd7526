"""Judges a plan again: first on the files that the installer has downloaded, and once more when they are in place."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from flavorman._packages.model.change import Change
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.repairs import Repairs


class BrokenPromise(Exception):
    """The downloaded files would do less than the plan promised. The text is a sentence."""

    def __init__(self, project: str, problem: str) -> None:
        super().__init__(f"The packages that the installer chose do not pass the check. {problem}")
        self.project = project


def confirmed(
    planner: Planner, promised: Outcome, projects: Collection[str], arriving: Sequence[Distribution]
) -> Outcome:
    """Returns the plan's outcome with the real facts in `arriving`, and with any further steps that they call for.

    `projects` are the projects that the plan is for. Raises BrokenPromise.
    """

    def passes(outcome: Outcome) -> bool:
        return not _failing(outcome, promised, planner.now, projects)

    by_name = {each.name: each for each in arriving}
    restored = {pin: by_name.get(each.name, each) for pin, each in promised.proposal.restored.items()}
    proposal = replace(promised.proposal, arrivals={}, resolved=tuple(arriving), restored=restored)
    if proposal.supplied:  # The real files may work with the libraries that are already installed.
        unsupplied = Outcome(planner.inventory, planner.targets, replace(proposal, supplied=frozenset()))
        if passes(unsupplied) and not any(_lacks_a_library(name, unsupplied) for name in proposal.supplied):
            return unsupplied
    for may_use_the_cache in (False, True):
        if outcome := Repairs(planner.inventory, planner.now, projects, passes, may_use_the_cache).of(proposal):
            return outcome
    unrepaired = Outcome(planner.inventory, planner.targets, proposal)
    project = _failing(unrepaired, promised, planner.now, projects)[0]
    raise BrokenPromise(project, unrepaired.describe_problem(project))


def shortfall_of(after: Planner, promised: Outcome, before: Outcome, projects: Collection[str]) -> str:
    """Returns a sentence if the changed environment does less than the plan promised, and otherwise an empty string."""
    proposal = promised.proposal
    left_to_the_shell = Change(unset=proposal.change.unset, preload=tuple(proposal.supplied))
    outcome = Outcome(after.inventory, after.targets, Proposal(left_to_the_shell, supplied=proposal.supplied))
    failing = _failing(outcome, promised, before, projects)
    return outcome.describe_problem(failing[0]) if failing else ""


def _lacks_a_library(name: str, outcome: Outcome) -> bool:
    assessments = [judgement.of(name) for judgement in outcome.judgements if name in outcome.inventory.by_name]
    return any(each.library_findings or not each.code for each in assessments)


def _failing(outcome: Outcome, promised: Outcome, before: Outcome, projects: Collection[str]) -> list[str]:
    """Lists the projects that do less than was promised, and those that are harmed although the plan spared them."""
    accepted = promised.harmed_since(before)
    short = [project for project in projects if not _is_as_promised(project, outcome, promised)]
    return [*short, *(project for project in outcome.harmed_since(before) if project not in accepted)]


def _is_as_promised(project: str, outcome: Outcome, promised: Outcome) -> bool:
    expected, status = promised.statuses.get(project), outcome.statuses.get(project)
    if not expected or not status:
        return not expected or not (expected.gpus or expected.gpu_api)
    has_its_api = status.gpu_api == expected.gpu_api or not expected.gpu_api  # This counts even with no visible GPU.
    # Less is known of how AMD's and Intel's builds are laid out, so one whose kernels cannot be read is not refused.
    is_unreadable = status.gpu_api in ("rocm", "xpu") and all(
        each.has_unknown_devices and not each.code for each in outcome.assessments_of(project)
    )
    has_its_gpus = len(status.gpus) >= len(expected.gpus) or is_unreadable
    return has_its_api and status.is_importable >= expected.is_importable and has_its_gpus
