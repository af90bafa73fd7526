"""Finds the CUDA libraries that are installed, and works out their versions without loading them."""

import os
import re
from dataclasses import replace

from flavorman._ground.accelerators.cuda import libraries, places
from flavorman._ground.accelerators.cuda.library_records import LibraryRecord
from flavorman._ground.accelerators.cuda.reader import read_gpu_code
from flavorman._ground.accelerators.protocol import LibraryFolders, SearchPath
from flavorman._ground.base import recorded, settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import is_library_name, version_in_file_name
from flavorman._ground.base.versions import major, newest
from flavorman._ground.binary.library import read_library
from flavorman._ground.model.host import Host, HostLibrary

_UNDER_A_PREFIX = ("", "lib64", "lib", "targets/*/lib", "extras/CUPTI/lib64", "bin", "bin/x64", "Library/bin")
_UNDER_SITE_PACKAGES = (
    "nvidia/*/lib",
    "nvidia/*/bin",
    "nvidia/*/bin/x86_64",
    "cutensor/lib",
    "cutensor/bin",
    "cuquantum/lib",
    "torch/lib",  # torch's wheels for Windows, and its old ones for Linux, bundle their own copies
)
_DISTRIBUTION = re.compile(r"(?:nvidia_)?(?:cuda_)?([a-z]+?)(?:_cu([0-9]+))?-([0-9.]*[0-9]).*\.dist-info")
_LONGEST_TEXT = 1 << 20


def library_folders(search: SearchPath) -> LibraryFolders:
    """Returns the folders to search for CUDA's libraries.

    Wheels and conda's packages link to the copies beside them, whatever the loader path says, so those folders are
    listed separately.
    """
    of_packages = [folder for site in search.import_folders for folder in _beneath(site, _UNDER_SITE_PACKAGES)]
    if recorded.is_folder(os.path.join(search.python_prefix, "conda-meta")):
        of_packages += _beneath(search.python_prefix, _UNDER_A_PREFIX)
    others = list(search.loader_path)
    for variable in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        if prefix := settings.path(variable):
            others += _beneath(prefix, _UNDER_A_PREFIX)
    if os.name == "posix":
        others += [*search.standard_folders, places.USUAL_TOOLKIT_FOLDER]
    return LibraryFolders(of_packages, others)


def _beneath(root: str, patterns: tuple[str, ...]) -> list[str]:
    return [path for pattern in patterns for path in recorded.glob(root, pattern)]


def find_libraries(folders: list[str], host: Host) -> list[HostLibrary]:
    prefixes = libraries.file_name_prefixes(host.os)
    listed = {os.path.realpath(folder): recorded.names_in(folder, prefixes) for folder in folders}
    found: dict[str, HostLibrary] = {}
    for folder, all_names in listed.items():
        names = [
            name for name in all_names if is_library_name(name) and libraries.kind_of(name) not in (None, "driver")
        ]
        for name in names:
            file = os.path.realpath(os.path.join(folder, name))
            if file not in found and (library := _described(folder, name, names, host)):
                found[file] = library
    return _with_toolkit_versions(list(found.values()))


def describe_library(path: str, host: Host) -> HostLibrary | None:
    return _described(*os.path.split(path), [], host)


def name_library(path: str) -> HostLibrary | None:
    """Describes a library from file names and nearby metadata alone, without reading its code."""
    soname = os.path.basename(path)
    record = libraries.record_of(soname)
    return _by_its_names(path, soname, record) if record else None


def _described(folder: str, name: str, neighbours: list[str], host: Host) -> HostLibrary | None:
    """Describes a library, or returns None for a copy that could meet no need.

    Such a copy is damaged, incomplete, built for another machine, or a link-time stub.
    """
    try:
        binary = read_library(os.path.join(folder, name))
        soname = binary.soname or name.lower()
        record = libraries.record_of(soname)
        if not record or (binary.os, binary.arch) != (host.os, host.arch) or os.path.basename(folder) == "stubs":
            return None
        library = _by_its_names(os.path.join(folder, soname if soname in neighbours else name), soname, record)
        if record.parts and neighbours and _lacks_parts(library, record, neighbours):
            return None
        if record.kind == "part" or (record.kind == "toolkit" and library.cuda):
            return library
        return _with_its_code(library, neighbours)
    except FlavormanError:
        return None


def _lacks_parts(library: HostLibrary, record: LibraryRecord, neighbours: list[str]) -> bool:
    """Returns whether a library's folder lacks any of its parts.

    The parts differ by release. They are the files that the library's own bytes name, and those that its wheel lists.
    """
    site = os.path.dirname(libraries.installation(library.path))
    texts = [recorded.read_bytes(library.path, _LONGEST_TEXT).decode("latin-1")]
    wheels = _wheels_of(library.path, record)
    if len(wheels) == 1:
        texts.append(_text_of(os.path.join(site, wheels[0].group(), "RECORD")))
    named = re.findall(rf"\b(?:lib)?{record.parts}[a-z_]*(?:\.so|64_[0-9]+\.dll)", " ".join(texts))
    present = {libraries.stem(name) for name in neighbours if libraries.is_opened_later_by(library.soname, name)}
    return not set(map(libraries.stem, named)) <= present


