"""Works out each project's status after a change, and whether that is worse than before."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from flavorman._ground.model.host import Device
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.model.findings import Contested, Effect, Finding
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.plan.proposal import Proposal, inventory_after


class StatusRank(NamedTuple):
    """Ranks the statuses of one project. It is compared field by field, and the greater wins."""

    is_importable: bool
    gpus: int
    fewer_broken_machines: int  # their number, negated
    fewer_flaws: int  # their number, negated


class ProjectStatus(NamedTuple):
    """How well a project works on all the machines together. It may have several distributions installed at once."""

    is_importable: bool
    gpus: frozenset[tuple[int, Device]]  # the GPUs that it can use, each with its machine's position
    broken_machines: int  # the number of machines on which it is broken
    flaws: int  # the number of findings that do not stop it from working
    has_its_libraries: bool  # it finds its libraries, whether or not a GPU is visible
    gpu_api: str | None  # the API that it is built for
    is_for_these_gpus: bool = False  # the GPUs have that API, though flavorman may be unable to read its code

    @property
    def rank(self) -> StatusRank:
        return StatusRank(self.is_importable, len(self.gpus), -self.broken_machines, -self.flaws)

    @property
    def may_be_in_use(self) -> bool:
        """Whether it is a GPU build that runs here, or that may run on machines which were not named."""
        return bool(self.gpu_api) and bool(self.gpus or not self.broken_machines)

    def improves_on(self, before: "ProjectStatus") -> bool:
        """Returns whether the gain over an earlier status is worth a command.

        Making the project importable again is worth one, even if it stays off the GPU.
        """
        is_unblocked = self.broken_machines < before.broken_machines or not self.broken_machines
        return self.rank > before.rank and (is_unblocked or self.is_importable > before.is_importable)

    def has_lost_its_build(self, before: "ProjectStatus") -> bool:
        """Returns whether a GPU build has been replaced by one for another API that uses none of these GPUs.

        A build for GPUs that are not visible, as on a login node, may be replaced only by a build that uses the visible
        ones.
        """
        return before.gpu_api not in (None, self.gpu_api) and not self.gpus and not self.is_for_these_gpus

    def is_worse_than(self, before: "ProjectStatus") -> bool:
        if not before.gpus <= self.gpus or self.is_importable < before.is_importable or self.has_lost_its_build(before):
            return True
        if before.may_be_in_use and self.has_its_libraries < before.has_its_libraries:
            return True
        return (
            bool(before.gpu_api)
            and self.gpus == before.gpus
            and not before.broken_machines
            and self.flaws > before.flaws
        )


class Outcome:
    """The environment that a proposal would leave, judged on every machine."""

    def __init__(self, before: Inventory, targets: Sequence[Target], proposal: Proposal) -> None:
        self.proposal, self.targets = proposal, targets
        self.inventory = inventory_after(before, proposal) if proposal.change else before
        self.judgements = [Judgement(self.inventory, target) for target in targets]

    def assessments_of(self, project: str) -> list[Assessment]:
        return [assessment for _, assessment in self._by_project.get(project, [])]

    @cached_property
    def statuses(self) -> dict[str, ProjectStatus]:
        """The status of each project that has to do with GPUs, by the project's name."""
        apis = {card.api for target in self.targets for card in target.cards}
        return {project: _status_of(assessments, apis) for project, assessments in self._by_project.items()}

    def has_fixed(self, project: str, earlier: "Outcome") -> bool:
        """Returns whether a project is better off than in an earlier outcome. Removing a damaged project counts."""
        before, now = earlier.statuses.get(project), self.statuses.get(project)
        if not before:
            return False
        return now.improves_on(before) if now else not before.is_importable

    def describe_problem(self, project: str) -> str:
        """Returns a sentence on the project's first finding that has an effect, or else on its first finding."""
        assessments = self.assessments_of(project)
        if not assessments:
            return f"{project} would be left with no GPU code."
        findings = [finding for each in assessments for finding in (*each.findings, *each.library_findings)]
        worst = max(findings, key=lambda finding: finding.effect is not Effect.NONE, default=None)
        return f"{assessments[0].package}: {worst.message}" if worst else f"{project} loses a library that it requires."

    def harmed_since(self, earlier: "Outcome") -> list[str]:
        """Lists the projects that would be worse off."""
        harmed: list[str] = []
        if earlier is self:
            return harmed
        for project, before in earlier.statuses.items():
            now = self.statuses.get(project)
            is_worse = now.is_worse_than(before) if now else before.gpu_api or before.gpus
            if is_worse or (before.may_be_in_use and self._has_lost_a_wheel(project, earlier)):
                harmed.append(project)
        return harmed

    def _has_lost_a_wheel(self, project: str, earlier: "Outcome") -> bool:
        """Returns whether a release that stays would lose an NVIDIA wheel that it requires.

        The package may open any of those wheels, as for multi-GPU work, even if its links do not show that.
        """
        for pin, names in earlier._intact_wheels.get(project, {}).items():
            if not names <= self._intact_wheels.get(project, {}).get(pin, names):
                return True
        return False

    @cached_property
    def _intact_wheels(self) -> dict[str, dict[str, set[str]]]:
        """By project and then by release, the NVIDIA wheels that it requires, that are intact and share no file."""
        markers = self.targets[0].markers
        return {
            project: {each.package.distribution.pin: each.package.intact_wheels(markers) for _, each in assessments}
            for project, assessments in self._by_project.items()
        }

    @cached_property
    def _by_project(self) -> dict[str, list[tuple[int, Assessment]]]:
        found: dict[str, list[tuple[int, Assessment]]] = {}
        for position, judgement in enumerate(self.judgements):
            for assessment in judgement.of_interest:
                found.setdefault(assessment.package.project.name, []).append((position, assessment))
        return found


def _is_a_flaw(finding: Finding) -> bool:
    is_a_removable_doubt = finding.effect is Effect.UNTESTED and finding.cause is not None
    return finding.effect is Effect.PARTLY or isinstance(finding.cause, Contested) or is_a_removable_doubt


def _status_of(by_machine: list[tuple[int, Assessment]], apis: set[str]) -> ProjectStatus:
    assessments = [assessment for _, assessment in by_machine]
    findings = [finding for assessment in assessments for finding in assessment.findings]
    library_findings = [finding for assessment in assessments for finding in assessment.library_findings]
    return ProjectStatus(
        is_importable=not any(finding.effect is Effect.DAMAGED for finding in findings),
        gpus=frozenset((position, device) for position, assessment in by_machine for device in assessment.devices),
        broken_machines=len({position for position, assessment in by_machine if assessment.verdict == "broken"}),
        flaws=sum(map(_is_a_flaw, findings)),
        has_its_libraries=not any(each.effect in (Effect.NO_GPU, Effect.DAMAGED) for each in library_findings),
        gpu_api=next(filter(None, (assessment.package.gpu_api for assessment in assessments)), None),
        is_for_these_gpus=any(each.has_unknown_devices and each.package.gpu_api in apis for each in assessments),
    )
