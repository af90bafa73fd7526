"""Implements ROCm's rules, its keys in manifests and the reader of its code, and puts them together."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from flavorman._ground.accelerators.plain import AnyDriverWillDo
from flavorman._ground.accelerators.protocol import Accelerator
from flavorman._ground.accelerators.rocm import bundles, detector, targets
from flavorman._ground.accelerators.rocm.detector import NAME, OVERRIDE
from flavorman._ground.accelerators.rocm.libraries import HIP, LIBRARIES
from flavorman._ground.base import documents
from flavorman._ground.base.documents import Table
from flavorman._ground.base.versions import major, newest
from flavorman._ground.binary.library import reading
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.fit import Coverage, Incompatibility, no_code_for
from flavorman._ground.model.fixes import Fix, InstallDriver, InstallToolkit, SetVariable, UseSkippedDevice
from flavorman._ground.model.host import Device, Host, HostLibrary, devices_of, problems_of
from flavorman._ground.model.requirements import GpuCode, Need


class RocmRules(AnyDriverWillDo):
    name = NAME

    def devices(self, host: Host) -> list[Device]:
        return devices_of(host, NAME)

    def why_no_device(self, host: Host) -> str:
        return str(self._no_gpu(host)).replace("It needs an AMD GPU.", "It could use an AMD GPU.")

    def code_of(self, copy: HostLibrary) -> GpuCode:
        return GpuCode(NAME, machine_code=tuple(copy.gfx))

    def coverage(self, code: GpuCode, device: Device, host: Host) -> Coverage:
        device_target = targets.parse(":".join([device.target, *device.features])) if device.target else None
        fits = not code.targets or (
            device_target and any(targets.fits(targets.parse(name), device_target) for name in code.targets)
        )
        return Coverage.MACHINE_CODE if fits else Coverage.NONE

    def incompatibilities(
        self, code: GpuCode, coverage: Mapping[Device, Coverage], host: Host
    ) -> list[Incompatibility]:
        if not coverage:
            return [self._no_gpu(host)]
        return [] if any(each.runs for each in coverage.values()) else [self._no_code(code, list(coverage), host)]

    def why_left_out(self, code: GpuCode, device: Device, host: Host) -> Incompatibility:
        return self._no_code(code, [device], host)

    def can_share_a_process(self, toolkit: str, other: str) -> bool:
        return major(toolkit) == major(other)

    def toolkit_fix(self, code: GpuCode | None, needs: Sequence[Need], host: Host) -> Fix:
        return InstallToolkit(
            "ROCM_PATH",
            also_in=f"they are part of ROCm {code.toolkit}" if code and code.toolkit else "they are part of ROCm",
        )

    def _no_gpu(self, host: Host) -> Incompatibility:
        needs = "It needs an AMD GPU."
        if problems := problems_of(host, NAME):
            return Incompatibility("no-gpu", " ".join([needs, *(problem.message for problem in problems)]), ())
        if integrated := self.devices(host):
            return Incompatibility(
                "no-gpu", f"{needs} {integrated[0]} is integrated.", (UseSkippedDevice("integrated", NAME),)
            )
        return Incompatibility("no-gpu", f"{needs} None was found that ROCm can use.", (InstallDriver(),))

    def _no_code(self, code: GpuCode, devices: list[Device], host: Host) -> Incompatibility:
        """Returns the incompatibility for GPUs that the code has no target for.

        The fix of HSA_OVERRIDE_GFX_VERSION is offered only where it would work. That variable affects every GPU, so all
        of them must be able to pose as the other target.
        """
        can_pose = all(device.target in targets.INTERCHANGEABLE for device in self.devices(host))
        rocblas_targets = next((copy.gfx for copy in host.libraries if copy.gfx), None)
        posable = [
            name
            for name in targets.INTERCHANGEABLE
            if name in code.targets and (rocblas_targets is None or name in rocblas_targets)
        ]
        fixes = None
        if can_pose and posable:
            fixes = (SetVariable(OVERRIDE, targets.as_override(posable[0]), f"the GPU poses as {posable[0]}"),)
        return Incompatibility("gpu-architecture", f"{no_code_for(code, devices)}.", fixes)


class RocmManifestKeys:
    KEYS = (NAME, "gfx")

    def read_build(self, table: Table, flavor: str) -> GpuCode | None:
        code = self.read_runtime(table)
        if not code and re.match("rocm", flavor):
            table.refuse(NAME, 'a ROCm build must say which release it was built with, as in rocm = "6.3"')
        return code

    def read_runtime(self, table: Table) -> GpuCode | None:
        code = GpuCode(NAME, table.get(NAME, documents.dotted), tuple(map(str, table.each("gfx", targets.parse_value))))
        return None if code == GpuCode(NAME) else code

    def keys_of(self, code: GpuCode | None) -> dict[str, Any]:
        return {NAME: code.toolkit if code else None, "gfx": list(code.targets if code else ())}

    def in_brief(self, code: GpuCode) -> str:
        return f"gfx {' '.join(name.removeprefix('gfx') for name in code.targets)}" if code.targets else "ROCm"

    def flavor_name(self, code: GpuCode) -> str:
        return NAME + "".join((code.toolkit or "").split(".")[:2])

    def flavor_family(self, code: GpuCode) -> str:
        return f"{NAME}{major(code.toolkit)}" if code.toolkit else NAME


class RocmCodeReader:
    def code_size(self, library: Library) -> int:
        return sum(size for name, (_, size) in library.sections.items() if name in bundles.SECTIONS)

    def read_gpu_code(self, libraries: Mapping[str, Library]) -> GpuCode | None:
        """Returns the ROCm code of these libraries together; None if they neither have any nor link to ROCm.

        The library with the most code decides. Its targets are those that more than half of its bundles have.
        """
        needed = [soname for library in libraries.values() for soname in library.needed if LIBRARIES.kind_of(soname)]
        main = max(libraries, key=lambda path: self.code_size(libraries[path]), default=None)
        if main is None or not (needed or self.code_size(libraries[main])):
            return None
        found: list[frozenset[str]] = []
        if bundles.EXTERNAL_CODE_SECTION not in libraries[main].sections:
            with reading(main) as reader:
                found = list(filter(None, bundles.read(reader, libraries[main])))
        portable = [each for each in found if len(each) > 1] or found
        counts = Counter(name for each in portable for name in each)
        everything = set().union(*found)
        complete = {name for name, count in counts.items() if 2 * count > len(portable)} or everything
        # HIP's soname has the release's major.
        releases = (re.search(r"[._]([0-9])(\.dll)?$", soname) for soname in needed if LIBRARIES.stem(soname) == HIP)
        toolkit = newest(*(match[1] for match in releases if match))
        return GpuCode(NAME, toolkit, targets.in_order(complete), partial_code=targets.in_order(everything - complete))


ROCM = Accelerator(
    NAME,
    "ROCm",
    LIBRARIES,
    RocmRules(),
    RocmManifestKeys(),
    RocmCodeReader(),
    detector,
    "HIP_VISIBLE_DEVICES",
    makers=("AMD",),
)
