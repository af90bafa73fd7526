"""AMD's own builds keep their kernels in a wheel for each GPU. Without that wheel, every operation on the GPU fails."""

import re

from flavorman._ground.base import words
from flavorman._ground.model.host import Device
from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.families.indexes import is_a_part_of_rocm
from flavorman._packages.families.package import Package
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.findings import AbsentKernels, Effect, Finding
from flavorman._packages.model.inventory import Inventory, Markers

_OF_ROCMS_LIBRARIES = "rocm-sdk-libraries"  # whose kernels are kept apart in the same way


def with_targets_on_offer(package: Package, code: GpuCode) -> GpuCode:
    """Adds the GPUs for which it has such a wheel, whether or not that is installed."""
    if not _keeps_kernels_apart(package, code):
        return code
    return code._replace(
        machine_code=tuple(sorted({*_on_offer(package), *installed_targets(package.distribution, package.inventory)}))
    )


def devices_and_findings(
    package: Package, code: GpuCode, devices: list[Device], markers: Markers
) -> tuple[list[Device], list[Finding]]:
    """Leaves out the GPUs whose wheels are missing."""
    is_yet_to_come = package.distribution.is_declared or package.name in package.inventory.awaiting_dependencies
    if is_yet_to_come or not _keeps_kernels_apart(package, code) or not with_targets_on_offer(package, code).targets:
        return devices, []
    absent = {device: _absent_wheels(package, device.target, markers) for device in devices}
    usable, idle = [each for each in devices if not absent[each]], [each for each in devices if absent[each]]
    if not idle:
        return devices, []
    names = tuple(dict.fromkeys(name for device in idle for name in absent[device]))
    problem = f"For {words.join(idle)} it needs {words.join(names)}, whole and in the matching release."
    cause = AbsentKernels(tuple(sorted({device.target for device in idle})), names)
    return usable or devices, [Finding("gpu-architecture", problem, Effect.PARTLY if usable else Effect.NO_GPU, cause)]


def _keeps_kernels_apart(package: Package, code: GpuCode) -> bool:
    return code.accelerator == "rocm" and not code.targets and not package.distribution.is_declared


def _absent_wheels(package: Package, target: str, markers: Markers) -> list[str]:
    installed = package.inventory.by_name
    required = package.inventory.required_by(package.distribution, markers, [f"device-{target}"])
    wanted = {each.name: str(each.specifier) for each in required if is_a_part_of_rocm(each.name)}
    if _OF_ROCMS_LIBRARIES in installed:
        wanted.setdefault(f"rocm-sdk-device-{target}", "")

    def will_do(name: str) -> bool:
        wheel = installed.get(name)
        return bool(
            wheel
            and not wheel.has_lost_a_kernel_pack
            and (wheel.is_declared or not wanted[name] or wheel.is_among(wanted[name]))
        )

    own = (
        []
        if target in installed_targets(package.distribution, package.inventory)
        else [f"amd-{package.name}-device-{target}"]
    )
    return [*own, *(name for name in wanted if not will_do(name))]


def _on_offer(package: Package) -> list[str]:
    return [
        each.removeprefix("device-")
        for each in package.distribution.extras
        if re.fullmatch(r"device-gfx[0-9a-f]{3,4}", each)
    ]


def installed_targets(user: Distribution, inventory: Inventory) -> list[str]:
    """Goes by the names of the wheels, and by those of the files in them."""
    alike = [each for each in inventory if each.version == user.version and not each.has_lost_a_kernel_pack]
    names = [name for each in alike for name in (each.name, *each.kernel_packs)]
    pattern = re.compile(
        rf"(?:amd-{re.escape(user.name)}-device-|{re.escape(user.name)}/.*_)(gfx[0-9a-f]{{3,4}})(?:\.kpack)?"
    )
    return [match[1] for match in map(pattern.fullmatch, names) if match]
