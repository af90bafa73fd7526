"""Completes a proposal: tries remedies for what the judge finds of it, until it passes or nothing is left to try."""

from collections.abc import Callable, Collection, Iterator

from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Cause
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.proposal import Proposal
from flavorman._packages.plan.remedies import Remedies

_MOST_OUTCOMES = 40  # for one proposal; a real environment takes a handful

Fault = tuple[str, Cause]  # a package's name, and what is wrong with it


class Repairs:
    """A search, depth first. It mends the projects in `focus`, and any other that is worse off than in `earlier`."""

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
        is_as_before = proposal is self._earlier.proposal
        return self._search(self._earlier if is_as_before else self._judged(proposal), frozenset())

    def _search(self, outcome: Outcome, put_up_with: frozenset[Fault]) -> Outcome | None:
        for fault, assessment in self._faults_of(outcome):
            if fault in put_up_with:
                continue
            remedies = Remedies(assessment, outcome.proposal, self._inventory, self._targets[0].host)
            for proposal in remedies.for_cause(fault[1], self._may_be_supplied(assessment.package.project.name)):
                if proposal.change != outcome.proposal.change or proposal.supplied != outcome.proposal.supplied:
                    if not self._outcomes_left:
                        return None
                    remedied = self._judged(proposal)
                    is_gone = all(fault != other for other, _ in self._faults_of(remedied))
                    if is_gone and (passed := self._search(remedied, put_up_with)):
                        return passed
            put_up_with |= {fault}
        return outcome if self._passes(outcome) else None

    def _may_be_supplied(self, project: str) -> bool:
        """A bystander that had nothing wrong with it must not come to need flavorman's cache."""
        before = self._earlier.standings.get(project)
        return self._may_use_the_cache and (
            project in self._focus or not before or bool(before.flaws or before.blocked)
        )

    def _faults_of(self, outcome: Outcome) -> Iterator[tuple[Fault, Assessment]]:
        harmed = outcome.harmed_since(self._earlier)
        for project in dict.fromkeys([*self._focus, *harmed]):
            for assessment in outcome.assessments_of(project):
                unseen = assessment.about_libraries if project in harmed else []
                for finding in (*assessment.findings, *unseen):
                    if finding.cause:
                        yield (assessment.package.name, finding.cause), assessment

    def _judged(self, proposal: Proposal) -> Outcome:
        self._outcomes_left -= 1
        return Outcome(self._inventory, self._targets, proposal)
