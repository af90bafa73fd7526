"""Knows NVIDIA's wheels: which one holds a library, which overwrite each other, and what to ask pip for."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._ground.accelerators.cuda import libraries, targets
from flavorman._ground.accelerators.cuda.library_records import RECORDS, SONAME_NUMBERS, STABLE_SONAMES, LibraryRecord
from flavorman._ground.base.versions import is_dotted, older
from flavorman._ground.model.host import Device

_FIRST_WITH_WHEELS = 11
_FIRST_WITH_ONE_CUPTI = 12
_FIRST_WITHOUT_SUFFIX = 13  # from this major on, the toolkit's wheels have no -cu13, and have a folder of their own
_PREFIXED = ("runtime", "nvrtc", "cupti", "nvcc")  # nvidia-cuda-runtime, but nvidia-cublas
_WITHOUT_A_LIBRARY = ("nvcc", "cccl", "crt")
_OF_NVIDIA = re.compile(r"(nvidia|cuda|cutensor|cuquantum|custatevec|cutensornet|tensorrt)(-.*)?")


class NvidiaWheel(NamedTuple):
    """The name of one of NVIDIA's wheels that has a CUDA suffix, such as nvidia-cudnn-cu12."""

    family: str  # such as nvidia-cudnn
    major: int  # the CUDA major

    @property
    def name(self) -> str:
        return f"{self.family}-cu{self.major}"


def is_nvidia_wheel(distribution: str) -> bool:
    """Returns whether a distribution's name is one of NVIDIA's, whether for a wheel of libraries or another product."""
    return _OF_NVIDIA.fullmatch(distribution) is not None


def holds_libraries(distribution: str) -> bool:
    """Returns whether a distribution is one of the wheels that hold the CUDA toolkit, cuDNN and similar libraries."""
    wheel = parse(distribution)
    short = (wheel.family if wheel else distribution).removeprefix("nvidia-").removeprefix("cuda-")
    known = {*(record.wheel or record.stem for record in RECORDS.values()), *_WITHOUT_A_LIBRARY}
    return distribution.startswith(("nvidia-", "cutensor")) and short in known


def parse(distribution: str) -> NvidiaWheel | None:
    """Parses a name with a CUDA suffix; None for any other.

    Wheels of one family share a folder, whatever their CUDA.
    """
    match = re.fullmatch(r"(nvidia-.+|cutensor)-cu([0-9]{2})", distribution)
    return NvidiaWheel(match[1], int(match[2])) if match else None


def major_of(distribution: str, path: str) -> int | None:
    """Returns the CUDA major that one of a wheel's files is for."""
    if wheel := parse(distribution):
        return wheel.major
    in_folder = re.search(r"nvidia[/\\]cu([0-9]{2})[/\\]", path)
    return int(in_folder[1]) if in_folder else None


def wheel_with(soname: str, major: int) -> str | None:
    """Names the distribution that has this library for a CUDA major; None if there is none."""
    record = libraries.record_of(soname)
    if not record or record.kind == "driver" or major < _FIRST_WITH_WHEELS or libraries.is_data(soname):
        return None
    if record.stem in SONAME_NUMBERS and libraries.soname_number(soname) != _number(record.stem, major, soname):
        return None  # such as CUDA 11.0's own cuSOLVER
    return _distribution(record, major)


def wheel_and_series_with(soname: str, major: int) -> tuple[str, int | None] | None:
    """Returns the distribution that holds a library, and the number that its versions start with, if that is known.

    Unlike `wheel_with`, this also answers for a CUDA major that the tables do not have yet.
    """
    record, number = libraries.record_of(soname), libraries.soname_number(soname).partition(".")[0]
    if not record or record.kind == "driver" or major < _FIRST_WITH_WHEELS or libraries.is_data(soname):
        return None
    is_known = record.stem == "cudnn" or major in SONAME_NUMBERS.get(record.stem, ())
    distribution = _distribution(record, major)
    if record.version_is_toolkits:
        return distribution, major
    if is_known and number.isdecimal() and len(number) < 3:
        return distribution, int(number)
    return distribution, None


def in_another_major(soname: str, major: int) -> str:
    """Returns the soname of the same library in another CUDA major; the same soname if no other is known."""
    record, number = libraries.record_of(soname), libraries.soname_number(soname)
    if not record or not number:
        return soname
    known = _number(record.stem, major, soname) if record.stem in SONAME_NUMBERS else None
    follows_toolkit = record.soname_has_toolkit or record.version_is_toolkits
    start, _, end = soname.rpartition(number)
    if known:
        return start + known + end
    return start + str(major) + end if follows_toolkit else soname


