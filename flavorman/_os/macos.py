"""macOS."""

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

NAME = "macos"
LOADER_PATH = "DYLD_LIBRARY_PATH"


def default_cache_dir() -> "str | None":
    return (folder := home()) and os.path.join(folder, "Library", "Caches", "flavorman")


def process_space() -> str:
    return node_name()


def machine_state() -> "tuple[object, ...]":
    """With no CUDA here, only the system's release and the processor (Rosetta) bear on the choice."""
    return tuple(os.uname())


def mapped_libraries() -> "list[str]":
    import ctypes

    system = ctypes.CDLL(None)
    system._dyld_get_image_name.restype = ctypes.c_char_p
    names = (system._dyld_get_image_name(index) for index in range(system._dyld_image_count()))
    return sorted(os.fsdecode(name) for name in names if name)


def libraries_in_any_process() -> "set[str]":
    return set(mapped_libraries())
