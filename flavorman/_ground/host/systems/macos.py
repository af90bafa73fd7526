"""Reads the facts that detection needs on macOS."""

import platform
import re

from flavorman._ground.base import settings
from flavorman._ground.base.documents import cpu_feature
from flavorman._ground.base.sysctl import sysctl
from flavorman._ground.model.host import ARCH_SPELLINGS, Libc
from flavorman._ground.system import system

LOADER_FILES: list[str] = []

_LIBOMP_FOLDERS = {"aarch64": "/opt/homebrew/opt/libomp/lib", "x86_64": "/usr/local/opt/libomp/lib"}


def machine() -> str:
    """Returns the processor's type. Under Rosetta this is x86_64, which is what the process can load."""
    return ARCH_SPELLINGS.get(platform.machine(), platform.machine())


def os_version() -> str | None:
    # For a program that was built with an old SDK, `mac_ver` says 10.16 on every later release. sysctl is accurate.
    match = re.match(r"[0-9]+\.[0-9]+", sysctl("kern.osproductversion") or platform.mac_ver()[0])
    return match[0] if match else None


def libc() -> Libc | None:
    return None


def cpu_features() -> list[str]:
    """Lists the processor's features. Under Rosetta these are the features that it emulates."""
    names = f"{sysctl('machdep.cpu.features')} {sysctl('machdep.cpu.leaf7_features')}"
    return sorted(map(cpu_feature, names.replace("AVX1.0", "AVX").split()))


def loader_path() -> list[str]:
    return settings.split_paths(system.loader_variables_at_start().get(system.LOADER_PATH, ""))


def standard_folders() -> list[str]:
    return system_library_folders()


def is_standard(folder: str) -> bool:
    return False


def system_library_folders() -> list[str]:
    """Lists Homebrew's folder for libomp. Engines have it on their own search path, but the loader does not."""
    folder = _LIBOMP_FOLDERS.get(machine())
    return [folder] if folder else []
