"""What a start asks of macOS, where that differs from Linux."""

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
    """macOS does not keep them where they can be read, so those at flavorman's first use stand for them."""
    return _AT_IMPORT


def die_with_parent() -> None:
    """macOS has no such call; a child watches its parent's pipe."""


def default_cache_dir() -> "str | None":
    return (folder := linux.home()) and os.path.join(folder, "Library", "Caches", "flavorman")


def process_space() -> str:
    return node_name()


def boot_and_container() -> object:
    """With no CUDA here, only the system's release and the processor (Rosetta) bear on the choice."""
    return tuple(os.uname())


def kind_of_machine() -> object:
    """A Mac is like itself alone, which serves it after a sleep."""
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
    """macOS does not tell."""
    return []


def libraries_in_any_process() -> "set[str]":
    return set(mapped_libraries())
