"""The calls to the operating system that a start makes on macOS. Those that do not differ are taken from linux.py."""

import os
import sys
import time

from flavorman._ground import linux as linux

assert sys.platform != "win32"

NAME = "macos"
LOADER_PATH = "DYLD_LIBRARY_PATH"
LOADER_VARIABLES: "tuple[str, ...]" = ("DYLD_",)

OPEN_FLAGS, OPEN_BY_NAME_FLAGS, READ_OWN_FILE = linux.OPEN_FLAGS, linux.OPEN_BY_NAME_FLAGS, linux.READ_OWN_FILE
node_name, user_id, private_dir = linux.node_name, linux.user_id, linux.private_dir
try_lock, is_running, allow_dependencies_from = linux.try_lock, linux.is_running, linux.allow_dependencies_from
working_folder, kernel_fact, device_nodes = linux.working_folder, linux.kernel_fact, linux.device_nodes
for_cffi = linux.for_cffi

_AT_IMPORT = {name: value for name, value in os.environ.items() if name.startswith(LOADER_VARIABLES)}


def loader_variables_at_start() -> "dict[str, str]":
    """Returns the loader's variables as they were when flavorman was first used.

    macOS does not keep a process's original variables where they can be read.
    """
    return _AT_IMPORT


def die_with_parent() -> None:
    """Does nothing, since macOS has no such call. A child watches the pipe from its parent instead."""


def default_cache_dir() -> "str | None":
    folder = linux.home()
    return os.path.join(folder, "Library", "Caches", "flavorman") if folder else None


def process_space() -> str:
    return node_name()


def boot_and_container() -> object:
    """Returns the system's name and release, and the processor's type.

    macOS has no CUDA, so only the release and the processor (which Rosetta changes) affect the choice of a build.
    """
    return tuple(os.uname())


def kind_of_machine() -> object:
    """Returns a value that only this Mac matches, so that it can use its own portable receipts after a sleep."""
    return boot_and_container()


def time_asleep() -> float:
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC_RAW) - time.clock_gettime(time.CLOCK_UPTIME_RAW)
    return 0


def is_loaded(soname: str) -> bool:
    return any(os.path.basename(path) == soname for path in mapped_libraries())


def mapped_libraries() -> "list[str]":
    import ctypes

    system = ctypes.CDLL(None)
    system._dyld_get_image_name.restype = ctypes.c_char_p
    names = (system._dyld_get_image_name(index) for index in range(system._dyld_image_count()))
    return [os.fsdecode(name) for name in names if name]


def deleted_libraries() -> "list[str]":
    """Returns an empty list, since macOS does not report which loaded files have been deleted."""
    return []


def libraries_in_any_process() -> "set[str]":
    return set(mapped_libraries())
