"""Tells which folders' stamps cannot be trusted from one container to the next, and how to know the same container."""

import os
import sys

from flavorman._ground import stamping
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._ground.base.recorded import Observations

# A folder of a union has the stamp of its top layer alone, and an image can give every folder the same one.
_UNIONS_AND_IMAGES = (b"overlay", b"aufs", b"unionfs", b"mergerfs", b"squash", b"erofs")
_FIRST_PROCESS = 1


def layered_folders(seen: "Observations") -> set[str]:
    """Returns the listed folders that could hold other files in another container, and have the same stamp."""
    devices = layered_devices()
    return {folder for folder, stamp in seen.folders.items() if stamp and stamp[1] in devices}


def layered_devices() -> set[int]:
    if sys.platform != "linux":
        return set()
    devices = set()
    for line in _about("self", "mountinfo").splitlines():
        mount, _, source = line.partition(b" - ")
        if any(kind in source.partition(b" ")[0] for kind in _UNIONS_AND_IMAGES):
            major, _, minor = mount.split()[2].partition(b":")
            devices.add(os.makedev(int(major), int(minor)))
    return devices


def longest_lived_process() -> tuple[int, bytes]:
    """Returns the number and start time of the first process if it has our mounts, else of our oldest such ancestor."""
    mounts, process = _about("self", "mountinfo"), os.getpid()
    if _about(_FIRST_PROCESS, "mountinfo") == mounts:
        process = _FIRST_PROCESS
    while (parent := _parent_of(process)) and _about(parent, "mountinfo") == mounts:
        process = parent
    return process, stamping.start_time_of(process) or b"unknown"


def _parent_of(process: int) -> int:
    fields = _about(process, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


def _about(process: int | str, file: str) -> bytes:
    content = system.kernel_fact(f"/proc/{process}/{file}")
    assert isinstance(content, bytes)
    return content
