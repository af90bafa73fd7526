"""Reads the facts that detection needs on Windows."""

import ctypes
import sys
import sysconfig

from flavorman._ground.base import settings
from flavorman._ground.model.host import ARCH_SPELLINGS, Libc
from flavorman._ground.system import system

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32")


def _system_folder() -> str:
    folder = ctypes.create_unicode_buffer(260)
    _kernel.GetSystemDirectoryW(folder, len(folder))
    return folder.value


LOADER_FILES: list[str] = []

# IsProcessorFeaturePresent's numbers. It has none for FMA or F16C, which every processor with AVX2 has.
_FEATURES = {
    "sse": 6, "sse2": 10, "sse3": 13, "ssse3": 36, "sse4_1": 37, "sse4_2": 38, "avx": 39, "avx2": 40,
    "fma": 40, "f16c": 40, "avx512f": 41, "asimd": 19,
}  # fmt: skip


def machine() -> str:
    """Returns the processor type that this Python was built for, which on Arm may be an emulated x86-64."""
    name = sysconfig.get_platform().removeprefix("win-")
    return ARCH_SPELLINGS.get(name, "i686")


def os_version() -> str | None:
    return None


def libc() -> Libc | None:
    return None


def cpu_features() -> list[str]:
    return sorted(name for name, number in _FEATURES.items() if _kernel.IsProcessorFeaturePresent(number))


def loader_path() -> list[str]:
    return settings.paths(system.LOADER_PATH)


def standard_folders() -> list[str]:
    return [_system_folder()]


def is_standard(folder: str) -> bool:
    return folder == _system_folder()


def system_library_folders() -> list[str]:
    return []
