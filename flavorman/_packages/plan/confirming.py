"""Judges a plan again, on what the installer would really install."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from flavorman._packages.model.distribution import Distribution
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.repairs import Repairs


class BrokenPromise(Exception):
    """What would be installed does less than the plan has promised. Its text is a sentence."""


def confirmed(
    planner: Planner, promised: Outcome, projects: Collection[str], arriving: Sequence[Distribution]
) -> Outcome:
    """Returns the plan for these real facts, with any further steps that they call for. `projects` are its purpose."""
    accepted = set(promised.harmed_since(planner.now))

    def failing(outcome: Outcome) -> list[str]:
        short = [project for project in projects if not _is_as_promised(project, outcome, promised)]
        return [*short, *(project for project in outcome.harmed_since(planner.now) if project not in accepted)]

    def passes(outcome: Outcome) -> bool:
        return not failing(outcome)

    proposal = replace(promised.proposal, arrivals={}, resolved=tuple(arriving))
    for may_use_the_cache in (False, True):
        if outcome := Repairs(planner.inventory, planner.now, projects, passes, may_use_the_cache).of(proposal):
            return outcome
    unmended = Outcome(planner.inventory, planner.targets, proposal)
    raise BrokenPromise(f"What the installer would install does not fit. {unmended.what_ails(failing(unmended)[0])}")


def _is_as_promised(project: str, outcome: Outcome, promised: Outcome) -> bool:
    expected, standing = promised.standings.get(project), outcome.standings.get(project)
    if not expected or not standing:
        return not expected or not (expected.gpus or expected.gpu_api)
    return standing.is_whole >= expected.is_whole and len(standing.gpus) >= len(expected.gpus)
