"""Finds the CUDA libraries that are installed, and tells their versions without loading them."""

import glob
import os
import re
import sys
from dataclasses import replace

from flavorman._accelerators.cuda import libraries as cuda
from flavorman._accelerators.cuda import targets
from flavorman._base import export_note, settings
from flavorman._base.errors import FlavormanError
from flavorman._base.system_libraries import is_library_name
from flavorman._base.versions import is_dotted, major, newest
from flavorman._binary.library import read_gpu_code, read_library
from flavorman._host.systems import facts
from flavorman._model.host import HostLibrary
from flavorman._system import system

_UNDER_A_PREFIX = ("", "lib64", "lib", "targets/*/lib", "extras/CUPTI/lib64", "bin", "bin/x64", "Library/bin")
_UNDER_NVIDIAS_WHEELS = ("*/lib", "*/bin", "*/bin/x86_64")
_DISTRIBUTION = re.compile(r"nvidia_(?:cuda_)?([a-z]+?)(?:_cu([0-9]+))?-([0-9.]*[0-9]).*\.dist-info")
_DISTRIBUTION_OF = {"cudart": "runtime", "cublaslt": "cublas", "nvtoolsext": "nvtx", "cufftw": "cufft"}
_CUDNN_HEADERS = ("../include/cudnn_version.h", "../include/cudnn.h")


def search_folders() -> list[str]:
    """Folders that may hold CUDA libraries, the user's own choices first. Some need not exist."""
    # What a parent's flavorman put on the loader path is its own cache, and no part of the machine.
    handed_down = export_note.all_folders()
    folders = [folder for folder in facts.loader_path() if folder not in handed_down]
    own_prefix = [sys.prefix] if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else []
    for prefix in [*filter(None, map(settings.path, ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"))), *own_prefix]:
        folders += _beneath(prefix, _UNDER_A_PREFIX)
    for entry in settings.import_folders():
        if os.path.isdir(wheels := os.path.join(entry, "nvidia")):
            folders += [wheels, *_beneath(wheels, _UNDER_NVIDIAS_WHEELS)]
    return list(dict.fromkeys([*folders, *facts.standard_folders()]))


def _beneath(root: str, patterns: tuple[str, ...]) -> list[str]:
    found = []
    for pattern in patterns:
        matches = sorted(glob.glob(pattern, root_dir=root)) if "*" in pattern else [pattern]
        found += [os.path.normpath(os.path.join(root, match)) for match in matches]
    return found


def find_cuda_libraries(folders: list[str]) -> list[HostLibrary]:
    found: dict[str, HostLibrary] = {}
    for folder in dict.fromkeys(map(os.path.realpath, folders)):
        names = [name for name in _names_in(folder) if is_library_name(name) and cuda.is_cuda_family(name)]
        for name in names:
            file = os.path.realpath(os.path.join(folder, name))
            if file not in found and (library := _described(folder, name, names)):
                found[file] = library
    return _with_toolkit_versions(list(found.values()))


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _described(folder: str, name: str, neighbours: list[str]) -> HostLibrary | None:
    """None for a copy that could meet no need: damaged, for another machine, or a link-time stub."""
    try:
        binary = read_library(os.path.join(folder, name))
        if (binary.os, binary.arch) != (system.NAME, facts.machine()) or os.path.basename(folder) == "stubs":
            return None
        soname = binary.soname or name.lower()
        library = _by_its_names(os.path.join(folder, soname if soname in neighbours else name), soname)
        if cuda.stem(soname).startswith("cudnn_") or (cuda.is_toolkit(soname) and library.cuda):
            return library
        return _with_its_code(library, neighbours)
    except FlavormanError:
        return None


def _by_its_names(path: str, soname: str) -> HostLibrary:
    version, wheel_major = _from_wheel(path, soname) or (_version_on_disk(path, soname), None)
    if cuda.stem(soname) in cuda.VERSIONED_AS_TOOLKIT and version and major(version) >= 8:
        return HostLibrary(soname, path, version, ".".join(version.split(".")[:2]))
    return HostLibrary(soname, path, version, cuda.cuda_in_soname(soname) or wheel_major)


def _with_its_code(library: HostLibrary, neighbours: list[str]) -> HostLibrary:
    folder, soname = os.path.dirname(library.path), library.soname
    parts = [os.path.join(folder, name) for name in neighbours if cuda.is_opened_later_by(soname, name)]
    code = [read_gpu_code(path, read_library(path)) for path in {*map(os.path.realpath, [library.path, *parts])}]
    built_with = newest(library.cuda, *(each.cuda for each in code))
    if cuda.is_toolkit(soname):
        # Its targets can mislead, and its compiler can be older than its toolkit: only the major is sure.
        return replace(library, cuda=built_with and str(major(built_with)))
    sass = cuda.supported_sass(soname, library.version, targets.names("sm", (each.sass for each in code)))
    return replace(library, cuda=built_with, sass=sass, ptx=targets.names("compute", (each.ptx for each in code)))


def _from_wheel(path: str, soname: str) -> tuple[str, str | None] | None:
    """The version and CUDA major of the wheel that installed this file."""
    site, wheels = os.path.split(cuda.installation(path))
    if wheels != "nvidia":
        return None
    stem = cuda.stem(soname)
    wanted = _DISTRIBUTION_OF.get(stem, re.split("[_-]", stem)[0])
    matches = [m for name in _names_in(site) if (m := _DISTRIBUTION.fullmatch(name)) and m[1] == wanted]
    # Wheels for several CUDA majors share folders and overwrite each other; the record's size tells whose it is.
    listed = re.escape(os.path.relpath(path, site).replace("\\", "/")) + rf",[^,]*,{os.path.getsize(path)}\b"
    for match in matches:
        if len(matches) == 1 or re.search(listed, _text_of(os.path.join(site, match[0], "RECORD"))):
            in_folder = re.search(r"[/\\]cu([0-9]+)[/\\]", path[len(site) :])
            return match[3], match[2] or (in_folder[1] if in_folder else None)
    return None


def _version_on_disk(path: str, soname: str) -> str | None:
    in_name = os.path.basename(os.path.realpath(path)).partition(".so.")[2]
    if is_dotted(in_name) and in_name != soname.partition(".so.")[2]:
        return in_name
    for header in _CUDNN_HEADERS if cuda.stem(soname) == "cudnn" else ():
        text = _text_of(os.path.join(os.path.dirname(path), header))
        numbers = re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) +([0-9]{1,4})", text)
        if len(numbers) == 3 and re.search(rf"[._]{numbers[0]}(\.dll)?$", soname):
            return ".".join(numbers)
    return None


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(1 << 20)
    except OSError:
        return ""


def _with_toolkit_versions(libraries: list[HostLibrary]) -> list[HostLibrary]:
    """A toolkit library takes its CUDA version from the cudart of its major that it was installed with."""
    runtimes = [library for library in libraries if cuda.stem(library.soname) == "cudart" and library.cuda]

    def completed(library: HostLibrary) -> HostLibrary:
        if not cuda.is_toolkit(library.soname) or "." in (library.cuda or ""):
            return library
        versions = {
            runtime.cuda
            for runtime in runtimes
            if cuda.installation(runtime.path) == cuda.installation(library.path)
            and library.cuda in (None, str(major(runtime.cuda or "0")))
        }
        return replace(library, cuda=versions.pop()) if len(versions) == 1 else library

    return [completed(library) for library in libraries]
