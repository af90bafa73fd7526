"""Holds each package of an environment against a machine, from its bytes."""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import targets, wheels
from flavorman._ground.base import recorded, system_libraries, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import major, newest, parts
from flavorman._ground.binary.library import mentions
from flavorman._ground.fit.judge import Judge
from flavorman._ground.model.fit import Coverage, Misfit
from flavorman._ground.model.host import Device, Host, devices_of
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.platforms import tag_for
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages import files, torch_family
from flavorman._packages.change import Change, Effect, Fault
from flavorman._packages.distribution import Binary
from flavorman._packages.inventory import Inventory
from flavorman._packages.linking import Linking
from flavorman._packages.needs import Needs
from flavorman._packages.package import Package
from flavorman._packages.releases import has_releases

Verdict = Literal["gpu", "partly", "cpu", "broken", "unknown"]

_NAMES_OF_DRIVERS = (b"libcuda.so", b"nvcuda.dll", b"libOpenCL.so", b"libvulkan.so", b"libamdhip64.so")


@dataclass
class Audit:
    package: Package
    verdict: Verdict = "unknown"
    devices: list[Device] = field(default_factory=list)  # that it can use
    covered: list[Device] = field(default_factory=list)  # that its code is for
    faults: list[Fault] = field(default_factory=list)
    code: GpuCode | None = None
    main: Binary | None = None
    linking: Linking | None = None
    needs: Needs | None = None
    idle_through_torch: bool = False

    def has(self, *effects: Effect) -> bool:
        return any(fault.effect in effects for fault in self.faults)


