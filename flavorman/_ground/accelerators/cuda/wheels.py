"""NVIDIA's wheels: which holds a library, which overwrite each other, and what to ask pip for."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._ground.accelerators.cuda import libraries, targets
from flavorman._ground.accelerators.cuda.library_records import LASTING_SONAMES, RECORDS, SONAME_NUMBERS, LibraryRecord
from flavorman._ground.base.versions import is_dotted, older
from flavorman._ground.model.host import Device

_FIRST_WITH_WHEELS = 11
_FIRST_WITH_ONE_CUPTI = 12
_FIRST_WITHOUT_SUFFIX = 13  # from here the toolkit's wheels have no -cu13, and a folder of their own
_PREFIXED = ("runtime", "nvrtc", "cupti", "nvcc")  # nvidia-cuda-runtime, but nvidia-cublas
_WITHOUT_A_LIBRARY = ("nvcc", "cccl", "crt")
_OF_NVIDIA = re.compile(r"(nvidia|cuda|cutensor|cuquantum|custatevec|cutensornet|tensorrt)(-.*)?")


class NvidiaWheel(NamedTuple):
    family: str  # such as nvidia-cudnn
    major: int  # of CUDA

    @property
    def name(self) -> str:
        return f"{self.family}-cu{self.major}"


def is_nvidias(distribution: str) -> bool:
    """Goes by its name alone, which NVIDIA's products share with the wheels of its libraries."""
    return _OF_NVIDIA.fullmatch(distribution) is not None


def holds_libraries(distribution: str) -> bool:
    """Returns whether it is one of the wheels that the CUDA toolkit, cuDNN and their like are published in."""
    wheel = parse(distribution)
    short = (wheel.family if wheel else distribution).removeprefix("nvidia-").removeprefix("cuda-")
    known = {*(record.wheel or record.stem for record in RECORDS.values()), *_WITHOUT_A_LIBRARY}
    return distribution.startswith(("nvidia-", "cutensor")) and short in known


def parse(distribution: str) -> NvidiaWheel | None:
    """Reads a name with a CUDA suffix. Such wheels of one family share a folder, whatever their CUDA."""
    match = re.fullmatch(r"(nvidia-.+|cutensor)-cu([0-9]{2})", distribution)
    return NvidiaWheel(match[1], int(match[2])) if match else None


def major_of(distribution: str, path: str) -> int | None:
    """Returns the CUDA major that one of a wheel's files is for."""
    if wheel := parse(distribution):
        return wheel.major
    in_folder = re.search(r"nvidia[/\\]cu([0-9]{2})[/\\]", path)
    return int(in_folder[1]) if in_folder else None


def holding(soname: str, major: int) -> str | None:
    """Names the distribution that has this library for a CUDA major; None if there is none."""
    record = libraries.record_of(soname)
    if not record or record.kind == "driver" or major < _FIRST_WITH_WHEELS or libraries.is_data(soname):
        return None
    if record.stem in SONAME_NUMBERS and libraries.soname_number(soname) != _number(record.stem, major, soname):
        return None  # such as CUDA 11.0's own cuSOLVER
    return _distribution(record, major)


def wheel_with(soname: str, major: int) -> tuple[str, int | None] | None:
    """Names the distribution, also for a CUDA that is not known yet, and the number that its versions start with."""
    record, number = libraries.record_of(soname), libraries.soname_number(soname).partition(".")[0]
    if not record or record.kind == "driver" or major < _FIRST_WITH_WHEELS or libraries.is_data(soname):
        return None
    is_known = record.stem == "cudnn" or major in SONAME_NUMBERS.get(record.stem, ())
    is_telling = is_known and number.isdecimal() and len(number) < 3
    return _distribution(record, major), major if record.version_is_toolkits else int(number) if is_telling else None


def in_another_major(soname: str, major: int) -> str:
    """Returns what the same library is opened as there; the same name, where nothing tells of another."""
    record, number = libraries.record_of(soname), libraries.soname_number(soname)
    if not record or not number:
        return soname
    known = _number(record.stem, major, soname) if record.stem in SONAME_NUMBERS else None
    follows_toolkit = record.soname_has_toolkit or record.version_is_toolkits
    start, _, end = soname.rpartition(number)
    return start + (known or (str(major) if follows_toolkit else number)) + end


