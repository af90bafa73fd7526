"""Checks the per-GPU wheels in which AMD's own builds keep their kernels.

Without the wheel for a GPU, every operation on that GPU fails.
"""

import re

from flavorman._ground.base import words
from flavorman._ground.model.host import Device
from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.families.indexes import is_a_part_of_rocm
from flavorman._packages.families.package import Package
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.findings import AbsentKernels, Effect, Finding
from flavorman._packages.model.inventory import Inventory, Markers

_ROCM_LIBRARIES = "rocm-sdk-libraries"  # ROCm's own libraries, whose kernels are also in per-GPU wheels


def with_available_targets(package: Package, code: GpuCode) -> GpuCode:
    """Returns the code with every GPU architecture that the package has a per-GPU wheel for, installed or not."""
    if not _keeps_kernels_apart(package, code):
        return code
    targets = {*_targets_in_extras(package), *installed_targets(package.distribution, package.inventory)}
    return code._replace(machine_code=tuple(sorted(targets)))


def devices_and_findings(
    package: Package, code: GpuCode, devices: list[Device], markers: Markers
) -> tuple[list[Device], list[Finding]]:
    """Returns the GPUs whose wheels are installed, and a finding about the others.

    If no GPU has its wheels, all of them are returned, and the finding says that none works.
    """
    is_yet_to_come = package.distribution.is_declared or package.name in package.inventory.awaiting_dependencies
    if is_yet_to_come or not _keeps_kernels_apart(package, code) or not with_available_targets(package, code).targets:
        return devices, []
    absent = {device: _absent_wheels(package, device.target, markers) for device in devices}
    usable, idle = [each for each in devices if not absent[each]], [each for each in devices if absent[each]]
    if not idle:
        return devices, []
    names = tuple(dict.fromkeys(name for device in idle for name in absent[device]))
    problem = f"For {words.join(idle)} it needs {words.join(names)}, undamaged and in the matching version."
    cause = AbsentKernels(tuple(sorted({device.target for device in idle})), names)
    return usable or devices, [Finding("gpu-architecture", problem, Effect.PARTLY if usable else Effect.NO_GPU, cause)]


def _keeps_kernels_apart(package: Package, code: GpuCode) -> bool:
    return code.accelerator == "rocm" and not code.targets and not package.distribution.is_declared


def _absent_wheels(package: Package, target: str, markers: Markers) -> list[str]:
    """Names the wheels for one GPU architecture that are missing, damaged or of another release."""
    installed = package.inventory.by_name
    required = package.inventory.required_by(package.distribution, markers, [f"device-{target}"])
    wanted = {each.name: str(each.specifier) for each in required if is_a_part_of_rocm(each.name)}
    if _ROCM_LIBRARIES in installed:
        wanted.setdefault(f"rocm-sdk-device-{target}", "")

    def is_usable(name: str) -> bool:
        wheel = installed.get(name)
        if not wheel or wheel.has_lost_a_kernel_pack:
            return False
        return wheel.is_declared or not wanted[name] or wheel.is_among(wanted[name])

    absent = []
    if target not in installed_targets(package.distribution, package.inventory):
        absent.append(f"amd-{package.name}-device-{target}")
    return absent + [name for name in wanted if not is_usable(name)]


def _targets_in_extras(package: Package) -> list[str]:
    return [
        each.removeprefix("device-")
        for each in package.distribution.extras
        if re.fullmatch(r"device-gfx[0-9a-f]{3,4}", each)
    ]


def installed_targets(distribution: Distribution, inventory: Inventory) -> list[str]:
    """Lists the GPU architectures whose kernels are installed for a distribution.

    It goes by the names of the wheels, and of the kernel packs in them.
    """
    same_release = [
        each for each in inventory if each.version == distribution.version and not each.has_lost_a_kernel_pack
    ]
    names = [name for each in same_release for name in (each.name, *each.kernel_packs)]
    pattern = re.compile(
        rf"(?:amd-{re.escape(distribution.name)}-device-|{re.escape(distribution.name)}/.*_)(gfx[0-9a-f]{{3,4}})(?:\.kpack)?"
    )
    return [match[1] for match in map(pattern.fullmatch, names) if match]
