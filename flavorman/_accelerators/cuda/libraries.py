"""The libraries of the CUDA family, and what their names and places tell."""

import re
from functools import lru_cache

from flavorman._accelerators.cuda import targets
from flavorman._base.versions import is_dotted, older

DRIVER_STEMS = frozenset({"cuda", "nvcuda", "nvidia-ml", "nvml", "nvidia-ptxjitcompiler", "nvcuvid"})

# These break when copies from two toolkits meet in one process.
_TOOLKIT_STEMS = frozenset(
    [
        "cudart",
        "cublas",
        "cublaslt",
        "nvblas",
        "cufft",
        "cufftw",
        "curand",
        "cusolver",
        "cusolvermg",
        "cusparse",
        "cupti",
        "cufile",
        "nvrtc",
        "nvrtc-builtins",
        "nvjitlink",
        "nvfatbin",
        "nvjpeg",
        "nvtoolsext",
        "nvtx3interop",
        "nvvm",
        "nppc",
        "nppial",
        "nppicc",
        "nppidei",
        "nppif",
        "nppig",
        "nppim",
        "nppist",
        "nppisu",
        "nppitc",
        "npps",
    ]
)
# Released apart from the toolkit. `device` is libdevice.10.bc, a data file that comes with ptxas.
_STANDALONE_STEMS = frozenset({"cudnn", "nccl", "device"})

# Library: the name that starts those it opens later, by soname, from its own folder.
_OPENED_LATER = {"cudnn": "cudnn_", "nvrtc": "nvrtc-builtins"}

# Libraries whose own version starts with the toolkit's major and minor.
VERSIONED_AS_TOOLKIT = frozenset({"cudart", "nvrtc", "nvjitlink", "nvtoolsext", "nvtx3interop"})
_SONAME_HAS_CUDA_MAJOR = frozenset({"cudart", "cublas", "cublaslt", "nvrtc", "nvjitlink"})

# From this release cuDNN supports nothing older than this, though a few of its kernels are still built for it.
_CUDNN_DROPS_OLD_GPUS = "9.11", 75

_LIBRARY_FOLDER = re.compile(
    r"(?:(?<=/nvidia)/[^/]+|/targets/[^/]+|/extras/CUPTI|/nvvm)?/(?:lib|lib64|bin|bin/x64|bin/x86_64)$"
)


@lru_cache(maxsize=1024)
def stem(soname: str) -> str:
    """`cublas` for libcublas.so.12 and for cublas64_12.dll."""
    name = soname.lower()
    if name.endswith(".dll"):
        return re.sub(r"(64)?(_[0-9]+)*\.dll$", "", name)
    return name.removeprefix("lib").split(".")[0]


def is_driver(soname: str) -> bool:
    return stem(soname) in DRIVER_STEMS


def is_toolkit(soname: str) -> bool:
    return stem(soname) in _TOOLKIT_STEMS


def is_cuda_family(soname: str) -> bool:
    return is_toolkit(soname) or stem(soname) in _STANDALONE_STEMS or stem(soname).startswith("cudnn_")


def is_data(soname: str) -> bool:
    return soname.endswith(".bc")


def is_opened_later_by(soname: str, name: str) -> bool:
    """Whether a file is a part that this library opens by itself: libcudnn_ops.so.9 for libcudnn.so.9."""
    prefix = _OPENED_LATER.get(stem(soname))
    if not prefix or not stem(name).startswith(prefix) or ".alt" in name:
        return False
    own, other = (re.search(r"(?:\.so\.|64_)(1[0-9]|[0-9])", each) for each in (soname, name))
    return bool(own and other and own[1] == other[1])


def cuda_in_soname(soname: str) -> str | None:
    """The CUDA version that a soname proves: with a minor up to CUDA 10, the major alone after it."""
    match = re.search(r"\.so\.([0-9]+)(\.[0-9])?$|_(1[0-9])([0-9]?)(?:_0)?\.dll$", soname)
    if stem(soname) not in _SONAME_HAS_CUDA_MAJOR or not match:
        return None
    major, minor = match[1] or match[3], match[2] or (match[4] and f".{match[4]}")
    return major + (minor or "") if int(major) <= 10 else major


def supported_sass(soname: str, version: str | None, sass: list[str]) -> list[str]:
    """The targets in a library's bytes, less those that its maker does not stand behind."""
    since, lowest = _CUDNN_DROPS_OLD_GPUS
    if stem(soname) != "cudnn" or not version or not is_dotted(version) or older(version, since):
        return sass
    return [name for name in sass if targets.parse(name).capability >= lowest]


def installation(path: str) -> str:
    """The toolkit, conda prefix or set of wheels that a library's file belongs to."""
    folder = path.replace("\\", "/").rpartition("/")[0]
    return _LIBRARY_FOLDER.sub("", folder)