def _distribution(record: LibraryRecord, major: int) -> str:
    short = record.wheel or record.stem
    family = short if short == "cutensor" else f"nvidia-{'cuda-' if short in _PREFIXED else ''}{short}"
    return family if record.kind == "toolkit" and major >= _FIRST_WITHOUT_SUFFIX else NvidiaWheel(family, major).name


def requirement_for(soname: str, major: int) -> str | None:
    """Bounds the version where the name alone does not fix the soname."""
    name = holding(soname, major)
    stem, number = libraries.stem(soname).partition("_")[0], libraries.soname_number(soname)  # a part goes by its whole
    if not name or (parse(name) and stem != "cudnn"):
        return name
    if stem in SONAME_NUMBERS:
        number = SONAME_NUMBERS[stem][major][0]
    return f"{name}=={number}.*" if stem == "cudnn" or stem in SONAME_NUMBERS else name


def name_in_major(family: str, major: int) -> str:
    """Returns what a wheel such as nvidia-cublas is called for a CUDA major."""
    stem = family.removeprefix("nvidia-").removeprefix("cuda-")
    is_standalone = any(each.kind == "standalone" and stem == (each.wheel or each.stem) for each in RECORDS.values())
    return NvidiaWheel(family, major).name if is_standalone or major < _FIRST_WITHOUT_SUFFIX else family


def toolkit_sonames(major: int, os: str) -> list[str]:
    """Lists those of the toolkit's libraries that most packages use."""
    names = ("cublasLt" if stem == "cublaslt" else stem for stem in SONAME_NUMBERS)
    return list(filter(None, (soname_for(name, major, os) for name in names)))


def usual_cudnn(major: int) -> str:
    return "9" if major > 11 else "8"


def sonames_in(distribution: str, major: int, os: str, version: str = "") -> list[str]:
    """Lists the libraries that a wheel is known to hold."""
    cudnn = soname_for("cudnn", major, os, version.partition(".")[0] if is_dotted(version) else usual_cudnn(major))
    others = filter(None, [cudnn, soname_for("cupti", major, os)])
    known = [*toolkit_sonames(major, os), *others, *(LASTING_SONAMES if os == "linux" else ())]
    return [soname for soname in known if holding(soname, major) == distribution]


def folder_of(distribution: str, major: int, os: str) -> str:
    """Returns where a wheel puts its libraries, from the import folder."""
    wheel = parse(distribution)
    name = wheel.family.removeprefix("nvidia-").replace("-", "_") if wheel else f"cu{major}"
    return f"nvidia/{name}/{'bin' if os == 'windows' else 'lib'}"


def major_version_in(soname: str) -> str | None:
    """Returns what the library's own version starts with, for one whose releases drop GPUs and so are told apart."""
    record = libraries.record_of(soname)
    return libraries.soname_number(soname) if record and record.drops_gpus else None


def last_before_dropping(soname: str) -> str:
    """Returns a specifier of the library's releases that have dropped no GPU."""
    record = libraries.record_of(soname)
    return f"<{record.drops_gpus[0]}" if record and record.drops_gpus else ""


def dropped(gpus: Iterable[Device], soname: str, version: str) -> list[Device]:
    """Lists those that this release of a library no longer supports."""
    record = libraries.record_of(soname)
    if not record or not record.drops_gpus or older(version, record.drops_gpus[0]):
        return []
    return [gpu for gpu in gpus if gpu.api == "cuda" and targets.parse(gpu.target).capability < record.drops_gpus[1]]


def soname_for(name: str, major: int, os: str, number: str | None = None) -> str | None:
    """Returns what a library such as cublasLt is opened as. `number` is for one with a version of its own."""
    if name == "cupti":  # whose name had the minor too before CUDA 12, and has a date on Windows
        number = str(major) if os == "linux" and major >= _FIRST_WITH_ONE_CUPTI else None
    on_linux, on_windows = SONAME_NUMBERS.get(name.lower(), {}).get(major, (number, number))
    if not on_linux:
        return None
    return f"{name.lower()}64_{on_windows}.dll" if os == "windows" else f"lib{name}.so.{on_linux}"


def _number(stem: str, major: int, soname: str) -> str | None:
    return SONAME_NUMBERS[stem].get(major, (None, None))[soname.endswith(".dll")]
