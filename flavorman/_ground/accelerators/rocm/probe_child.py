"""Reads the kernel's topology of AMD's GPUs, and opens their device nodes as ROCm would.

This runs in a child process, since opening the nodes wakes the GPUs.
"""

import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from flavorman._ground.stamping import Facts

KFD = "/dev/kfd"


def main(task: tuple[str], send: "Callable[[Facts], None]") -> None:
    """Sends the facts of each GPU, which `KfdNode` in detector.py lists."""
    (nodes,) = task
    send({})
    gpus, cards = [], []
    for number in sorted(int(name) for name in os.listdir(nodes) if name.isdecimal()):
        properties = properties_in(f"{nodes}/{number}/properties")
        if properties.get("simd_count"):
            gpus.append(_describe(f"{nodes}/{number}", properties) | {"number": number})
            cards.append((pci_address(properties), f"{properties.get('unique_id', 0):016x}"))
    send({"error": _error_of_opening(KFD) if gpus else 0, "gpus": gpus, "cards": cards, "is_complete": True})


def _describe(node: str, properties: dict[str, int]) -> "Facts":
    render_node = f"renderD{properties.get('drm_render_minor', 0)}"
    return {
        "target_version": properties.get("gfx_target_version", 0),
        "capability": properties.get("capability", 0),
        "memory": properties_in(f"{node}/mem_banks/0/properties").get("size_in_bytes", 0),
        "name": text_of(f"/sys/class/drm/{render_node}/device/product_name").strip(),
        "render_node": f"/dev/dri/{render_node}",
        "error": _error_of_opening(f"/dev/dri/{render_node}"),
    }


def pci_address(properties: dict[str, int]) -> str:
    location = properties.get("location_id", 0)
    return f"{properties.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"


def properties_in(path: str) -> dict[str, int]:
    pairs = (line.split() for line in text_of(path).splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdecimal()}


def text_of(path: str) -> str:
    """Returns a file's text, or an empty string if it cannot be read.

    The kernel refuses to show the files of a GPU that this job's cgroup lacks.
    """
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(1 << 16)
    except OSError:
        return ""


def _error_of_opening(path: str) -> int:
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        return error.errno or errno.EIO
    return 0
