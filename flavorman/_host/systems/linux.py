"""Linux."""

import os
import re
import subprocess
import sys

from flavorman._base.documents import cpu_feature
from flavorman._model.host import Libc
from flavorman._system import system
from flavorman._warm import working_folder

assert sys.platform != "win32"

DRIVER: str | None = "libcuda.so.1"
NVML = ["libnvidia-ml.so.1"]
_LOADER_CACHE = "/etc/ld.so.cache"
LOADER_FILES = [_LOADER_CACHE, "/etc/ld.so.preload"]
_MUSL_LOADER = re.compile(r"/(ld-musl-[^/]+|libc\.so)$")  # as Alpine names it, and as others do

# Places that the loader may not know. {triplet} is x86_64-linux-gnu or the like.
_DRIVER_FOLDERS = (
    "/usr/lib/wsl/lib",  # WSL2
    "/run/opengl-driver/lib",  # NixOS
    "/usr/lib/{triplet}/nvidia",  # Jetson
    "/usr/lib/{triplet}/tegra",  # older Jetson
    "/usr/lib/{triplet}/nvidia/current",  # Debian
    "/usr/local/nvidia/lib64",  # nvidia-docker, Kubernetes
    "/usr/local/nvidia/lib",
    "/.singularity.d/libs",  # Apptainer
    "/usr/local/cuda/compat",  # last: it works only on data-centre GPUs
)
_STANDARD_FOLDERS = ("/usr/lib/{triplet}", "/usr/lib64", "/usr/lib", "/lib/{triplet}", "/lib64", "/lib")


def machine() -> str:
    # A 32-bit Python on a 64-bit kernel can load only 32-bit libraries.
    kernel = os.uname().machine
    return kernel if sys.maxsize > 2**32 else {"x86_64": "i686", "aarch64": "armv7l"}.get(kernel, kernel)


def os_version() -> str | None:
    return None


def is_jetson() -> bool:
    return os.path.exists("/etc/nv_tegra_release") or _read("/sys/devices/soc0/family").lower().startswith("tegra")


def libc() -> Libc | None:
    try:
        if match := re.fullmatch(r"glibc ([0-9]+\.[0-9]+).*", os.confstr("CS_GNU_LIBC_VERSION") or ""):
            return Libc("glibc", match[1])
    except (ValueError, OSError):
        pass
    loader = next(filter(_MUSL_LOADER.search, system.mapped_libraries()), None)
    return Libc("musl", _musl_version(loader)) if loader else None


def _musl_version(loader: str) -> str | None:
    """musl's loader prints its version when it is run with no arguments."""
    try:
        banner = subprocess.run([loader], stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stderr
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(rb"Version ([0-9]+\.[0-9]+)", banner)
    return match[1].decode() if match else None


def cpu_features() -> list[str]:
    match = re.search(r"^(?:flags|Features)\s*:(.*)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return sorted(map(cpu_feature, match[1].split())) if match else []


def kernel_driver_version() -> str | None:
    banner = _read("/sys/module/nvidia/version") or _read("/proc/driver/nvidia/version").partition("\n")[0]
    match = re.search(r"(?:^|\s)([0-9]{3}(?:\.[0-9]+){1,2})(?:\s|$)", banner)
    return match[1] if match else None


def loader_path() -> list[str]:
    """As the loader reads it: an empty entry is the working folder, and `~` is not expanded."""
    value = os.environ.get(system.LOADER_PATH)
    entries = re.split("[:;]", value) if value else []
    return [os.path.abspath(entry) for entry in entries if os.path.isabs(entry) or working_folder()]


def standard_folders() -> list[str]:
    listed = re.findall(r"(?<=\0)(/[^\0]*)/lib(?:cu|nv|nccl)[^/\0]*(?=\0)", _read(_LOADER_CACHE, 1 << 24))
    return list(dict.fromkeys([*listed, *_filled_in(_STANDARD_FOLDERS), "/usr/local/cuda/lib64"]))


def is_standard(folder: str) -> bool:
    """Whether the loader looks there unasked."""
    return folder in _filled_in(_STANDARD_FOLDERS)


def driver_folders() -> list[str]:
    return list(dict.fromkeys([*loader_path(), *standard_folders(), *_filled_in(_DRIVER_FOLDERS)]))


def system_library_folders() -> list[str]:
    return []


def _filled_in(folders: tuple[str, ...]) -> list[str]:
    return [folder.format(triplet=f"{machine()}-linux-gnu") for folder in folders]


def _read(path: str, most: int = 1 << 14) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(most))
    except OSError:
        return ""
