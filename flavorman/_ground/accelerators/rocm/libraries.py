"""Recognises ROCm's libraries by name, and finds the copies that are installed. A new library goes in `STEMS`."""

import os
import re

from flavorman._ground.accelerators.plain import NoLibraries
from flavorman._ground.accelerators.protocol import LibraryFolders, LibraryKind, SearchPath
from flavorman._ground.accelerators.rocm import targets
from flavorman._ground.base import recorded, settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import is_library_name, version_in_file_name
from flavorman._ground.binary.library import read_library
from flavorman._ground.model.host import Host, HostLibrary

HIP = "amdhip64"
STEMS = (
    *(HIP, "hsa-runtime64", "amd_comgr", "hiprtc", "miopen", "rccl", "roctx64", "roctracer64", "migraphx_c"),
    *("rocblas", "rocfft", "rocrand", "rocsolver", "rocsparse"),
    *("hipblas", "hipblaslt", "hipfft", "hiprand", "hipsolver", "hipsparse", "hipsparselt"),
)
_USUAL_PREFIX = "/opt/rocm"
_UNDER_A_PREFIX = ("lib", "lib64", "bin")
_UNDER_SITE_PACKAGES = ("_rocm_sdk_core/lib", "torch/lib")


class RocmLibraries(NoLibraries):
    def kind_of(self, soname: str) -> LibraryKind | None:
        return "standalone" if self.stem(soname) in STEMS else None

    def stem(self, soname: str) -> str:
        return re.sub(r"_[0-9]+$", "", super().stem(soname))  # amdhip64_7.dll

    def file_name_prefixes(self, os: str) -> list[str]:
        return [*STEMS, "libhipblas"] if os == "windows" else [f"lib{stem}" for stem in STEMS]


LIBRARIES = RocmLibraries()


def library_folders(search: SearchPath) -> LibraryFolders:
    of_packages = [
        path for site in search.import_folders for each in _UNDER_SITE_PACKAGES for path in recorded.glob(site, each)
    ]
    prefixes = [*filter(None, map(settings.path, ("ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"))), _USUAL_PREFIX]
    beneath = [path for prefix in prefixes for each in _UNDER_A_PREFIX for path in recorded.glob(prefix, each)]
    return LibraryFolders(of_packages, [*search.loader_path, *beneath, *search.standard_folders])


def find_libraries(folders: list[str], host: Host) -> list[HostLibrary]:
    found: dict[str, HostLibrary] = {}
    for folder in dict.fromkeys(map(os.path.realpath, folders)):
        for name in filter(is_library_name, recorded.names_in(folder, LIBRARIES.file_name_prefixes(host.os))):
            file = os.path.realpath(os.path.join(folder, name))
            if file not in found and (library := describe_library(os.path.join(folder, name), host)):
                found[file] = library
    return list(found.values())


def describe_library(path: str, host: Host) -> HostLibrary | None:
    try:
        binary = read_library(path)
    except FlavormanError:
        return None
    folder, soname = os.path.dirname(path), binary.soname or os.path.basename(path).lower()
    if not LIBRARIES.kind_of(soname) or (binary.os, binary.arch) != (host.os, host.arch):
        return None
    by_soname = os.path.join(folder, soname)
    version = version_in_file_name(os.path.realpath(path), soname)
    gfx = _targets_of_rocblas(folder) if LIBRARIES.stem(soname) == "rocblas" else []
    return HostLibrary(soname, by_soname if recorded.is_file(by_soname) else path, version, gfx=gfx)


def _targets_of_rocblas(folder: str) -> list[str]:
    """Lists the targets for which rocBLAS has a file of kernels. It aborts on any other GPU."""
    names = recorded.names_in(os.path.join(folder, "rocblas", "library"), starting=["TensileLibrary_"])
    named = (
        re.fullmatch(r"TensileLibrary_(?:lazy_)?(gfx[0-9a-f]{3,4}|gfx[0-9-]+-generic)\.dat", name) for name in names
    )
    return list(targets.in_order({match[1] for match in named if match}))
