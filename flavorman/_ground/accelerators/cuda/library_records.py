"""Lists what flavorman knows about each of NVIDIA's libraries. To add a library, add its record to `_ALL`."""

from typing import NamedTuple

from flavorman._ground.accelerators.protocol import LibraryKind


class LibraryRecord(NamedTuple):
    """The facts about one of NVIDIA's libraries."""

    stem: str  # in lower case: `cublas` for libcublas.so.12 and for cublas64_12.dll
    kind: LibraryKind
    wheel: str = ""  # its distribution's name without `nvidia-`, `cuda-` and `-cu12`; by default, the stem
    parts: str = ""  # the prefix of the stems of the libraries that it opens later, by soname, from its own folder
    version_is_toolkits: bool = False  # its own version starts with the toolkit's major and minor
    soname_has_toolkit: bool = False  # its soname has the toolkit's major, and up to CUDA 10 the minor
    version_headers: tuple[str, ...] = ()  # the headers that define its version, relative to its folder
    # A release, and the lowest capability that it supports from then on, whatever code it holds.
    drops_gpus: tuple[str, int] | None = None
    ships_apart: tuple[str, ...] = ()  # sonames that NVIDIA's packages put outside the toolkit's folder
    conda: str = ""  # its package on conda-forge, if the toolkit's packages lack it
    signature: str = ""  # a string that no other library holds, which shows where this one is linked statically


_NPP = ("nppc", "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")

_ALL = [
    LibraryRecord("cuda", "driver"),
    LibraryRecord("nvcuda", "driver"),
    LibraryRecord("nvcuvid", "driver"),
    LibraryRecord("nvidia-ml", "driver"),
    LibraryRecord("nvidia-ptxjitcompiler", "driver"),
    LibraryRecord("nvml", "driver"),
    LibraryRecord("cudart", "toolkit", "runtime", version_is_toolkits=True, soname_has_toolkit=True),
    LibraryRecord(
        "cublas", "toolkit", soname_has_toolkit=True, ships_apart=("libcublas.so.10",), signature="CUBLAS_LOGDEST_DBG"
    ),
    LibraryRecord(
        "cublaslt",
        "toolkit",
        "cublas",
        soname_has_toolkit=True,
        ships_apart=("libcublasLt.so.10",),
        signature="CUBLASLT_LOG_MASK",
    ),
    LibraryRecord("nvblas", "toolkit", "cublas"),
    LibraryRecord("cufft", "toolkit"),
    LibraryRecord("cufftw", "toolkit", "cufft"),
    LibraryRecord("cufile", "toolkit"),
    LibraryRecord("cupti", "toolkit"),
    LibraryRecord("curand", "toolkit"),
    LibraryRecord("cusolver", "toolkit", signature="CUSOLVERDN_LOG_MASK"),
    LibraryRecord("cusolvermg", "toolkit", "cusolver"),
    LibraryRecord("cusparse", "toolkit", signature="CUSPARSE_LOG_MASK"),
    LibraryRecord("nvfatbin", "toolkit"),
    LibraryRecord("nvjitlink", "toolkit", version_is_toolkits=True, soname_has_toolkit=True),
    LibraryRecord("nvjpeg", "toolkit"),
    LibraryRecord("nvrtc", "toolkit", parts="nvrtc-builtins", version_is_toolkits=True, soname_has_toolkit=True),
    LibraryRecord("nvrtc-builtins", "toolkit", "nvrtc"),
    LibraryRecord("nvtoolsext", "toolkit", "nvtx", version_is_toolkits=True),
    LibraryRecord("nvtx3interop", "toolkit", "nvtx", version_is_toolkits=True),
    LibraryRecord("nvvm", "toolkit"),
    *(LibraryRecord(stem, "toolkit", "npp") for stem in _NPP),
    LibraryRecord(
        "cudnn",
        "standalone",
        parts="cudnn_",
        version_headers=("../include/cudnn_version.h", "../include/cudnn.h"),
        drops_gpus=("9.11", 75),
        conda="cudnn={major}",
    ),
    LibraryRecord("nccl", "standalone", conda="nccl"),
    LibraryRecord("cusparselt", "standalone", conda="cusparselt"),
    LibraryRecord("nvshmem_host", "standalone", "nvshmem", conda="libnvshmem3"),
    LibraryRecord("cudss", "standalone", conda="libcudss"),
    LibraryRecord("cutensor", "standalone", conda="cutensor"),
    LibraryRecord("cutensormg", "standalone", "cutensor", conda="cutensor"),
    LibraryRecord("cutensormp", "standalone", "cutensor", conda="cutensor"),
    LibraryRecord("cublasmp", "standalone"),
    LibraryRecord("cufftmp", "standalone"),
    LibraryRecord("cusolvermp", "standalone"),
    LibraryRecord("custatevec", "standalone"),
    LibraryRecord("cutensornet", "standalone"),
    LibraryRecord("device", "standalone"),  # libdevice.10.bc, a data file that comes with ptxas
]

RECORDS = {record.stem: record for record in _ALL}

# The parts of libraries that have many. Their names change between releases, so each stem here is only a prefix.
PARTS = [
    LibraryRecord("cudnn_", "part", "cudnn", drops_gpus=RECORDS["cudnn"].drops_gpus),
    LibraryRecord("cudss_", "part", "cudss"),
    LibraryRecord("nvshmem_", "part", "nvshmem"),
]

# On Linux, the sonames that stay the same in every CUDA. cuDNN's follows its own version.
STABLE_SONAMES = ("libnccl.so.2", "libcusparseLt.so.0", "libnvshmem_host.so.3")

# By CUDA major: the number in the soname on Linux, and in the DLL's name on Windows.
SONAME_NUMBERS = {
    "cudart": {11: ("11.0", "110"), 12: ("12", "12"), 13: ("13", "13")},
    "cublas": {11: ("11", "11"), 12: ("12", "12"), 13: ("13", "13")},
    "cublaslt": {11: ("11", "11"), 12: ("12", "12"), 13: ("13", "13")},
    "cufft": {11: ("10", "10"), 12: ("11", "11"), 13: ("12", "12")},
    "curand": {11: ("10", "10"), 12: ("10", "10"), 13: ("10", "10")},
    "cusolver": {11: ("11", "11"), 12: ("11", "11"), 13: ("12", "12")},
    "cusparse": {11: ("11", "11"), 12: ("12", "12"), 13: ("12", "12")},
    "nvrtc": {11: ("11.2", "112_0"), 12: ("12", "120_0"), 13: ("13", "130_0")},
}
