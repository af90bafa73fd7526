"""The values that make up a host profile. Their attributes are the keys of `flavorman detect --json`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

ARCH_SPELLINGS = {"x86_64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
API_NAMES = {"cuda": "CUDA", "rocm": "ROCm", "metal": "Metal", "xpu": "XPU", "vulkan": "Vulkan"}
OS_NAMES = {"linux": "Linux", "macos": "macOS", "windows": "Windows"}


@dataclass(frozen=True)
class Libc:
    name: str
    version: str | None


@dataclass(frozen=True)
class Driver:
    """NVIDIA's driver: its version, and the newest CUDA that it supports. None means unknown."""

    version: str | None
    cuda: str | None

    def __str__(self) -> str:
        if self.version and self.cuda:
            return f"driver {self.version} (CUDA {self.cuda})"
        return f"driver {self.version}" if self.version else f"a CUDA {self.cuda} driver"


@dataclass(frozen=True)
class Gpu:
    """An NVIDIA GPU: its CUDA ordinal, its name, and its compute capability written as `sm_80`."""

    index: int
    name: str
    sm: str
    memory: int | None = field(default=None, compare=False)  # in bytes
    pci: str | None = field(default=None, compare=False)
    uuid: str | None = field(default=None, compare=False)

    # These attributes let a `Gpu` be used like an `ApiDevice`.
    api: ClassVar[str] = "cuda"
    kind: ClassVar[str] = "discrete"
    version: ClassVar[str | None] = None
    features: ClassVar[tuple[str, ...]] = ()

    @property
    def target(self) -> str:
        return self.sm

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name}, {self.sm})" if self.name else f"GPU {self.index} ({self.sm})"


@dataclass(frozen=True)
class ApiDevice:
    """A GPU as ROCm, XPU, Vulkan or Metal shows it. `pci` and `uuid` identify a card that two APIs both show."""

    api: str
    index: int  # in that API's own order
    name: str = ""
    kind: str = "discrete"  # or integrated, or software
    target: str = ""  # ROCm's, such as gfx1100; or Intel's family, such as bmg
    features: tuple[str, ...] = ()  # the modes that it is in, such as xnack-
    version: str | None = None  # the Vulkan version that it supports
    memory: int | None = None
    pci: str | None = None
    uuid: str | None = None
    _maker: str | None = field(default=None, compare=False, repr=False)  # known only just after a Vulkan probe

    def __str__(self) -> str:
        about = ", ".join(filter(None, [self.name, "" if self.target in self.name else self.target]))
        return f"{API_NAMES.get(self.api, self.api)} device {self.index}" + (f" ({about})" if about else "")


# A GPU as one accelerator sees it.
Device = Gpu | ApiDevice


@dataclass(frozen=True)
class KernelCard:
    """A card as the kernel shows it, even with no compute driver installed. It is not part of a profile."""

    maker: str
    pci: str | None
    is_weak: bool  # True for an integrated GPU that is not used unless the user asks for it
    model: str = ""

    def __str__(self) -> str:
        about = ", ".join(filter(None, [self.model, f"PCI {self.pci}" if self.pci else ""]))
        return f"an {self.maker} GPU" + (f" ({about})" if about else "")


def words_for(indexes: Sequence[int], api: str = "cuda") -> str:
    """Names some devices of one API, as in `GPUs 0, 1`. With no devices, returns `the CPU`."""
    if not indexes:
        return "the CPU"
    noun = "GPU" if api == "cuda" else f"{API_NAMES.get(api)} device"
    plural = "s" if len(indexes) > 1 else ""
    return f"{noun}{plural} {', '.join(map(str, indexes))}"


def target_of(device: Device) -> str:
    """Returns the name that code for this GPU is compiled under."""
    return device.target or API_NAMES.get(device.api, device.api)


@dataclass(frozen=True)
class HostLibrary:
    """A library that is installed on a host, with its version and the GPU code that it holds."""

    soname: str
    path: str
    version: str | None = None
    cuda: str | None = None
    sass: list[str] = field(default_factory=list)
    ptx: list[str] = field(default_factory=list)
    gfx: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a GPU driver on a host."""

    code: str
    message: str
    api: str = "cuda"  # the API whose driver has the problem


@dataclass(frozen=True, kw_only=True)
class Host:
    """A machine's profile: the facts that decide which builds can run on it."""

    schema: int = 1
    os: str
    arch: str
    os_version: str | None = None
    jetson: bool = False
    libc: Libc | None = None
    glibcxx: str | None = None
    cpu_features: list[str] = field(default_factory=list)
    driver: Driver | None = None
    gpus: list[Gpu] = field(default_factory=list)
    devices: list[ApiDevice] = field(default_factory=list)
    libraries: list[HostLibrary] = field(default_factory=list)
    missing_libraries: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def __str__(self) -> str:
        """Returns the short form: `cu112/sm_61`, `gfx1100`, `vulkan`, `metal` or `cpu`."""
        if not self.gpus:
            real = [device for device in self.devices if device.kind == "discrete" or device.api == "metal"]
            real = [device for device in real if device.api != "xpu" or not devices_of(self, "rocm")]
            if not real:
                return "cpu"
            return ",".join(device.target for device in real if device.target) or real[0].api
        cuda = self.driver.cuda if self.driver and self.driver.cuda else "?"
        return f"cu{cuda.replace('.', '')}/{','.join(gpu.sm for gpu in self.gpus)}"


# A machine as a caller names it: a `Host`, a short form or a profile's path. None means this machine.
GivenHost = Host | str | os.PathLike[str] | None


def all_devices(host: Host) -> list[Device]:
    return [*host.gpus, *host.devices]


def devices_of(host: Host, api: str) -> list[Device]:
    return [device for device in all_devices(host) if device.api == api]


def problems_of(host: Host, api: str) -> list[Problem]:
    return [problem for problem in host.problems if problem.api == api]


def pci_address(text: str) -> str:
    """Returns a PCI address in the form 0000:03:00.0. Also accepts nvidia-smi's longer domain, or no domain."""
    match = re.fullmatch(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", text.strip().lower())
    if not match:
        raise ValueError(f"'{text}' is not a PCI address such as 0000:03:00.0")
    return f"{int(match[1] or '0', 16):04x}:{match[2]}"
