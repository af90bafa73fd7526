"""Checks a package's own code against a machine: its operating system, its driver and each of its GPUs."""

from dataclasses import replace

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import drivers
from flavorman._ground.base import system_libraries, words
from flavorman._ground.base.versions import newest
from flavorman._ground.fit.judge import CompatibilityChecker
from flavorman._ground.model.fit import Coverage, Incompatibility
from flavorman._ground.model.host import Device, Host, devices_of
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.platforms import tag_for
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages.families import advice, interest, torch
from flavorman._packages.families.package import Package
from flavorman._packages.judge.linking import Linking
from flavorman._packages.model.findings import Effect, Finding, UnfitRelease
from flavorman._packages.model.target import Target

_VENDORS = {"cuda": "NVIDIA's", "rocm": "AMD's", "xpu": "Intel's"}
_INTEL_DRIVER = "libze_intel_gpu.so.1"


def devices_and_findings(
    package: Package, code: GpuCode, linking: Linking, target: Target
) -> tuple[list[Device], list[Finding]]:
    """Returns the GPUs that the package's code runs on, and the findings about that code.

    A GPU that only some of the kernels support is included, with a finding that says so.
    """
    rules = registry.accelerator_of(code).rules
    checker = CompatibilityChecker(_with_linked_cpp_library(target.machine, linking))
    requirements = _requirements(package, code, linking, target.host)
    compatibility = checker.check(requirements)
    at_best = checker.check(requirements._replace(gpu_code=(_with_every_target(code),)))
    if at_best.incompatibilities:
        covers_as_many = len(at_best.covered) == len(compatibility.covered)
        incompatibilities = compatibility.incompatibilities if covers_as_many else at_best.incompatibilities
        return [], [_finding_of(incompatibility, package, code, target) for incompatibility in incompatibilities]
    findings = [] if package.distribution.is_declared else _untested_findings(code, target)
    for device in at_best.coverage:
        why = rules.why_left_out(code, device, target.host)
        if device not in at_best.covered:
            findings.append(Finding(why.code, f"It cannot use {device}. {why}", Effect.PARTLY, UnfitRelease()))
        elif device not in compatibility.covered:
            fix = f" {why}" if why.code == "driver-too-old" else ""
            findings.append(
                Finding(why.code, f"Only some of its GPU operations can run on {device}.{fix}", Effect.PARTLY)
            )
    if compiled := [
        device for device, coverage in compatibility.coverage.items() if coverage is Coverage.COMPILED_BY_DRIVER
    ]:
        findings.append(Finding("ptx-jit", f"It {rules.compile_warning(compiled)}", Effect.NONE))
    return at_best.covered, findings


def _untested_findings(code: GpuCode, target: Target) -> list[Finding]:
    """Returns a finding for each test that passed only because a fact was missing."""
    doubts, host = [], target.host
    lacks_a_cuda_version = code.accelerator == "cuda" and not code.toolkit
    if code.accelerator == "xpu" and host.os == "linux" and not target.name and not _has_intel_driver(target):
        doubts.append(
            f"It needs Intel's driver for computing ({_INTEL_DRIVER}), which was not found in the usual places."
        )
    if code.accelerator in ("cuda", "rocm", "xpu") and not code.targets:
        title = registry.accelerator_of(code).title
        doubts.append(f"It uses {title}, but has no GPU code that shows which GPUs it supports.")
    if code.accelerator == "cuda" and not (host.driver and host.driver.cuda):
        doubts.append("The driver's version is not known, so it may be too old.")
    elif lacks_a_cuda_version and host.driver and not drivers.runs_every_major(host.driver.cuda):
        doubts.append("Its files do not show which CUDA version it is built with, so the driver may be too old.")
    if code.accelerator == "metal" and code.min_driver and not host.os_version:
        doubts.append(f"It uses Apple's GPU only from macOS {code.min_driver}, and this Mac's version is not known.")
    if code.accelerator == "vulkan" and code.toolkit == "1.0":
        doubts.append("It uses Vulkan, and its files do not show which Vulkan version and features it needs.")
    return [Finding("not-tested", doubt, Effect.UNTESTED) for doubt in doubts]


