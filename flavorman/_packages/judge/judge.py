"""Holds each package of an environment against a machine. It reads nothing: all that it knows is in its arguments."""

from functools import cached_property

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
    """One environment on one machine. Each package is assessed once, when it is first asked about."""

    def __init__(self, inventory: Inventory, target: Target) -> None:
        self.inventory, self.target = inventory, target
        self._assessed: dict[str, Assessment] = {}

    def of(self, name: str) -> Assessment:
        if name not in self._assessed:
            self._assessed[name] = self._assess(Package(self.inventory.by_name[name], self.inventory))
        return self._assessed[name]

    @cached_property
    def of_interest(self) -> list[Assessment]:
        """Those of all the packages that bear on the GPUs."""
        return [self.of(each.name) for each in self.inventory if interest.is_of_interest(Package(each, self.inventory))]

    def _assess(self, package: Package) -> Assessment:
        is_an_extension = torch.is_torch_extension(package, self.target.markers)
        its_torch = self.of(torch.NAME) if is_an_extension and torch.NAME in self.inventory.by_name else None
        primary_libraries, own = self._mains_of(package, its_torch)
        ways = [self._through(main, package, its_torch) for main in primary_libraries if main.code]
        assessment = max(ways, key=_merit) if ways else Assessment(package)
        if not ways and not own:
            assessment.findings.append(without_code.finding_for(package, its_torch))
        if not ways and interest.is_listed(package):
            own += system_needs.known_to_be_absent(package, self.target)
        if not ways and self.target.host.gpus and not interest.has_known_variants(package):
            assessment.findings += compiling.findings(package, None, self.target)
        if self.target.cards and (doubt := optional_code.why_it_may_do_without(assessment, self.target.markers)):
            told = [each for each in assessment.findings if each.code != "ptx-jit"]
            harmless = [each._replace(effect=Effect.NONE, cause=None) for each in told]
            assessment = Assessment(package, findings=[*harmless, doubt])

        own = files.about_its_own(package) + own + _about_its_parts(package)
        if is_an_extension and not (its_torch and its_torch.has(Effect.DAMAGED)):
            own += self._about_its_torch(assessment, its_torch)
        if optional_code.is_only_a_fast_path(assessment, own):
            why = "Its own GPU code does not fit here, but is only a fast path that it may do without."
            return Assessment(package, findings=[Finding("no-gpu-code", why, Effect.NONE)])
        if any(each.effect is Effect.DAMAGED and not isinstance(each.cause, Contested) for each in own):
            # The rest may only follow from that.
            assessment.findings = [each for each in assessment.findings if ways and each.cause == UnfitRelease()]
        assessment.findings = own + assessment.findings
        if its_torch and ways:
            _limit_to(its_torch, assessment)
        assessment.verdict = self._verdict_on(assessment)
        if assessment.verdict == "broken":
            assessment.devices = []
            assessment.findings = [each for each in assessment.findings if each.code != "not-tested"]
        return assessment

    def _about_its_torch(self, assessment: Assessment, its_torch: Assessment | None) -> list[Finding]:
        package = assessment.package
        if mismatch := torch.mismatch(package, its_torch.package if its_torch else None, self.target.markers):
            return [mismatch]
        ours, theirs = (each and each.code and each.code.toolkit for each in (assessment, its_torch))
        if not its_torch or not ours or not theirs or major(ours) == major(theirs):
            return []
        lacks_its_own = any(
            isinstance(each.cause, Absent) and each.effect is not Effect.UNTESTED for each in assessment.about_libraries
        )
        return [torch.about_another_cuda(major(ours), its_torch.package, major(theirs), lacks_its_own)]

    def _mains_of(self, package: Package, its_torch: Assessment | None) -> tuple[list[Binary], list[Finding]]:
        """Returns the libraries among which the package may choose, or why there is none."""
        variable = package.project.chosen_by
        if not variable or not its_torch:
            return package.primary_libraries, []
        cuda = its_torch.package.distribution.cuda or (its_torch.code.toolkit if its_torch.code else None)
        asked = None if variable in self.inventory.unset else self.target.variables.get(variable)
        chosen = bitsandbytes.chosen_library(package, its_torch.package, cuda, asked)
        if isinstance(chosen, Finding):
            return [], [chosen]
        return [chosen] if chosen else package.primary_libraries, []

    def _through(self, main: Binary, package: Package, its_torch: Assessment | None) -> Assessment:
        assert main.code
        loaded = its_torch.linking.found if its_torch and its_torch.linking else self.target.loaded
        linking = Linking(package, main, self.target, loaded)
        needs = Needs(package, main, linking, self.target, its_torch.package.distribution if its_torch else None)
        code = device_wheels.with_targets_on_offer(package, main.code)
        devices, findings = devices_and_findings(package, code, linking, self.target)
        devices, about_kernels = device_wheels.devices_and_findings(package, main.code, devices, self.target.markers)
        findings += about_kernels
        about_libraries = [] if about_kernels else needs.findings()  # those wheels may bring what it lacks
        if main.code.accelerator == "cuda" and main.code.toolkit:
            about_libraries += compiling.findings(package, major(main.code.toolkit), self.target)

        def bears_on_the_verdict(finding: Finding) -> bool:
            stops_the_import = finding.effect is Effect.DAMAGED and not self.target.host.gpus
            return bool(devices) or finding.code.startswith("files-") or stops_the_import

        findings += filter(bears_on_the_verdict, about_libraries)
        return Assessment(package, "unknown", devices, devices, findings, about_libraries, main, linking, needs)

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


def _limit_to(its_torch: Assessment, assessment: Assessment) -> None:
    """Its tensors are torch's, so it can use no GPU that torch cannot."""
    if its_torch.verdict == "unknown":
        problem = f"It works through {its_torch.package}, of which it is not known whether it can use the GPUs."
        assessment.findings += [Finding("not-tested", problem, Effect.UNTESTED)] if assessment.devices else []
    if its_torch.has_unknown_devices or all(device in its_torch.devices for device in assessment.devices):
        return
    assessment.devices = [device for device in assessment.devices if device in its_torch.devices]
    causes = [finding for finding in its_torch.findings if finding.code != "ptx-jit"]
    which, effect = ("every", Effect.PARTLY) if assessment.devices else ("the", Effect.NO_GPU)
    problem = f"It works through {its_torch.package}, which cannot use {which} GPU."
    assessment.findings.append(Finding(causes[0].code if causes else "no-gpu", problem, effect, ThroughTorch()))


def _about_its_parts(package: Package) -> list[Finding]:
    if len({part.version.partition("+")[0] for part in package.parts}) < 2:
        return []
    problem = f"Its parts are of different releases, so its GPU plugin is not used: {words.join(package.parts)}."
    return [Finding("companion-mismatch", problem, Effect.NO_GPU, UnfitRelease())]


def _merit(assessment: Assessment) -> tuple[bool, int, int]:
    return not assessment.has(Effect.NO_GPU, Effect.DAMAGED), len(assessment.devices), -len(assessment.findings)
