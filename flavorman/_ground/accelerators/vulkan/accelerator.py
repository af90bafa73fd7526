"""Implements Vulkan's rules, its keys in manifests and the reader of binaries, and puts them together.

Vulkan's shaders run on any device whose driver is new enough.
"""

from collections.abc import Mapping
from typing import Any

from flavorman._ground.accelerators.kernel_cards import MAKERS
from flavorman._ground.accelerators.plain import AnyDriverWillDo, NoLibraries, OneFlavor
from flavorman._ground.accelerators.protocol import Accelerator
from flavorman._ground.accelerators.vulkan.detector import VISIBILITY_VARIABLE, VulkanDetector
from flavorman._ground.accelerators.vulkan.probe_request import LOADERS, NAME
from flavorman._ground.base import documents
from flavorman._ground.base.documents import Table
from flavorman._ground.base.versions import older
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.fit import Coverage, Incompatibility
from flavorman._ground.model.fixes import InstallDriver, UpgradeDriver, UseSkippedDevice
from flavorman._ground.model.host import Device, Host, devices_of, problems_of
from flavorman._ground.model.requirements import GpuCode

_FIRST = "1.0"
_FOR_GGML = "1.2"


class VulkanRules(AnyDriverWillDo):
    name = NAME

    def devices(self, host: Host) -> list[Device]:
        return devices_of(host, NAME)

    def why_no_device(self, host: Host) -> str:
        no_gpu = self.incompatibilities(GpuCode(NAME), {}, host)[0]
        return str(no_gpu).replace("It needs a GPU with Vulkan.", "It could use a GPU with Vulkan.")

    def coverage(self, code: GpuCode, device: Device, host: Host) -> Coverage:
        return Coverage.TOO_NEW_FOR_DRIVER if older(device.version, code.toolkit) else Coverage.MACHINE_CODE

    def incompatibilities(
        self, code: GpuCode, coverage: Mapping[Device, Coverage], host: Host
    ) -> list[Incompatibility]:
        if coverage:
            is_covered = any(each.runs for each in coverage.values())
            return [] if is_covered else [self.why_left_out(code, next(iter(coverage)), host)]
        needs = "It needs a GPU with Vulkan."
        if problems := problems_of(host, NAME):
            return [Incompatibility("no-gpu", " ".join([needs, *(problem.message for problem in problems)]), ())]
        if lesser := min(self.devices(host), key=lambda device: device.kind == "software", default=None):
            return [
                Incompatibility("no-gpu", f"{needs} {lesser} is {lesser.kind}.", (UseSkippedDevice(lesser.kind, NAME),))
            ]
        return [Incompatibility("no-gpu", f"{needs} None was found.", (InstallDriver(),))]

    def why_left_out(self, code: GpuCode, device: Device, host: Host) -> Incompatibility:
        problem = f"It needs Vulkan {code.toolkit}, and the driver of {device} has {device.version}."
        return Incompatibility("driver-too-old", problem, (UpgradeDriver("GPU's", None, f"Vulkan {code.toolkit}"),))


class VulkanManifestKeys(OneFlavor):
    KEYS = (NAME,)

    def read_build(self, table: Table, flavor: str) -> GpuCode | None:
        version = table.get(NAME, documents.dotted)
        if not version and flavor == NAME:
            table.refuse(NAME, 'a Vulkan build must say which version it needs, as in vulkan = "1.2"')
        return GpuCode(NAME, version) if version else None

    def keys_of(self, code: GpuCode | None) -> dict[str, Any]:
        return {NAME: code.toolkit if code else None}

    def in_brief(self, code: GpuCode) -> str:
        return f"Vulkan {code.toolkit}"


class VulkanCodeReader:
    def code_size(self, library: Library) -> int:
        return 0

    def read_gpu_code(self, libraries: Mapping[str, Library]) -> GpuCode | None:
        """Returns Vulkan code if a library links to Vulkan's loader.

        A library asks for its Vulkan version only at run time, so the version is assumed: 1.2 for ggml, and else 1.0.
        """
        users = [library for library in libraries.values() if set(library.needed) & set(LOADERS.values())]
        is_ggml = any("ggml" in soname for library in users for soname in library.needed)
        return GpuCode(NAME, _FOR_GGML if is_ggml else _FIRST) if users else None


VULKAN = Accelerator(
    NAME,
    "Vulkan",
    NoLibraries(),
    VulkanRules(),
    VulkanManifestKeys(),
    VulkanCodeReader(),
    VulkanDetector(),
    VISIBILITY_VARIABLE,
    tuple(MAKERS.values()),
    tier=1,
)
