"""How each project would stand after a change, and whether that is worse than before."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from flavorman._ground.model.host import Device
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.model.findings import Contested, Effect, Finding
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.plan.proposal import Proposal, after


class ProjectStatus(NamedTuple):
    """A project on all the machines together. A project may have several distributions installed at once."""

    is_whole: bool  # it can be imported
    gpus: frozenset[tuple[int, Device]]  # that it can use, each with its machine's position
    blocked: int  # the machines on which it is broken
    flaws: int  # findings that it works in spite of
    has_its_libraries: bool  # whether or not a GPU is in view
    gpu_api: str | None  # that it is built for
    is_for_these_gpus: bool = False  # that API is theirs, though flavorman may not be able to read its code

    @property
    def merit(self) -> tuple[bool, int, int, int]:
        return self.is_whole, len(self.gpus), -self.blocked, -self.flaws

    @property
    def may_be_in_use(self) -> bool:
        """Returns whether it is a GPU build that runs here, or that may run on machines which are not in view."""
        return bool(self.gpu_api) and bool(self.gpus or not self.blocked)

    def is_cured_from(self, before: "ProjectStatus") -> bool:
        """Returns whether the gain is worth a command. Making it import again is, even if it stays off the GPU."""
        is_unblocked = self.blocked < before.blocked or not self.blocked
        return self.merit > before.merit and (is_unblocked or self.is_whole > before.is_whole)

    def has_lost_its_build(self, before: "ProjectStatus") -> bool:
        """A build for other GPUs than those in view, as on a login node, may give way only to one that uses them."""
        return before.gpu_api not in (None, self.gpu_api) and not self.gpus and not self.is_for_these_gpus

    def is_worse_than(self, before: "ProjectStatus") -> bool:
        if not before.gpus <= self.gpus or self.is_whole < before.is_whole or self.has_lost_its_build(before):
            return True
        if before.may_be_in_use and self.has_its_libraries < before.has_its_libraries:
            return True
        return bool(before.gpu_api) and self.gpus == before.gpus and not before.blocked and self.flaws > before.flaws


class Outcome:
    """A proposal, judged on every machine."""

    def __init__(self, before: Inventory, targets: Sequence[Target], proposal: Proposal) -> None:
        self.proposal, self.targets = proposal, targets
        self.inventory = after(before, proposal) if proposal.change else before
        self.judgements = [Judgement(self.inventory, target) for target in targets]

    def assessments_of(self, project: str) -> list[Assessment]:
        return [assessment for _, assessment in self._by_project.get(project, [])]

    @cached_property
    def standings(self) -> dict[str, ProjectStatus]:
        apis = {card.api for target in self.targets for card in target.cards}
        return {project: _standing(assessments, apis) for project, assessments in self._by_project.items()}

    def has_cured(self, project: str, earlier: "Outcome") -> bool:
        before, now = earlier.standings.get(project), self.standings.get(project)
        return bool(before and (now.is_cured_from(before) if now else not before.is_whole))

    def what_ails(self, project: str) -> str:
        assessments = self.assessments_of(project)
        findings = [finding for each in assessments for finding in (*each.findings, *each.about_libraries)]
        worst = max(findings, key=lambda finding: finding.effect is not Effect.NONE, default=None)
        return f"{assessments[0].package}: {worst.message}" if worst else f"{project} loses a library that it requires."

    def harmed_since(self, earlier: "Outcome") -> list[str]:
        """Lists the projects that would be worse off."""
        harmed: list[str] = []
        if earlier is self:
            return harmed
        for project, before in earlier.standings.items():
            now = self.standings.get(project)
            is_worse = now.is_worse_than(before) if now else before.gpu_api or before.gpus
            if is_worse or (before.may_be_in_use and self._has_lost_a_wheel(project, earlier)):
                harmed.append(project)
        return harmed

    def _has_lost_a_wheel(self, project: str, earlier: "Outcome") -> bool:
        """It may open any that it requires, as for several GPUs, though its links do not show that."""
        for pin, names in earlier._sound_wheels.get(project, {}).items():
            if not names <= self._sound_wheels.get(project, {}).get(pin, names):
                return True
        return False

    @cached_property
    def _sound_wheels(self) -> dict[str, dict[str, set[str]]]:
        """By project and by release, the wheels of NVIDIA's that it requires, that are whole and that none contests."""
        markers = self.targets[0].markers
        return {
            project: {each.package.distribution.pin: each.package.sound_wheels(markers) for _, each in assessments}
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
    is_a_doubt_to_remove = finding.effect is Effect.UNTESTED and finding.cause is not None
    return finding.effect is Effect.PARTLY or isinstance(finding.cause, Contested) or is_a_doubt_to_remove


def _standing(assessments: list[tuple[int, Assessment]], apis: set[str]) -> ProjectStatus:
    each_one = [assessment for _, assessment in assessments]
    findings = [finding for assessment in each_one for finding in assessment.findings]
    about_libraries = [finding for assessment in each_one for finding in assessment.about_libraries]
    return ProjectStatus(
        is_whole=not any(finding.effect is Effect.DAMAGED for finding in findings),
        gpus=frozenset((position, device) for position, assessment in assessments for device in assessment.devices),
        blocked=len({position for position, assessment in assessments if assessment.verdict == "broken"}),
        flaws=sum(map(_is_a_flaw, findings)),
        has_its_libraries=not any(each.effect in (Effect.NO_GPU, Effect.DAMAGED) for each in about_libraries),
        gpu_api=next(filter(None, (assessment.package.gpu_api for assessment in each_one)), None),
        is_for_these_gpus=any(each.has_unknown_devices and each.package.gpu_api in apis for each in each_one),
    )