def _has_intel_driver(target: Target) -> bool:
    folders = (*target.loader_path, *target.system_folders)
    return any(target.binary_at(f"{folder}/{_INTEL_DRIVER}") for folder in folders)


def _with_every_target(code: GpuCode) -> GpuCode:
    """Returns the code with the targets that only some of its kernels have."""
    portable = tuple(name for name in code.partial_code if name.startswith("compute"))
    machine_code = tuple(name for name in code.partial_code if name not in portable)
    return code._replace(machine_code=code.machine_code + machine_code, portable_code=code.portable_code + portable)


def _with_linked_cpp_library(machine: Machine, linking: Linking) -> Machine:
    """Returns the machine with the C++ library that the package would load, which may differ from the profile's."""
    link = linking.links.get(system_libraries.CPP_LIBRARY)
    found = linking.binary_at(link.path) if link else None
    if not found or not found.library:
        return machine
    return machine._replace(host=replace(machine.host, glibcxx=found.library.defines_glibcxx))


def _requirements(package: Package, code: GpuCode, linking: Linking, host: Host) -> Requirements:
    """Returns what the package's own libraries require of a machine."""
    paths = {binary.path for binary in package.binaries}
    own = [each.library for each in linking.reached if each.path in paths and each.library]
    arch = own[0].arch.replace(" ", "_").replace("-", "_")
    is_known = host.arch == "x86_64" and host.cpu_features  # A profile need not list the CPU's features.
    return Requirements(
        platform=tag_for(own[0].os, arch, newest(*(library.glibc or library.os_version for library in own))),
        glibcxx=newest(*(library.glibcxx for library in own)),
        executable_stack=any(library.executable_stack for library in own),
        cpu_features=tuple(package.project.cpu_features) if is_known else (),
        gpu_code=(code,),
    )


def _is_for_another_vendor(package: Package, code: GpuCode, target: Target) -> bool:
    """Returns whether the machine's GPUs are from another vendor, for which the package has a build too."""
    other_apis = {card.api for card in target.cards} & (_VENDORS.keys() - {code.accelerator})
    is_torch_or_companion = package.name in (torch.NAME, *torch.COMPANIONS)
    is_catalogued = is_torch_or_companion or ("cuda" in other_apis and interest.has_known_variants(package))
    has_a_build = is_catalogued or advice.has_another_build(package.project.name, target)
    return bool(other_apis) and code.accelerator in _VENDORS and has_a_build


def _finding_of(incompatibility: Incompatibility, package: Package, code: GpuCode, target: Target) -> Finding:
    if incompatibility.code == "no-gpu" and _is_for_another_vendor(package, code, target):
        problem = f"It is built for {_VENDORS[code.accelerator]} GPUs, and this machine has {words.join(target.cards)}."
        return Finding("wrong-vendor", problem, Effect.NONE, UnfitRelease())
    if incompatibility.code == "gpu-architecture" and code.accelerator == "xpu":
        doubt = f"{incompatibility} Intel's driver may be able to compile its kernels all the same."
        return Finding("not-tested", doubt, Effect.UNTESTED, UnfitRelease())
    if incompatibility.code == "no-gpu" and target.cards and code.accelerator == "vulkan":
        if target.name and not devices_of(target.host, "vulkan"):
            return Finding(
                "not-tested",
                f"It uses Vulkan, and {target} does not say whether that machine has a Vulkan driver.",
                Effect.UNTESTED,
            )
        return Finding(incompatibility.code, str(incompatibility), Effect.NO_GPU)
    effects = {"no-gpu": Effect.NONE, "driver-too-old": Effect.NO_GPU, "gpu-architecture": Effect.NO_GPU}
    return Finding(
        incompatibility.code, str(incompatibility), effects.get(incompatibility.code, Effect.DAMAGED), UnfitRelease()
    )