def _by_its_names(path: str, soname: str, record: LibraryRecord) -> HostLibrary:
    recorded.stamp(path)
    version, wheel_major = _from_wheel(path, record) or (_version_on_disk(path, soname, record), None)
    if record.version_is_toolkits and version and major(version) >= 8:
        return HostLibrary(soname, path, version, ".".join(version.split(".")[:2]))
    return HostLibrary(soname, path, version, libraries.cuda_in_soname(soname) or wheel_major)


def _with_its_code(library: HostLibrary, neighbours: list[str]) -> HostLibrary:
    """Adds the toolkit and the targets that the GPU code of a library and its parts shows."""
    folder, soname = os.path.dirname(library.path), library.soname
    parts = [os.path.join(folder, name) for name in neighbours if libraries.is_opened_later_by(soname, name)]
    files = {*map(os.path.realpath, [library.path, *parts])}
    code = read_gpu_code({path: read_library(path)._replace(needed=[]) for path in files})
    if not code:
        return library
    built_with = newest(library.cuda, code.toolkit)
    if libraries.kind_of(soname) == "toolkit":
        # A toolkit library's targets can mislead, and its compiler can be older than its toolkit. Only the major is
        # sure.
        return replace(library, cuda=str(major(built_with)) if built_with else None)
    sass = list(libraries.supported_code(soname, library.version, code).machine_code)
    return replace(library, cuda=built_with, sass=sass, ptx=list(code.portable_code))


def _wheels_of(path: str, record: LibraryRecord) -> list[re.Match[str]]:
    """Lists the dist-info folders of the wheels that may have installed this file."""
    site, package = os.path.split(libraries.installation(path))
    if package not in ("nvidia", "cutensor", "cuquantum"):
        return []
    named = map(_DISTRIBUTION.fullmatch, recorded.names_in(site, starting=["nvidia_", "cu"]))
    return [match for match in named if match and match[1] == (record.wheel or record.stem)]


def _from_wheel(path: str, record: LibraryRecord) -> tuple[str, str | None] | None:
    """Returns the version and CUDA major of the wheel that installed this file."""
    site, matches = os.path.dirname(libraries.installation(path)), _wheels_of(path, record)
    if not matches:
        return None
    # Wheels for several CUDA majors share folders and overwrite each other. The file's size in each wheel's RECORD
    # shows which wheel wrote it.
    listed = re.escape(os.path.relpath(path, site).replace("\\", "/")) + rf",[^,]*,{os.path.getsize(path)}\b"
    for match in matches:
        dist_info, cuda_major, version = match.group(0, 2, 3)
        if len(matches) == 1 or re.search(listed, _text_of(os.path.join(site, dist_info, "RECORD"))):
            in_folder = re.search(r"[/\\]cu([0-9]+)[/\\]", path[len(site) :])
            return version, cuda_major or (in_folder[1] if in_folder else None)
    return None


def _version_on_disk(path: str, soname: str, record: LibraryRecord) -> str | None:
    if version := version_in_file_name(os.path.realpath(path), soname):
        return version
    for header in record.version_headers:
        text = _text_of(os.path.join(os.path.dirname(path), header))
        numbers = re.findall(rf"#define {record.stem.upper()}_(?:MAJOR|MINOR|PATCHLEVEL) +([0-9]{{1,4}})", text)
        if len(numbers) == 3 and re.search(rf"[._]{numbers[0]}(\.dll)?$", soname):
            return ".".join(numbers)
    return None


def _text_of(path: str) -> str:
    return recorded.read_bytes(path, _LONGEST_TEXT).decode(errors="replace")


def _with_toolkit_versions(copies: list[HostLibrary]) -> list[HostLibrary]:
    """Gives each toolkit library the CUDA version of the cudart of the same major that it was installed with."""
    runtimes = [library for library in copies if libraries.stem(library.soname) == "cudart" and library.cuda]

    def completed(library: HostLibrary) -> HostLibrary:
        if libraries.kind_of(library.soname) != "toolkit" or "." in (library.cuda or ""):
            return library
        versions = {
            runtime.cuda
            for runtime in runtimes
            if libraries.installation(runtime.path) == libraries.installation(library.path)
            and library.cuda in (None, str(major(runtime.cuda or "0")))
        }
        return replace(library, cuda=versions.pop()) if len(versions) == 1 else library

    return [completed(library) for library in copies]
