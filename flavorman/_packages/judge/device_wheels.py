"""AMD's own builds keep their kernels in a wheel for each GPU. Without that wheel, every operation on the GPU fails."""

import re

from flavorman._ground.base import words
from flavorman._ground.model.host import Device
from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.families.package import Package
from flavorman._packages.model.findings import AbsentKernels, Effect, Finding

_OF_ROCMS_LIBRARIES = "rocm-sdk-libraries"  # whose kernels are kept apart in the same way


def with_targets_on_offer(package: Package, code: GpuCode) -> GpuCode:
    """Adds the GPUs for which it has such a wheel, whether or not that is installed."""
    if not _keeps_kernels_apart(package, code):
        return code
    return code._replace(machine_code=tuple(sorted({*_on_offer(package), *_installed(package)})))


def devices_and_findings(package: Package, code: GpuCode, devices: list[Device]) -> tuple[list[Device], list[Finding]]:
    """Leaves out the GPUs whose wheels are missing."""
    is_yet_to_come = package.distribution.is_declared or package.name in package.inventory.awaiting_dependencies
    if is_yet_to_come or not _keeps_kernels_apart(package, code) or not with_targets_on_offer(package, code).targets:
        return devices, []
    absent = {device: _absent_wheels(package, device.target) for device in devices}
    usable, idle = [each for each in devices if not absent[each]], [each for each in devices if absent[each]]
    if not idle:
        return devices, []
    names = words.join(dict.fromkeys(name for device in idle for name in absent[device]))
    problem = f"The kernels for {words.join(idle)} come in {names}, which is missing or of another release."
    cause = AbsentKernels(tuple(sorted({device.target for device in idle})))
    return usable or devices, [Finding("gpu-architecture", problem, Effect.PARTLY if usable else Effect.NO_GPU, cause)]


def _keeps_kernels_apart(package: Package, code: GpuCode) -> bool:
    return code.accelerator == "rocm" and not code.targets and not package.distribution.is_declared


def _absent_wheels(package: Package, target: str) -> list[str]:
    installed, of_rocm = package.inventory.by_name, f"rocm-sdk-device-{target}"
    absent = [] if target in _installed(package) else [f"amd-{package.name}-device-{target}"]
    return absent + ([of_rocm] if _OF_ROCMS_LIBRARIES in installed and of_rocm not in installed else [])


def _on_offer(package: Package) -> list[str]:
    return [
        each.removeprefix("device-")
        for each in package.distribution.extras
        if re.fullmatch(r"device-gfx[0-9a-f]{3,4}", each)
    ]


def _installed(package: Package) -> list[str]:
    packs = (pack for each in package.inventory if each.version == package.version for pack in each.kernel_packs)
    named = (re.fullmatch(rf"{re.escape(package.name)}/\.kpack/.*_(gfx[0-9a-f]{{3,4}})\.kpack", pack) for pack in packs)
    return [match[1] for match in named if match]
