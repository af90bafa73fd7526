"""Finds the folders whose stamps cannot be trusted across containers, and identifies the current container."""

import os
import sys

from flavorman._ground import stamping
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._ground.base.recorded import Observations

# A folder in a union file system has the stamp of its top layer alone, and an image can give every folder the same
# stamp.
_UNIONS_AND_IMAGES = (b"overlay", b"aufs", b"unionfs", b"mergerfs", b"squash", b"erofs")
_FIRST_PROCESS = 1


def layered_folders(seen: "Observations") -> set[str]:
    """Returns the listed folders that could hold other files in another container, and still have the same stamp."""
    devices = layered_devices()
    return {folder for folder, stamp in seen.folders.items() if stamp and stamp[stamping.DEVICE] in devices}


def layered_devices() -> set[int]:
    """Returns the device numbers of the union file systems and images that are mounted."""
    if sys.platform != "linux":
        return set()
    devices = set()
    for line in _proc_file("self", "mountinfo").splitlines():
        mount, _, source = line.partition(b" - ")
        if any(kind in source.partition(b" ")[0] for kind in _UNIONS_AND_IMAGES):
            major, _, minor = mount.split()[2].partition(b":")
            devices.add(os.makedev(int(major), int(minor)))
    return devices


def longest_lived_process() -> tuple[int, bytes]:
    """Returns the number and start time of the process that is likely to live as long as this container.

    That is process 1 if it has the same mounts as this process, and otherwise the oldest ancestor that has them.
    """
    mounts, process = _proc_file("self", "mountinfo"), os.getpid()
    if _proc_file(_FIRST_PROCESS, "mountinfo") == mounts:
        process = _FIRST_PROCESS
    while (parent := _parent_of(process)) and _proc_file(parent, "mountinfo") == mounts:
        process = parent
    return process, stamping.start_time_of(process) or b"unknown"


def _parent_of(process: int) -> int:
    fields = _proc_file(process, "stat").rpartition(b")")[2].split()
    if not fields:
        return 0
    _, parent, *_ = fields
    return int(parent)


def _proc_file(process: int | str, file: str) -> bytes:
    content = system.kernel_fact(f"/proc/{process}/{file}")
    assert isinstance(content, bytes)
    return content
