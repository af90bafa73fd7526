"""What a start asks of macOS, where that differs from Linux."""

import os
import sys

from flavorman import _linux

assert sys.platform != "win32"

NAME = "macos"
LOADER_PATH = "DYLD_LIBRARY_PATH"

OPEN_FLAGS, READ_OWN_FILE = _linux.OPEN_FLAGS, _linux.READ_OWN_FILE
node_name, user_id, private_dir = _linux.node_name, _linux.user_id, _linux.private_dir
try_lock, is_running, allow_dependencies_from = _linux.try_lock, _linux.is_running, _linux.allow_dependencies_from


def default_cache_dir() -> "str | None":
    return (folder := _linux.home()) and os.path.join(folder, "Library", "Caches", "flavorman")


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
