"""Judges each package of an environment against a machine. It reads nothing: all its facts are in its arguments."""

from functools import cached_property
from typing import NamedTuple

from flavorman._ground.base import words
from flavorman._ground.base.versions import major
from flavorman._ground.model.host import all_devices
from flavorman._packages.families import bitsandbytes, interest, torch
from flavorman._packages.families.package import Package
from flavorman._packages.judge import compiling, device_wheels, files, optional_code, system_needs, without_code
from flavorman._packages.judge.assessment import Assessment, Verdict
from flavorman._packages.judge.gpu_code import devices_and_findings
from flavorman._packages.judge.linking import Linking
from flavorman._packages.judge.needs import Needs
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.findings import Absent, Contested, Effect, Finding, ThroughTorch, UnfitRelease
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target


class Judgement:
    """The assessments of one environment on one machine. Each package is assessed once, on first use."""

    def __init__(self, inventory: Inventory, target: Target) -> None:
        self.inventory, self.target = inventory, target
        self._assessed: dict[str, Assessment] = {}

    def of(self, name: str) -> Assessment:
        """Returns the assessment of the distribution with this name."""
        if name not in self._assessed:
            self._assessed[name] = self._assess(Package(self.inventory.by_name[name], self.inventory))
        return self._assessed[name]

    @cached_property
    def of_interest(self) -> list[Assessment]:
        """The assessments of all the packages that have to do with GPUs."""
        return [self.of(name) for name in interest.names_of_interest(self.inventory)]

    def _assess(self, package: Package) -> Assessment:
        is_an_extension = torch.is_torch_extension(package, self.target.markers)
        torch_assessment = self.of(torch.NAME) if is_an_extension and torch.NAME in self.inventory.by_name else None
        # `general` collects the findings that hold whichever primary library the package loads.
        primaries, general = self._primary_libraries_of(package, torch_assessment)
        by_library = [self._assess_library(primary, package, torch_assessment) for primary in primaries if primary.code]
        if by_library:
            assessment = max(by_library, key=_rank_of)
        else:
            assessment = Assessment(package)
            if not general:
                assessment.findings.append(without_code.finding_for(package, torch_assessment))
            if interest.is_listed(package):
                general += system_needs.known_to_be_absent(package, self.target)
            if self.target.host.gpus and not interest.has_known_variants(package):
                assessment.findings += compiling.findings(package, None, self.target)
        if self.target.cards and (doubt := optional_code.why_code_may_be_optional(assessment, self.target.markers)):
            reported = [each for each in assessment.findings if each.code != "ptx-jit"]
            harmless = [each._replace(effect=Effect.NONE, cause=None) for each in reported]
            assessment = Assessment(package, findings=[*harmless, doubt])

        general = files.own_file_findings(package) + general + _part_findings(package)
        if is_an_extension and not (torch_assessment and torch_assessment.has(Effect.DAMAGED)):
            general += self._torch_findings(assessment, torch_assessment)
        if optional_code.is_only_a_fast_path(assessment, general):
            why = "Its own GPU code cannot run here, but that code is only an optional speed-up."
            return Assessment(package, findings=[Finding("no-gpu-code", why, Effect.NONE)])
        if any(each.effect is Effect.DAMAGED and not isinstance(each.cause, Contested) for each in general):
            # The other findings may be mere consequences of this damage.
            assessment.findings = [each for each in assessment.findings if by_library and each.cause == UnfitRelease()]
        assessment.findings = general + assessment.findings
        if torch_assessment and by_library:
            _limit_to_torchs_gpus(torch_assessment, assessment)
        assessment.verdict = self._verdict_on(assessment)
        if assessment.verdict == "broken":
            assessment.devices = []
            assessment.findings = [each for each in assessment.findings if each.code != "not-tested"]
        return assessment

    def _torch_findings(self, assessment: Assessment, torch_assessment: Assessment | None) -> list[Finding]:
        """Returns the findings on whether an extension suits the installed torch."""
        package = assessment.package
        if mismatch := torch.mismatch(
            package, torch_assessment.package if torch_assessment else None, self.target.markers
        ):
            return [mismatch]
        if not torch_assessment or not torch_assessment.code or not assessment.code:
            return []
        ours, theirs = assessment.code.toolkit, torch_assessment.code.toolkit
        if not ours or not theirs or major(ours) == major(theirs):
            return []
        lacks_its_own = any(
            isinstance(each.cause, Absent) and each.effect is not Effect.UNTESTED
            for each in assessment.library_findings
        )
        return [torch.about_another_cuda(major(ours), torch_assessment.package, major(theirs), lacks_its_own)]

    def _primary_libraries_of(
        self, package: Package, torch_assessment: Assessment | None
    ) -> tuple[list[Binary], list[Finding]]:
        """Returns the primary libraries that the package may load, or else the findings on why it can load none."""
        variable = package.project.chosen_by
        if not variable or not torch_assessment:
            return package.primary_libraries, []
        cuda = torch_assessment.package.distribution.cuda or (
            torch_assessment.code.toolkit if torch_assessment.code else None
        )
        asked = None if variable in self.inventory.unset else self.target.variables.get(variable)
        chosen = bitsandbytes.chosen_library(package, torch_assessment.package, cuda, asked)
        if isinstance(chosen, Finding):
            return [], [chosen]
        if chosen:
            return [chosen], []
        return package.primary_libraries, []

    def _assess_library(self, primary: Binary, package: Package, torch_assessment: Assessment | None) -> Assessment:
        """Assesses the package as it would work through one primary library. The verdict is left to the caller."""
        assert primary.code
        loaded = torch_assessment.linking.found if torch_assessment and torch_assessment.linking else self.target.loaded
        linking = Linking(package, primary, self.target, loaded)
        needs = Needs(
            package, primary, linking, self.target, torch_assessment.package.distribution if torch_assessment else None
        )
        code = device_wheels.with_available_targets(package, primary.code)
        devices, findings = devices_and_findings(package, code, linking, self.target)
        devices, kernel_findings = device_wheels.devices_and_findings(
            package, primary.code, devices, self.target.markers
        )
        findings += kernel_findings
        library_findings = [] if kernel_findings else needs.findings()  # The kernel wheels may add what it lacks.
        if primary.code.accelerator == "cuda" and primary.code.toolkit:
            library_findings += compiling.findings(package, major(primary.code.toolkit), self.target)

        def bears_on_the_verdict(finding: Finding) -> bool:
            stops_the_import = finding.effect is Effect.DAMAGED and not self.target.host.gpus
            return bool(devices) or finding.code.startswith("files-") or stops_the_import

        findings += filter(bears_on_the_verdict, library_findings)
        return Assessment(package, "unknown", devices, devices, findings, library_findings, primary, linking, needs)

    def _verdict_on(self, assessment: Assessment) -> Verdict:
        if assessment.has(Effect.DAMAGED) or (assessment.has(Effect.NO_GPU) and all_devices(self.target.host)):
            return "broken"
        if not assessment.code:
            return "cpu" if any(finding.code == "cpu-build" for finding in assessment.findings) else "unknown"
        if not assessment.devices:
            return "unknown" if assessment.has(Effect.UNTESTED) else "cpu"
        if assessment.has(Effect.PARTLY):
            return "partly"
        return "unknown" if assessment.has(Effect.UNTESTED) else "gpu"


