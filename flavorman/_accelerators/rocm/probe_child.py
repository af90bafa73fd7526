"""Reads the kernel's topology, and opens the device nodes as ROCm would. In a child, since that wakes the GPUs."""

import errno
import os
from collections.abc import Callable
from typing import NamedTuple

KFD = "/dev/kfd"


class Node(NamedTuple):
    number: int
    properties: dict[str, int]
    memory: int
    name: str
    error: int  # from opening its render node; 0 if that worked

    @property
    def render_node(self) -> str:
        return f"/dev/dri/renderD{self.properties.get('drm_render_minor', 0)}"


class Report(NamedTuple):
    error: int  # from opening /dev/kfd
    gpus: list[Node]


def main(nodes: str, send: Callable[[Report], None]) -> None:
    gpus = []
    for number in sorted(int(name) for name in os.listdir(nodes) if name.isdecimal()):
        properties = _properties(f"{nodes}/{number}/properties")
        if properties.get("simd_count"):
            memory = _properties(f"{nodes}/{number}/mem_banks/0/properties").get("size_in_bytes", 0)
            name = _text(f"/sys/class/drm/renderD{properties.get('drm_render_minor')}/device/product_name").strip()
            node = Node(number, properties, memory, name, 0)
            gpus.append(node._replace(error=_error_of_opening(node.render_node)))
    send(Report(_error_of_opening(KFD) if gpus else 0, gpus))


def _properties(path: str) -> dict[str, int]:
    pairs = (line.split() for line in _text(path).splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdecimal()}


def _text(path: str) -> str:
    """The kernel refuses the files of a GPU that this job's cgroup lacks."""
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
