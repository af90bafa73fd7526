"""Completes a proposal, by trying remedies for the judge's findings until it passes or none is left."""

from collections.abc import Callable, Collection, Iterator

from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Cause
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.remedies import Remedies

_MOST_OUTCOMES = 40  # the limit for one proposal; a real environment needs only a few

Fault = tuple[str, Cause]  # a package's name, and what is wrong with it


class Repairs:
    """A depth-first search for remedies.

    It repairs the projects in `focus`, and any other project that is worse off than in `earlier`.
    """

    def __init__(
        self,
        inventory: Inventory,
        earlier: Outcome,
        focus: Collection[str],
        passes: Callable[[Outcome], bool],
        may_use_the_cache: bool,
    ) -> None:
        self._inventory, self._targets, self._earlier, self._focus = inventory, earlier.targets, earlier, focus
        self._passes, self._may_use_the_cache = passes, may_use_the_cache
        self._outcomes_left = _MOST_OUTCOMES

    def of(self, proposal: Proposal) -> Outcome | None:
        """Returns the outcome of the proposal with its repairs, or None if no such outcome passes."""
        is_as_before = proposal is self._earlier.proposal
        return self._search(self._earlier if is_as_before else self._judge(proposal), frozenset())

    def _search(self, outcome: Outcome, tolerated: frozenset[Fault]) -> Outcome | None:
        """Tries the remedies for each fault in turn. A fault that no remedy removes is tolerated from then on."""
        for fault, assessment in self._faults_of(outcome):
            if fault in tolerated:
                continue
            _, cause = fault
            remedies = Remedies(assessment, outcome.proposal, self._inventory, self._targets[0].host)
            for proposal in remedies.for_cause(cause, self._may_be_supplied(assessment.package.project.name)):
                if proposal.change == outcome.proposal.change and proposal.supplied == outcome.proposal.supplied:
                    continue
                if not self._outcomes_left:
                    return None
                remedied = self._judge(proposal)
                is_gone = all(fault != other for other, _ in self._faults_of(remedied))
                if is_gone and (passed := self._search(remedied, tolerated)):
                    return passed
            tolerated |= {fault}
        return outcome if self._passes(outcome) else None

    def _may_be_supplied(self, project: str) -> bool:
        """Returns whether a project may get libraries from flavorman's cache.

        A project that was not asked about, and had nothing wrong with it, must not come to depend on the cache.
        """
        if not self._may_use_the_cache:
            return False
        before = self._earlier.statuses.get(project)
        return project in self._focus or not before or bool(before.flaws or before.broken_machines)

    def _faults_of(self, outcome: Outcome) -> Iterator[tuple[Fault, Assessment]]:
        harmed = outcome.harmed_since(self._earlier)
        for project in dict.fromkeys([*self._focus, *harmed]):
            for assessment in outcome.assessments_of(project):
                unseen = assessment.library_findings if project in harmed else []
                for finding in (*assessment.findings, *unseen):
                    if finding.cause:
                        yield (assessment.package.name, finding.cause), assessment

    def _judge(self, proposal: Proposal) -> Outcome:
        self._outcomes_left -= 1
        return Outcome(self._inventory, self._targets, proposal)
