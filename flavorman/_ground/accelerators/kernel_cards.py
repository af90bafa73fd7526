"""Lists the graphics cards that Linux itself shows, whether or not a compute driver is installed.

Nothing here is recorded for a receipt, since cards do not come and go. A portable receipt covers them through
`system.kind_of_machine`.
"""

import glob
import os
from collections.abc import Iterator

from flavorman._ground.accelerators import pci_ids
from flavorman._ground.accelerators.cuda.drivers import HIDES_ALL_GPUS
from flavorman._ground.accelerators.rocm import probe_child as topology
from flavorman._ground.accelerators.rocm import targets
from flavorman._ground.accelerators.rocm.detector import TOPOLOGIES
from flavorman._ground.base import export_note, recorded
from flavorman._ground.model.host import KernelCard

MAKERS = {0x10DE: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel"}  # by PCI vendor
# The variables with which a scheduler hides a maker's cards.
HIDDEN_BY = {"NVIDIA": ("CUDA_VISIBLE_DEVICES",), "AMD": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")}

_DEVICES = ("/sys/bus/pci/devices/*", "/sys/class/drm/renderD*/device")
_DISPLAY_CLASS = "0x03"
_INTELS_INTEGRATED = ":00:02.0"
_MOST_SHARED_MEMORY = 4 << 30  # the most that firmware commonly reserves for an integrated Radeon


def kernel_cards() -> list[KernelCard]:
    """Lists the cards, except those that a scheduler has hidden and those that are reserved for a virtual machine."""
    # The topology's record is fuller, so it wins.
    by_address = {card.pci: card for card in [*_on_the_bus(), *_in_amds_topology()]}
    return [card for card in by_address.values() if not _is_hidden(card.maker)]


def _on_the_bus() -> Iterator[KernelCard]:
    for folder in sorted({os.path.realpath(path) for pattern in _DEVICES for path in glob.glob(pattern)}):
        is_a_card = topology.text_of(f"{folder}/class").startswith(_DISPLAY_CLASS)
        maker = MAKERS.get(_number_in(f"{folder}/vendor")) if is_a_card else None
        if maker and not os.path.realpath(f"{folder}/driver").endswith("vfio-pci"):
            family = pci_ids.target_of(pci_ids.INTEL, _number_in(f"{folder}/device")) if maker == "Intel" else ""
            yield KernelCard(maker, os.path.basename(folder), _is_integrated(maker, folder), family)


def _is_integrated(maker: str, folder: str) -> bool:
    if maker == "Intel":
        return folder.endswith(_INTELS_INTEGRATED)
    has_own_memory = os.path.exists(f"{folder}/mem_info_vram_vendor")
    return not has_own_memory and 0 < _number_in(f"{folder}/mem_info_vram_total") <= _MOST_SHARED_MEMORY


def _in_amds_topology() -> Iterator[KernelCard]:
    for path in sorted(path for folder in TOPOLOGIES for path in glob.glob(f"{folder}/nodes/*/properties")):
        properties = topology.properties_in(path)
        if properties.get("simd_count") and (target := targets.of_version(properties.get("gfx_target_version", 0))):
            yield KernelCard("AMD", topology.pci_address(properties), target in targets.WEAK, target)


def _is_hidden(maker: str) -> bool:
    variables = [name for name in HIDDEN_BY.get(maker, ()) if not export_note.was_set_by_flavorman(name)]
    return any(recorded.selector(name) in HIDES_ALL_GPUS for name in variables)


def _number_in(path: str) -> int:
    try:
        return int(topology.text_of(path), 0)
    except ValueError:
        return 0