class Auditor:
    def __init__(self, machine: Machine, is_this_machine: bool, loaded: dict[str, str] | None = None) -> None:
        """`loaded` has, by soname, the libraries that the process already has."""
        self.machine, self.host, self._is_this_machine = machine, machine.host, is_this_machine
        self.devices: list[Device] = [*self.host.gpus]  # those for which other releases are known
        self._loaded = loaded or {}
        self._torches: dict[Inventory, Audit | None] = {}

    def audit(self, package: Package) -> Audit:
        if package.name == "torch" and (known := self._torches.get(package.inventory)):
            return known
        is_torchs = torch_family.works_through_torch(package)
        torch = self.torch_in(package.inventory) if is_torchs else None
        mains, faults = _mains(package, torch)
        audits = [self._through(main, package, torch) for main in mains]
        audit = max(audits, key=_merit, default=None) or Audit(package)
        if not audit.code and not faults:
            self._without_gpu_code(audit)

        own = files.own_faults(package) + faults + _part_mismatches(package)
        if is_torchs and not (torch and torch.verdict == "broken" and torch.has(Effect.DAMAGED)):
            own += filter(None, [torch_family.mismatch(package, torch.package if torch else None)])
        if _does_without_its_code(audit, own):
            why = "Its own GPU code does not fit here, but is only a fast path that it may do without."
            return Audit(package, faults=[Fault("no-gpu-code", why, Effect.NONE)])
        # The rest may only follow from that.
        if any(fault.effect is Effect.DAMAGED and fault.code != "files-contested" for fault in own):
            audit.faults = [fault for fault in audit.faults if fault.wants_another_release and audit.code]
        audit.faults = own + audit.faults
        if torch and audit.code:
            self._limit_to(torch, audit)
        self._conclude(audit)
        if package.name == "torch":
            self._torches[package.inventory] = audit
        return audit

    def audit_wheel(self, package: Package) -> Audit:
        """What it lacks is no fault if installing it would bring that."""
        audit = self.audit(package)
        comes_along = [fault for fault in audit.faults if package.distribution.pin in fault.cure.install]
        if comes_along:
            audit.faults = [fault for fault in audit.faults if fault not in comes_along]
            audit.verdict, audit.devices = "cpu", audit.covered
            self._conclude(audit)
        return audit

    def torch_in(self, inventory: Inventory) -> Audit | None:
        torch = inventory.by_name.get("torch")
        return self.audit(Package(torch, inventory)) if torch else None

    def _through(self, main: Binary, package: Package, torch: Audit | None) -> Audit:
        code = package.code_of(main)
        if not code:
            return Audit(package)
        linking = Linking(package, main, torch.linking.found if torch and torch.linking else self._loaded)
        needs = Needs(package, main, linking, self.host, self._is_this_machine)
        audit = Audit(package, code=code, main=main, linking=linking, needs=needs)
        self._judge(audit, code, linking)
        can_run = audit.devices and not audit.has(Effect.NO_GPU, Effect.DAMAGED)
        audit.faults += [
            fault
            for fault in needs.faults()
            if can_run or fault.code.startswith("files-") or (fault.effect is Effect.DAMAGED and not self.devices)
        ]
        return audit

    def _judge(self, audit: Audit, code: GpuCode, linking: Linking) -> None:
        accelerator = registry.accelerator_of(code)
        machine, requirements = self._machine_for(linking), _requirements(audit, code, linking, self.host)
        verdict = Judge(machine).verdict(requirements)
        # With every target that any of its kernels has.
        is_portable = {name: name.startswith("compute") for name in code.partial_code}
        widest = code._replace(
            machine_code=code.machine_code + tuple(name for name in is_portable if not is_portable[name]),
            portable_code=code.portable_code + tuple(name for name in is_portable if is_portable[name]),
        )
        at_best = Judge(machine).verdict(requirements._replace(gpu_code=(widest,)))
        if at_best.misfits:
            misfits = verdict.misfits if len(at_best.covered) == len(verdict.covered) else at_best.misfits
            audit.faults += map(_fault_of, misfits)
            return
        audit.devices = audit.covered = at_best.covered
        for device in at_best.coverage:
            why = accelerator.rules.why_left_out(code, device, self.host)
            if device not in at_best.covered:
                audit.faults.append(Fault(why.code, f"It cannot use {device}. {why}", Effect.PARTLY, Change(), True))
            elif device not in verdict.covered:
                problem = f"Only some of its kernels can run on {device}."
                problem += f" {why}" if why.code == "driver-too-old" else ""
                audit.faults.append(Fault(why.code, problem, Effect.PARTLY))
        if compiled := [device for device, has in verdict.coverage.items() if has is Coverage.COMPILED_BY_DRIVER]:
            audit.faults.append(Fault("ptx-jit", f"It {accelerator.rules.compile_warning(compiled)}", Effect.NONE))

    def _machine_for(self, linking: Linking) -> Machine:
        """The package's Python may find another C++ library than flavorman's does."""
        link = linking.links.get(system_libraries.CPP_LIBRARY)
        library = linking.libraries.get(link.path or "") if link else None
        is_its_own = link and link.path and (self._is_this_machine or not link.path.startswith(("/usr/lib", "/lib")))
        glibcxx = library.defines_glibcxx if library and is_its_own else self.host.glibcxx
        return self.machine._replace(host=replace(self.host, glibcxx=glibcxx))

    def _without_gpu_code(self, audit: Audit) -> None:
        package = audit.package
        local = torch_family.variant_of(package.distribution).local if package.name.startswith("torch") else ""
        is_for_other_gpus = local not in ("", "cpu") and not re.fullmatch("cu[0-9]+", local)
        links = any(
            registry.kind_of(soname) or "vulkan" in soname
            for each in package.libraries.values()
            for soname in each.needed
        )
        has_variants = has_releases(package.project.name) or package.name in torch_family.COMPANIONS
        if wheels.is_nvidias(package.name):
            why = "It is one of NVIDIA's own, and no installed package with GPU code uses it."
        elif is_for_other_gpus and local.startswith(("rocm", "xpu")):
            why = f"It is built for {local}, and flavorman cannot read its code."
        elif package.name == "torch" and devices_of(self.host, "metal"):
            why = "It uses Apple's GPU through its own backend, which flavorman does not judge."
        elif not package.binaries:
            why = "It has no native code, so the packages that it calls decide."
        elif not has_variants and (package.project.compiles or links or _opens_a_driver(package)):
            why = "It has no GPU code of its own, but may compile or load some as it runs."
        else:
            audit.faults.append(Fault("cpu-build", "It is a CPU build.", Effect.NONE, Change(), has_variants))
            return
        audit.faults.append(Fault("no-gpu-code", why, Effect.NONE))

    def _limit_to(self, torch: Audit, audit: Audit) -> None:
        """Its tensors are torch's, so it can use no GPU that torch cannot."""
        if torch.verdict == "unknown" or all(device in torch.devices for device in audit.devices):
            return
        audit.devices = [device for device in audit.devices if device in torch.devices]
        audit.idle_through_torch = True
        cause = next(fault for fault in torch.faults if fault.code != "ptx-jit")
        problem = f"It works through {torch.package}, which cannot use {'every' if audit.devices else 'the'} GPU."
        audit.faults.append(Fault(cause.code, problem, Effect.PARTLY if audit.devices else Effect.NO_GPU))

    def _conclude(self, audit: Audit) -> None:
        if audit.has(Effect.DAMAGED) or (audit.has(Effect.NO_GPU) and (self.devices or self.host.devices)):
            audit.verdict, audit.devices = "broken", []
        elif any(fault.code == "cpu-build" for fault in audit.faults) and not audit.code:
            audit.verdict = "cpu"
        elif audit.code:
            audit.verdict = "cpu" if not audit.devices else "partly" if audit.has(Effect.PARTLY) else "gpu"