def _distribution(record: LibraryRecord, major: int) -> str:
    short = record.wheel or record.stem
    family = short if short == "cutensor" else f"nvidia-{'cuda-' if short in _PREFIXED else ''}{short}"
    return family if record.kind == "toolkit" and major >= _FIRST_WITHOUT_SUFFIX else NvidiaWheel(family, major).name


def requirement_for(soname: str, major: int) -> str | None:
    """Returns the pip requirement for a library, with a version wherever the name alone does not decide the soname."""
    name = wheel_with(soname, major)
    stem = libraries.stem(soname).partition("_")[0]  # a part has the stem of the library that opens it
    number = libraries.soname_number(soname)
    if not name or (parse(name) and stem != "cudnn"):
        return name
    if stem in SONAME_NUMBERS:
        number, _ = SONAME_NUMBERS[stem][major]
    return f"{name}=={number}.*" if stem == "cudnn" or stem in SONAME_NUMBERS else name


def name_in_major(family: str, major: int) -> str:
    """Returns what a wheel such as nvidia-cublas is called for a CUDA major."""
    stem = family.removeprefix("nvidia-").removeprefix("cuda-")
    is_standalone = any(each.kind == "standalone" and stem == (each.wheel or each.stem) for each in RECORDS.values())
    return NvidiaWheel(family, major).name if is_standalone or major < _FIRST_WITHOUT_SUFFIX else family


def toolkit_sonames(major: int, os: str) -> list[str]:
    """Lists the sonames of the toolkit's libraries that most packages use."""
    names = ("cublasLt" if stem == "cublaslt" else stem for stem in SONAME_NUMBERS)
    return list(filter(None, (soname_for(name, major, os) for name in names)))


def usual_cudnn(major: int) -> str:
    return "9" if major > 11 else "8"


def sonames_in(distribution: str, major: int, os: str, version: str = "") -> list[str]:
    """Lists the libraries that a wheel is known to hold."""
    cudnn = soname_for("cudnn", major, os, version.partition(".")[0] if is_dotted(version) else usual_cudnn(major))
    others = filter(None, [cudnn, soname_for("cupti", major, os)])
    known = [*toolkit_sonames(major, os), *others, *(STABLE_SONAMES if os == "linux" else ())]
    return [soname for soname in known if wheel_with(soname, major) == distribution]


def folder_of(distribution: str, major: int, os: str) -> str:
    """Returns the folder in which a wheel puts its libraries, relative to site-packages."""
    wheel = parse(distribution)
    name = wheel.family.removeprefix("nvidia-").replace("-", "_") if wheel else f"cu{major}"
    return f"nvidia/{name}/{'bin' if os == 'windows' else 'lib'}"


def major_version_in(soname: str) -> str | None:
    """Returns the major version in a soname, but only for a library whose newer releases drop GPUs.

    The releases of any other library need not be distinguished.
    """
    record = libraries.record_of(soname)
    return libraries.soname_number(soname) if record and record.drops_gpus else None


def last_before_dropping(soname: str) -> str:
    """Returns a specifier of the library's releases that have dropped no GPU."""
    record = libraries.record_of(soname)
    if not record or not record.drops_gpus:
        return ""
    since, _ = record.drops_gpus
    return f"<{since}"


def dropped(gpus: Iterable[Device], soname: str, version: str) -> list[Device]:
    """Lists the GPUs that this release of a library no longer supports."""
    record = libraries.record_of(soname)
    if not record or not record.drops_gpus:
        return []
    since, lowest = record.drops_gpus
    if older(version, since):
        return []
    return [gpu for gpu in gpus if gpu.api == "cuda" and targets.parse(gpu.target).capability < lowest]


def soname_for(name: str, major: int, os: str, number: str | None = None) -> str | None:
    """Returns the soname of a library such as cublasLt. `number` is for a library with a version of its own."""
    if name == "cupti":  # CUPTI's name also had the minor before CUDA 12, and has a date on Windows
        number = str(major) if os == "linux" and major >= _FIRST_WITH_ONE_CUPTI else None
    on_linux, on_windows = SONAME_NUMBERS.get(name.lower(), {}).get(major, (number, number))
    if not on_linux:
        return None
    return f"{name.lower()}64_{on_windows}.dll" if os == "windows" else f"lib{name}.so.{on_linux}"


def _number(stem: str, major: int, soname: str) -> str | None:
    on_linux, on_windows = SONAME_NUMBERS[stem].get(major, (None, None))
    return on_windows if soname.endswith(".dll") else on_linux
