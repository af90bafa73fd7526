"""Knows where each operating system keeps NVIDIA's driver, and what to watch for a change to it."""

import os
import re
from typing import TYPE_CHECKING

from flavorman._ground.base import recorded
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.accelerators.protocol import SearchPath
    from flavorman._ground.model.host import Host
    from flavorman._ground.stamping import Watch

LINUX_DRIVER, LINUX_NVML = "libcuda.so.1", "libnvidia-ml.so.1"
USUAL_TOOLKIT_FOLDER = "/usr/local/cuda/lib64"

# The folders where Linux may have the driver without its loader knowing. {triplet} is x86_64-linux-gnu or the like.
_DRIVER_FOLDERS = (
    USUAL_TOOLKIT_FOLDER,
    "/usr/lib/wsl/lib",  # WSL2
    "/run/opengl-driver/lib",  # NixOS
    "/usr/lib/{triplet}/nvidia",  # Jetson
    "/usr/lib/{triplet}/tegra",  # older Jetson
    "/usr/lib/{triplet}/nvidia/current",  # Debian
    "/usr/local/nvidia/lib64",  # nvidia-docker, Kubernetes
    "/usr/local/nvidia/lib",
    "/usr/lib64-nvidia",  # Colab
    "/var/lib/nvidia/lib64",  # Google's Container-Optimized OS
    "/.singularity.d/libs",  # Apptainer
    "/usr/local/cuda/compat",  # last: it works only on data-centre GPUs
)
# The libraries that the driver, and libraries such as NCCL, open by name. Each comes after those that it links to.
_COMPANIONS = (
    "libdxcore.so",  # WSL2
    "libnvidia-fatbinaryloader.so.{version}",  # before driver 450
    "libnvidia-gpucomp.so.{version}",
    "libnvidia-ptxjitcompiler.so.1",
    "libnvidia-nvvm.so.4",
    "libnvidia-nvvm70.so.4",
    LINUX_NVML,
)
_KERNEL_MODULE_VERSION = "/sys/module/nvidia/version"

WATCHES: "dict[str, list[Watch]]" = {
    "linux": [
        ("variables", "CUDA_"),
        ("variables", "NVIDIA_"),
        ("devices", "/dev/nvidia"),
        ("devices", "/dev/nvidia-caps/"),  # MIG
        ("devices", "/dev/nvhost"),  # Jetson
        ("devices", "/dev/nvgpu"),
        ("devices", "/dev/dxg"),  # WSL2
        ("kernel fact", _KERNEL_MODULE_VERSION),
    ],
    "windows": [
        ("variables", "CUDA_"),
        ("variables", "NVIDIA_"),
        ("kernel fact", r"Services\nvlddmkm\Enum"),  # the GPUs that are on the PCI bus
    ],
    "macos": [],
}

# Schedulers set these anew for each job. They reach an engine only through the driver.
JOB_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "CUDA_CACHE_PATH",
    "CUDA_MPS_PIPE_DIRECTORY",
    "CUDA_MPS_LOG_DIRECTORY",
)


def driver_name(host: "Host", search: "SearchPath") -> str | None:
    """Returns the name by which programs open the driver; None on macOS, which has had no CUDA since 10.13."""
    if host.os == "windows":  # by full path: a DLL of this name on PATH or in the working folder is not the driver
        return os.path.join(search.standard_folders[0], "nvcuda.dll")
    return LINUX_DRIVER if host.os == "linux" else None


def driver_folders(host: "Host", search: "SearchPath") -> list[str]:
    if host.os == "windows":
        return search.standard_folders
    unknown_to_loader = [folder.format(triplet=f"{host.arch}-linux-gnu") for folder in _DRIVER_FOLDERS]
    return list(dict.fromkeys([*search.loader_path, *search.standard_folders, *unknown_to_loader]))


def companions_of(driver: str) -> list[str]:
    """Lists the driver's other libraries that lie beside it, if it is named by a path where the loader may not look."""
    if not os.path.isabs(driver) or system.NAME != "linux":
        return []
    version = os.path.realpath(driver).rpartition(".so.")[2]
    paths = [os.path.join(os.path.dirname(driver), name.format(version=version)) for name in _COMPANIONS]
    return list(filter(recorded.is_file, paths))


def nvml_names(host: "Host", search: "SearchPath") -> list[str]:
    if host.os != "windows":
        return [LINUX_NVML]
    programs = recorded.variable("PROGRAMFILES") or r"C:\Program Files"
    folders = [search.standard_folders[0], os.path.join(programs, "NVIDIA Corporation", "NVSMI")]
    return [os.path.join(folder, "nvml.dll") for folder in folders]


def kernel_driver_version() -> str | None:
    if system.NAME != "linux":
        return None
    for path in (_KERNEL_MODULE_VERSION, "/proc/driver/nvidia/version"):
        banner = recorded.kernel_file(path)
        if match := re.search(rb"(?:^|\s)([0-9]{3}(?:\.[0-9]+){1,2})(?:\s|$)", banner.partition(b"\n")[0]):
            return match[1].decode()
    return None


def is_jetson(host: "Host") -> bool:
    if host.os != "linux":
        return False
    family = recorded.kernel_file("/sys/devices/soc0/family")
    return recorded.exists("/etc/nv_tegra_release") or family.lower().startswith(b"tegra")
