"""Holds each package of an environment against a machine. It reads nothing: all that it knows is in its arguments."""

from functools import cached_property

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import targets, wheels
from flavorman._ground.base import words
from flavorman._ground.model.host import all_devices, devices_of
from flavorman._packages.families import bitsandbytes, interest, torch
from flavorman._packages.families.package import Package
from flavorman._packages.judge import files
from flavorman._packages.judge.assessment import Assessment, Verdict
from flavorman._packages.judge.gpu_code import devices_and_findings
from flavorman._packages.judge.linking import Linking
from flavorman._packages.judge.needs import Needs
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.findings import Contested, Effect, Finding, ThroughTorch, UnfitRelease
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
        mains, own = self._mains_of(package, its_torch)
        ways = [self._through(main, package, its_torch) for main in mains if main.code]
        assessment = max(ways, key=_merit) if ways else Assessment(package)
        if not ways and not own:
            assessment.findings.append(self._about_having_no_code(package))

        own = files.about_its_own(package) + own + _about_its_parts(package)
        if is_an_extension and not (its_torch and its_torch.has(Effect.DAMAGED)):
            own += filter(
                None, [torch.mismatch(package, its_torch.package if its_torch else None, self.target.markers)]
            )
        if _does_without_its_code(assessment, own):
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
        return assessment

    def _mains_of(self, package: Package, its_torch: Assessment | None) -> tuple[list[Binary], list[Finding]]:
        """Returns the libraries among which the package may choose, or why there is none."""
        variable = package.project.chosen_by
        if not variable or not its_torch:
            return package.mains, []
        cuda = its_torch.package.distribution.cuda or (its_torch.code.toolkit if its_torch.code else None)
        asked = None if variable in self.inventory.unset else self.target.variables.get(variable)
        chosen = bitsandbytes.chosen_library(package, its_torch.package, cuda, asked)
        if isinstance(chosen, Finding):
            return [], [chosen]
        return [chosen] if chosen else package.mains, []

    def _through(self, main: Binary, package: Package, its_torch: Assessment | None) -> Assessment:
        assert main.code
        loaded = its_torch.linking.found if its_torch and its_torch.linking else self.target.loaded
        linking = Linking(package, main, self.target, loaded)
        needs = Needs(package, main, linking, self.target, its_torch.package.distribution if its_torch else None)
        devices, findings = devices_and_findings(package, main.code, linking, self.target)
        about_libraries = needs.findings()

        def bears_on_the_verdict(finding: Finding) -> bool:
            stops_the_import = finding.effect is Effect.DAMAGED and not self.target.host.gpus
            return bool(devices) or finding.code.startswith("files-") or stops_the_import

        findings += filter(bears_on_the_verdict, about_libraries)
        return Assessment(package, "unknown", devices, devices, findings, about_libraries, main, linking, needs)

    def _about_having_no_code(self, package: Package) -> Finding:
        variant, has_variants = package.distribution.variant, interest.has_known_variants(package)
        if wheels.is_nvidias(package.name):
            why = "It is one of NVIDIA's own, and no installed package with GPU code uses it."
        elif package.gpu_api not in (None, "cuda"):
            why = f"It is built for {variant or package.gpu_api}, and flavorman cannot read its code."
        elif package.name == torch.NAME and devices_of(self.target.host, "metal"):
            why = "It uses Apple's GPU through its own backend, which flavorman does not judge."
        elif not package.binaries:
            why = "It has no native code, so the packages that it calls decide."
        elif not has_variants and _may_use_a_gpu(package):
            why = "It has no GPU code of its own, but may compile or load some as it runs."
        else:
            return Finding("cpu-build", "It is a CPU build.", Effect.NONE, UnfitRelease() if has_variants else None)
        return Finding("no-gpu-code", why, Effect.NONE)

    def _verdict_on(self, assessment: Assessment) -> Verdict:
        if assessment.has(Effect.DAMAGED) or (assessment.has(Effect.NO_GPU) and all_devices(self.target.host)):
            return "broken"
        if not assessment.code:
            return "cpu" if any(finding.code == "cpu-build" for finding in assessment.findings) else "unknown"
        if not assessment.devices:
            return "cpu"
        return "partly" if assessment.has(Effect.PARTLY) else "gpu"


def _limit_to(its_torch: Assessment, assessment: Assessment) -> None:
    """Its tensors are torch's, so it can use no GPU that torch cannot."""
    if its_torch.verdict == "unknown" or all(device in its_torch.devices for device in assessment.devices):
        return
    assessment.devices = [device for device in assessment.devices if device in its_torch.devices]
    causes = [finding for finding in its_torch.findings if finding.code != "ptx-jit"]
    which, effect = ("every", Effect.PARTLY) if assessment.devices else ("the", Effect.NO_GPU)
    problem = f"It works through {its_torch.package}, which cannot use {which} GPU."
    assessment.findings.append(Finding(causes[0].code if causes else "no-gpu", problem, effect, ThroughTorch()))


def _does_without_its_code(assessment: Assessment, own: list[Finding]) -> bool:
    """Code for one kind of GPU alone, such as sm_90a, is a fast path."""
    codes = {each.code for each in [*assessment.findings, *own] if each.effect in (Effect.NO_GPU, Effect.DAMAGED)}
    if assessment.package.project.has_optional_code:
        return bool(codes) and not any(code.startswith("files-") for code in codes)
    code = assessment.code
    return codes == {"gpu-architecture"} and code is not None and all(map(targets.is_for_one_gpu, code.targets))


def _about_its_parts(package: Package) -> list[Finding]:
    if len({part.version.partition("+")[0] for part in package.parts}) < 2:
        return []
    problem = f"Its parts are of different releases, so its GPU plugin is not used: {words.join(package.parts)}."
    return [Finding("companion-mismatch", problem, Effect.NO_GPU, UnfitRelease())]


def _may_use_a_gpu(package: Package) -> bool:
    sonames = [soname for each in package.libraries if each.library for soname in each.library.needed]
    links_to_one = any(registry.kind_of(soname) or "vulkan" in soname for soname in sonames)
    return package.project.compiles or links_to_one or package.distribution.opens_a_driver


def _merit(assessment: Assessment) -> tuple[bool, int, int]:
    return not assessment.has(Effect.NO_GPU, Effect.DAMAGED), len(assessment.devices), -len(assessment.findings)