def _limit_to_torchs_gpus(torch_assessment: Assessment, assessment: Assessment) -> None:
    """Removes from an extension's assessment the GPUs that torch cannot use, since it works on torch's tensors."""
    if torch_assessment.verdict == "unknown":
        problem = f"It works through {torch_assessment.package}, and it is not known whether that can use the GPUs."
        if assessment.devices:
            assessment.findings.append(Finding("not-tested", problem, Effect.UNTESTED))
    if torch_assessment.has_unknown_devices or all(device in torch_assessment.devices for device in assessment.devices):
        return
    assessment.devices = [device for device in assessment.devices if device in torch_assessment.devices]
    causes = [finding for finding in torch_assessment.findings if finding.code != "ptx-jit"]
    which, effect = ("every", Effect.PARTLY) if assessment.devices else ("the", Effect.NO_GPU)
    problem = f"It works through {torch_assessment.package}, which cannot use {which} GPU."
    assessment.findings.append(Finding(causes[0].code if causes else "no-gpu", problem, effect, ThroughTorch()))


def _part_findings(package: Package) -> list[Finding]:
    """Returns a finding if the package's parts are of different releases."""
    if len({part.version.partition("+")[0] for part in package.parts}) < 2:
        return []
    problem = f"Its packages have different versions, so its GPU plugin is not used: {words.join(package.parts)}."
    return [Finding("companion-mismatch", problem, Effect.NO_GPU, UnfitRelease())]


class _LibraryRank(NamedTuple):
    """Ranks the primary libraries of one package. It is compared field by field, and the greater wins."""

    works: bool
    gpus: int
    fewer_findings: int  # the number of findings, negated


def _rank_of(assessment: Assessment) -> _LibraryRank:
    return _LibraryRank(
        works=not assessment.has(Effect.NO_GPU, Effect.DAMAGED),
        gpus=len(assessment.devices),
        fewer_findings=-len(assessment.findings),
    )
