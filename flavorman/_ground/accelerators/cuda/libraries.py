"""Recognises NVIDIA's libraries by their names and paths."""

import re
from collections.abc import Iterable
from functools import lru_cache

from flavorman._ground.accelerators.cuda import targets
from flavorman._ground.accelerators.cuda.library_records import PARTS, RECORDS, LibraryRecord
from flavorman._ground.accelerators.protocol import LibraryKind
from flavorman._ground.base.versions import is_dotted, older
from flavorman._ground.model.requirements import GpuCode

_LIBRARY_FOLDER = re.compile(
    r"(?:(?<=/nvidia)/[^/]+(?:/cu[0-9]+)?|/targets/[^/]+|/extras/CUPTI|/nvvm)?/(?:lib|lib64|bin|bin/x64|bin/x86_64)$"
)
_PART_OF_THE_HPC_SDK = re.compile(r"/math_libs(?=(/[0-9.]+)?$)")  # math_libs/ lies beside cuda/, in the same release


@lru_cache(maxsize=1024)
def stem(soname: str) -> str:
    """Returns a library's bare name, such as `cublas` for libcublas.so.12 and for cublas64_12.dll."""
    name = soname.lower()
    if name.endswith(".dll"):
        return re.sub(r"(64)?(_[0-9]+)*\.dll$", "", name)
    return name.removeprefix("lib").split(".")[0]


@lru_cache(maxsize=1024)
def record_of(soname: str) -> LibraryRecord | None:
    name = stem(soname)
    return RECORDS.get(name) or next((part for part in PARTS if name.startswith(part.stem)), None)


def kind_of(soname: str) -> LibraryKind | None:
    record = record_of(soname)
    if record and soname in record.ships_apart:
        return "standalone"
    return record.kind if record else None


def file_name_prefixes(os: str) -> list[str]:
    stems = [*RECORDS, *(part.stem for part in PARTS)]
    # NVSHMEM's plugins have no `lib`.
    return stems if os == "windows" else [*(f"lib{name}" for name in stems), "nvshmem_"]


def is_data(soname: str) -> bool:
    return soname.endswith(".bc")


def is_opened_later_by(soname: str, name: str) -> bool:
    """Returns whether the file `name` is a part that this library opens, as libcudnn.so.9 does libcudnn_ops.so.9."""
    record = record_of(soname)
    if not record or not record.parts or not stem(name).startswith(record.parts) or ".alt" in name:
        return False
    own, other = (re.search(r"(?:\.so\.|64_)(1[0-9]|[0-9])", each) for each in (soname, name))
    return bool(own and other and own[1] == other[1])


def parts_among(names: Iterable[str], soname: str) -> list[str]:
    """Picks a library's parts from the names in its bytes. cuDNN 9 has them there with no version, which is added."""
    number = soname_number(soname).partition(".")[0]
    versioned = (f"{name}.{number}" if name.endswith(".so") else name for name in names)
    return sorted({name for name in versioned if kind_of(name) == "part" and is_opened_later_by(soname, name)})


def soname_number(soname: str) -> str:
    """Returns the number in a soname, such as `11.2` for libnvrtc.so.11.2, and `112_0` for nvrtc64_112_0.dll."""
    match = re.search(r"\.so\.([0-9.]+)$|_([0-9_]+)\.dll$", soname)
    if not match:
        return ""
    on_linux, on_windows = match.groups()
    return on_linux or on_windows


def cuda_in_soname(soname: str) -> str | None:
    """Returns the CUDA version that a soname proves: the major and minor up to CUDA 10, and then the major alone."""
    match = re.search(r"\.so\.([0-9]+)(?:\.([0-9]))?$|_(1[0-9])([0-9]?)(?:_0)?\.dll$", soname)
    record = record_of(soname)
    if not record or not record.soname_has_toolkit or not match:
        return None
    linux_major, linux_minor, windows_major, windows_minor = match.groups()
    major, minor = linux_major or windows_major, linux_minor or windows_minor
    return f"{major}.{minor}" if minor and int(major) <= 10 else major


def supported_code(soname: str, version: str | None, code: GpuCode) -> GpuCode:
    """Returns the code in a library's bytes, without the targets that this release does not support."""
    record = record_of(soname)
    if not record or not record.drops_gpus or not version or not is_dotted(version):
        return code
    since, lowest = record.drops_gpus
    if older(version, since):
        return code
    supported = [name for name in code.machine_code if targets.parse(name).capability >= lowest]
    return code._replace(machine_code=tuple(supported))


def installation(path: str) -> str:
    """Returns the toolkit, conda prefix or set of wheels that a library's file belongs to."""
    folder = path.replace("\\", "/").rpartition("/")[0]
    return _PART_OF_THE_HPC_SDK.sub("/cuda", _LIBRARY_FOLDER.sub("", folder))
