"""Implements the accelerator protocols for Metal.

Shaders are compiled on the user's machine, so a build runs on every Apple GPU.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flavorman._ground.accelerators.plain import AnyDriverWillDo, FindsNoLibraries, NoLibraries, OneFlavor
from flavorman._ground.accelerators.protocol import Accelerator, ProbeResult, SearchPath
from flavorman._ground.base import documents
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.documents import Table
from flavorman._ground.base.sysctl import sysctl
from flavorman._ground.base.versions import older
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.fit import Coverage, Incompatibility
from flavorman._ground.model.fixes import RunWithGpu, UseSkippedDevice
from flavorman._ground.model.host import ApiDevice, Device, Host, Problem, devices_of, problems_of
from flavorman._ground.model.requirements import GpuCode

if TYPE_CHECKING:
    from flavorman._ground.stamping import Watch

NAME = "metal"


class MetalDetector(FindsNoLibraries):
    def watches(self, os: str) -> "list[Watch]":
        return []  # the GPU is part of the processor, and a receipt is for one Python on one Mac

    def depends_on(self) -> list[str]:
        return []

    def probe(self, host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult:
        return ProbeResult(described(host, sysctl) if host.os == "macos" else host, [], [])


def described(host: Host, ask: Callable[[str], str]) -> Host:
    """Returns the host with its Apple GPU or its Rosetta problem added. `ask` returns a sysctl value by name."""
    if ask("sysctl.proc_translated") == "1":
        message = "This Python runs under Rosetta, and Intel builds do not use Apple's GPU. Use a Python for arm64."
        return replace(host, problems=[*host.problems, Problem("rosetta", message, NAME)])
    if host.arch != "aarch64":
        return host
    if ask("kern.hv_vmm_present") == "1":  # a virtual Mac's GPU is reported to hang, and to give wrong results
        device = ApiDevice(NAME, 0, "Apple Paravirtual device", "software")
    else:
        memory = ask("hw.memsize")
        name = ask("machdep.cpu.brand_string") or "Apple GPU"
        device = ApiDevice(NAME, 0, name, "integrated", memory=int(memory) if memory.isdecimal() else None)
    return replace(host, devices=[*host.devices, device])


class MetalRules(AnyDriverWillDo):
    name = NAME

    def devices(self, host: Host) -> list[Device]:
        return devices_of(host, NAME)

    def why_no_device(self, host: Host) -> str:
        no_gpu = self.incompatibilities(GpuCode(NAME), {}, host)[0]
        return str(no_gpu).replace("It needs Apple's GPU.", "Apple's GPU would do.")

    def coverage(self, code: GpuCode, device: Device, host: Host) -> Coverage:
        """Returns whether the code runs. Metal comes with macOS, so the code's `min_driver` is a version of macOS."""
        return Coverage.TOO_NEW_FOR_DRIVER if older(host.os_version, code.min_driver) else Coverage.MACHINE_CODE

    def incompatibilities(
        self, code: GpuCode, coverage: Mapping[Device, Coverage], host: Host
    ) -> list[Incompatibility]:
        needs = "It needs Apple's GPU."
        if coverage:
            is_covered = any(each.runs for each in coverage.values())
            return [] if is_covered else [self.why_left_out(code, next(iter(coverage)), host)]
        if problems := problems_of(host, NAME):
            return [Incompatibility("no-gpu", " ".join([needs, *(problem.message for problem in problems)]), ())]
        if self.devices(host):
            return [
                Incompatibility(
                    "no-gpu", f"{needs} A virtual Mac's GPU is unreliable.", (UseSkippedDevice("software", NAME),)
                )
            ]
        return [Incompatibility("no-gpu", f"{needs} This machine has no Apple silicon.", (RunWithGpu(),))]

    def why_left_out(self, code: GpuCode, device: Device, host: Host) -> Incompatibility:
        problem = f"It uses Apple's GPU only from macOS {code.min_driver}, and this is macOS {host.os_version}."
        return Incompatibility("driver-too-old", problem, ())


class MetalManifestKeys(OneFlavor):
    KEYS = (NAME,)

    def read_build(self, table: Table, flavor: str) -> GpuCode | None:
        return GpuCode(NAME) if table.get(NAME, documents.boolean) else None

    def keys_of(self, code: GpuCode | None) -> dict[str, Any]:
        return {NAME: code is not None}

    def in_brief(self, code: GpuCode) -> str:
        return "Metal"


class MetalCodeReader:
    def code_size(self, library: Library) -> int:
        return 0

    def read_gpu_code(self, libraries: Mapping[str, Library]) -> GpuCode | None:
        return GpuCode(NAME) if any("Metal" in library.frameworks for library in libraries.values()) else None


METAL = Accelerator(
    NAME, "Metal", NoLibraries(), MetalRules(), MetalManifestKeys(), MetalCodeReader(), MetalDetector(), None
)