def _mains(package: Package, torch: Audit | None) -> tuple[list[Binary], list[Fault]]:
    """Returns the libraries among which the package may choose, and why there is none if there should be."""
    variable = package.project.chosen_by
    named = {
        each: re.search(r"cuda([0-9]{2})([0-9])\.", os.path.basename(each.inner)) for each in package.with_gpu_code
    }
    offered = {(int(match[1]), int(match[2])): each for each, match in named.items() if match}
    if not variable or not offered or not torch:
        return package.mains, []
    cuda = torch_family.variant_of(torch.package.distribution).cuda or (torch.code and torch.code.toolkit)
    if not cuda:
        return [], [Fault("cpu-build", f"It follows {torch.package}, which has no CUDA.", Effect.NONE)]
    if value := recorded.variable(variable):
        chosen = [each for version, each in offered.items() if "".join(map(str, version)) == value]
        if chosen and major(cuda) == next(version[0] for version in offered if offered[version] == chosen[0]):
            return chosen, []
        lacks = f"which is not torch's CUDA {cuda}" if chosen else "for which it has no library"
        return [], [
            Fault("missing-library", f"{variable} is '{value}', {lacks}.", Effect.NO_GPU, Change(unset=(variable,)))
        ]
    same_major = sorted(version for version in offered if version[0] == major(cuda))
    if not same_major:
        problem = f"It has no library for CUDA {major(cuda)}, which {torch.package} is built with."
        cure = Change(install=(f"{package.name}>{package.version}", torch.package.distribution.pin))
        is_too_old = major(cuda) > max(offered)[0]
        return [], [Fault("companion-mismatch", problem, Effect.NO_GPU, cure if is_too_old else Change())]
    no_newer = [version for version in same_major if version <= parts(cuda)[:2]]
    return [offered[no_newer[-1] if no_newer else same_major[0]]], []


def _does_without_its_code(audit: Audit, own: list[Fault]) -> bool:
    """Code for one kind of GPU alone, such as sm_90a, is a fast path."""
    codes = {fault.code for fault in [*audit.faults, *own] if fault.effect in (Effect.NO_GPU, Effect.DAMAGED)}
    if audit.package.project.has_optional_code:
        return bool(codes) and not any(code.startswith("files-") for code in codes)
    return codes == {"gpu-architecture"} and bool(audit.code and all(map(targets.is_for_one_gpu, audit.code.targets)))


def _part_mismatches(package: Package) -> list[Fault]:
    if len({part.version.partition("+")[0] for part in package.parts}) < 2:
        return []
    problem = f"Its parts are of different releases, so its GPU plugin is not used: {words.join(package.parts)}."
    return [Fault("companion-mismatch", problem, Effect.NO_GPU, wants_another_release=True)]


def _requirements(audit: Audit, code: GpuCode, linking: Linking, host: Host) -> Requirements:
    paths = {binary.path for binary in audit.package.binaries}
    own = [library for path, library in linking.libraries.items() if path in paths]
    arch = own[0].arch.replace(" ", "_").replace("-", "_")
    return Requirements(
        platform=tag_for(own[0].os, arch, newest(*(library.glibc or library.os_version for library in own))),
        glibcxx=newest(*(library.glibcxx for library in own)),
        executable_stack=any(library.executable_stack for library in own),
        cpu_features=tuple(audit.package.project.cpu_features) if host.arch == "x86_64" and host.cpu_features else (),
        gpu_code=(code,),
    )


def _fault_of(misfit: Misfit) -> Fault:
    if misfit.code == "no-gpu":
        return Fault("no-gpu", str(misfit), Effect.NONE, wants_another_release=True)
    is_of_the_gpu = misfit.code in ("driver-too-old", "gpu-architecture")
    return Fault(misfit.code, str(misfit), Effect.NO_GPU if is_of_the_gpu else Effect.DAMAGED, Change(), True)


def _merit(audit: Audit) -> tuple[bool, int, int]:
    return not audit.has(Effect.NO_GPU, Effect.DAMAGED), len(audit.devices), -len(audit.faults)


def _opens_a_driver(package: Package) -> bool:
    try:
        return any(mentions(binary.path, library, _NAMES_OF_DRIVERS) for binary, library in package.libraries.items())
    except FlavormanError:
        return False
