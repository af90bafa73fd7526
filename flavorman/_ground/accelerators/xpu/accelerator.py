"""Finds Intel's GPUs by their PCI ids, and decides which code runs on them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from flavorman._ground.accelerators import pci_ids
from flavorman._ground.accelerators.card_names import card_named
from flavorman._ground.accelerators.plain import AnyDriverWillDo, FindsNoLibraries, NoLibraries, OneFlavor
from flavorman._ground.accelerators.protocol import Accelerator, ProbeResult, SearchPath
from flavorman._ground.accelerators.windows_cards import windows_cards
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.documents import Table
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.fit import Coverage, Incompatibility, no_code_for
from flavorman._ground.model.host import ApiDevice, Device, Host, devices_of
from flavorman._ground.model.requirements import GpuCode

if TYPE_CHECKING:
    from flavorman._ground.stamping import Watch

NAME = "xpu"

_DISCRETE = ("dg2", "bmg", "pvc")
# The other names that Intel's compiler has for these families.
_SPELLINGS = {"ats-m150": "dg2", "acm": "dg2", "xe-lpg": "mtl", "xe2-lpg": "lnl", "xe2-hpg": "bmg"}


def family_of(target: str) -> str:
    """Returns the family for a target as the compiler names it, such as mtl-h or ats-m150."""
    first = target.partition("-")[0]
    return _SPELLINGS.get(target) or _SPELLINGS.get(first, first)


def device_of(index: int, name: str, family: str, pci: str | None = None) -> ApiDevice:
    return ApiDevice(NAME, index, name, "discrete" if family in _DISCRETE else "integrated", family, pci=pci)


class _Card(NamedTuple):
    name: str
    family: str
    pci: str | None


class XpuDetector(FindsNoLibraries):
    def watches(self, os: str) -> "list[Watch]":
        return [("devices", "/dev/dri/")] if os == "linux" else []

    def depends_on(self) -> list[str]:
        return []

    def probe(self, host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult:
        found = [
            _Card(f"Intel {each.model}".strip(), each.model, each.pci)
            for each in search.kernel_cards
            if each.maker == "Intel"
        ]
        for card in windows_cards(pci_ids.INTEL):
            _, by_its_name = card_named(card.name) or ("", "")
            found.append(_Card(card.name, pci_ids.target_of(card.vendor, card.device) or by_its_name, card.pci))
        # Level Zero lists discrete cards first.
        ordered = sorted(found, key=lambda each: each.family not in _DISCRETE)
        devices = [device_of(index, *each) for index, each in enumerate(ordered)]
        return ProbeResult(replace(host, devices=[*host.devices, *devices]), [], [])


class XpuRules(AnyDriverWillDo):
    name = NAME

    def devices(self, host: Host) -> list[Device]:
        return devices_of(host, NAME)

    def why_no_device(self, host: Host) -> str:
        return "No Intel GPU that PyTorch supports was found."

    def coverage(self, code: GpuCode, device: Device, host: Host) -> Coverage:
        fits = device.target and (not code.targets or family_of(device.target) in map(family_of, code.targets))
        return Coverage.MACHINE_CODE if fits else Coverage.NONE

    def incompatibilities(
        self, code: GpuCode, coverage: Mapping[Device, Coverage], host: Host
    ) -> list[Incompatibility]:
        if not coverage:
            return [Incompatibility("no-gpu", f"It needs an Intel GPU. {self.why_no_device(host)}", ())]
        is_covered = any(each.runs for each in coverage.values())
        return [] if is_covered else [Incompatibility("gpu-architecture", f"{no_code_for(code, list(coverage))}.")]

    def why_left_out(self, code: GpuCode, device: Device, host: Host) -> Incompatibility:
        return Incompatibility("gpu-architecture", f"{no_code_for(code, [device])}.")


class NotForEngines(OneFlavor):
    """The `ManifestKeys` and `CodeReader` of an accelerator that engines do not use.

    A manifest has no key for it, and an engine's library is not searched for its code.
    """

    KEYS = ()

    def read_build(self, table: Table, flavor: str) -> GpuCode | None:
        return None

    def keys_of(self, code: GpuCode | None) -> dict[str, Any]:
        return {}

    def in_brief(self, code: GpuCode) -> str:
        return " ".join(code.targets)

    def code_size(self, library: Library) -> int:
        return 0

    def read_gpu_code(self, libraries: Mapping[str, Library]) -> GpuCode | None:
        return None


XPU = Accelerator(
    NAME, "XPU", NoLibraries(), XpuRules(), NotForEngines(), NotForEngines(), XpuDetector(), None, ("Intel",)
)
