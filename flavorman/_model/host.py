"""The host profile. Attributes are the keys of `flavorman detect --json`."""

from dataclasses import dataclass, field

ARCH_SPELLINGS = {"x86_64": "x86_64", "amd64": "x86_64", "x64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
OS_NAMES = {"linux": "Linux", "macos": "macOS", "windows": "Windows"}


@dataclass(frozen=True)
class Libc:
    name: str
    version: str | None


@dataclass(frozen=True)
class Driver:
    """NVIDIA's driver: its version, and the newest CUDA that it supports. None is unknown."""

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

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name}, {self.sm})" if self.name else f"GPU {self.index} ({self.sm})"


# A GPU as one accelerator sees it.
Device = Gpu


def target_of(device: Device) -> str:
    """Returns the name that code for this GPU is compiled under."""
    return device.sm


@dataclass(frozen=True)
class HostLibrary:
    soname: str
    path: str
    version: str | None = None
    cuda: str | None = None
    sass: list[str] = field(default_factory=list)
    ptx: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Host:
    """A machine, as far as it bears on which builds can run."""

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
    libraries: list[HostLibrary] = field(default_factory=list)
    missing_libraries: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def __str__(self) -> str:
        """The short form: `cu112/sm_61`, or `cpu`."""
        if not self.gpus:
            return "cpu"
        cuda = (self.driver and self.driver.cuda) or "?"
        return f"cu{cuda.replace('.', '')}/{','.join(gpu.sm for gpu in self.gpus)}"
