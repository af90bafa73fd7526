"""Linux."""

import os
import sys

from flavorman._os.posix import (
    OPEN_FLAGS,
    READ_OWN_FILE,
    allow_dependencies_from,
    home,
    is_running,
    node_name,
    private_dir,
    try_lock,
    user_id,
)

assert sys.platform != "win32"

__all__ = [
    "OPEN_FLAGS",
    "READ_OWN_FILE",
    "allow_dependencies_from",
    "is_running",
    "node_name",
    "private_dir",
    "try_lock",
    "user_id",
]

NAME = "linux"
LOADER_PATH = "LD_LIBRARY_PATH"


def default_cache_dir() -> "str | None":
    base = os.environ.get("XDG_CACHE_HOME", "").strip()
    if os.path.isabs(base):
        return os.path.join(base, "flavorman")
    return (folder := home()) and os.path.join(folder, ".cache", "flavorman")


def process_space() -> str:
    """Processes with the same value can see each other's process numbers."""
    return _read("/proc/sys/kernel/random/boot_id").decode().strip() + _link("/proc/self/ns/pid")


def machine_state() -> "tuple[object, ...]":
    """Changes with a reboot, another container, the kernel's driver, and the GPUs that may be opened."""
    nodes = [f"/dev/{name}" for name in _names("/dev") if name.startswith(("nvidia", "dxg", "nvhost-gpu"))]
    if "/dev/nvidia-caps" in nodes:
        nodes += [f"/dev/nvidia-caps/{name}" for name in _names("/dev/nvidia-caps")]
    return (
        _read("/proc/sys/kernel/random/boot_id"),
        _link("/proc/self/ns/mnt"),
        _read("/sys/module/nvidia/version"),
        # access() obeys Slurm's device cgroups as open() does, but does not wake the GPU.
        [(node, os.access(node, os.R_OK | os.W_OK)) for node in sorted(nodes)],
    )


def mapped_libraries(process: str = "self") -> "list[str]":
    paths = {
        line[line.index(b"/") :].removesuffix(b" (deleted)")
        for line in _read(f"/proc/{process}/maps").split(b"\n")
        if b"xp " in line and b"/" in line
    }
    return [os.fsdecode(path) for path in sorted(paths)]


def libraries_in_any_process() -> "set[str]":
    return {path for name in _names("/proc") if name.isdigit() for path in mapped_libraries(name)}


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def _names(folder: str) -> "list[str]":
    try:
        return os.listdir(folder)
    except OSError:
        return []
