"""Reads the facts that detection needs on Linux."""

import os
import re
import sys
from functools import lru_cache

from flavorman._ground.base import recorded
from flavorman._ground.base.documents import cpu_feature
from flavorman._ground.model.host import Libc
from flavorman._ground.system import system

assert sys.platform != "win32"

_LOADER_CACHE = "/etc/ld.so.cache"
LOADER_FILES = [_LOADER_CACHE, "/etc/ld.so.preload"]
_MUSL_LOADER = re.compile(r"/(ld-musl-[^/]+|libc\.so)$")  # Alpine's name for it, and other distributions' name

_STANDARD_FOLDERS = ("/usr/lib/{triplet}", "/usr/lib64", "/usr/lib", "/lib/{triplet}", "/lib64", "/lib")


def machine() -> str:
    # A 32-bit Python on a 64-bit kernel can load only 32-bit libraries.
    kernel = os.uname().machine
    return kernel if sys.maxsize > 2**32 else {"x86_64": "i686", "aarch64": "armv7l"}.get(kernel, kernel)


def os_version() -> str | None:
    return None


def libc() -> Libc | None:
    try:
        if match := re.fullmatch(r"glibc ([0-9]+\.[0-9]+).*", os.confstr("CS_GNU_LIBC_VERSION") or ""):
            return Libc("glibc", match[1])
    except (ValueError, OSError):
        pass
    loader = next(filter(_MUSL_LOADER.search, system.mapped_libraries()), None)
    return Libc("musl", _musl_version(loader)) if loader else None


def _musl_version(loader: str) -> str | None:
    """Returns musl's version, which its loader prints when it is run with no arguments."""
    import subprocess

    try:
        banner = subprocess.run([loader], stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stderr
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(rb"Version ([0-9]+\.[0-9]+)", banner)
    return match[1].decode() if match else None


def cpu_features() -> list[str]:
    match = re.search(r"^(?:flags|Features)\s*:(.*)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return sorted(map(cpu_feature, match[1].split())) if match else []


def loader_path() -> list[str]:
    """Lists the folders of LD_LIBRARY_PATH as the loader read them when the process started.

    An empty entry means the working folder, and `~` is not expanded.
    """
    value = system.loader_variables_at_start().get(system.LOADER_PATH)
    entries = re.split("[:;]", value) if value else []
    if not all(map(os.path.isabs, entries)):
        recorded.watch([("working folder", "")])
    return [os.path.abspath(entry) for entry in entries if os.path.isabs(entry) or system.working_folder()]


def standard_folders() -> list[str]:
    """Lists the folders in the loader's cache, and then those that the loader always searches."""
    listed = _folders_in(recorded.read_bytes(_LOADER_CACHE, 1 << 24))
    return list(dict.fromkeys([*listed, *_filled_in(_STANDARD_FOLDERS)]))


@lru_cache(maxsize=1)
def _folders_in(loader_cache: bytes) -> list[str]:
    return list(map(os.fsdecode, dict.fromkeys(re.findall(rb"(?<=\0)(/[^\0]*)/lib[^/\0]*(?=\0)", loader_cache))))


def is_standard(folder: str) -> bool:
    """Returns whether the loader searches this folder without being configured to."""
    return folder in _filled_in(_STANDARD_FOLDERS)


def system_library_folders() -> list[str]:
    return []


def _filled_in(folders: tuple[str, ...]) -> list[str]:
    return [folder.format(triplet=f"{machine()}-linux-gnu") for folder in folders]


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(1 << 14))
    except OSError:
        return ""
