"""What an accelerator must supply. The rest of flavorman speaks of GPUs only through this.

Each part is a module or an object, which mypy holds against its protocol here. plain.py has defaults.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.documents import Table
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.fit import Coverage, Incompatibility
from flavorman._ground.model.fixes import Fix
from flavorman._ground.model.host import ApiDevice, Device, Host, HostLibrary, KernelCard
from flavorman._ground.model.requirements import GpuCode, Need

if TYPE_CHECKING:
    from flavorman._ground.stamping import Watch

# A toolkit's libraries break when copies from two toolkits meet. A standalone one is released apart, and a part
# is opened by one of those, and must come from the same place.
LibraryKind = Literal["driver", "toolkit", "standalone", "part"]


class VendorLibraries(Protocol):
    """What the names and places of the vendor's libraries tell."""

    def kind_of(self, soname: str) -> LibraryKind | None: ...

    def stem(self, soname: str) -> str:
        """Returns the library's name with no version, the same on every system."""

    def file_name_starts(self, os: str) -> list[str]:
        """Lists, in lower case, how the names of all the vendor's libraries start."""

    def is_data(self, soname: str) -> bool:
        """Tells whether a need is for a file that is read, and never loaded."""

    def is_opened_later_by(self, soname: str, name: str) -> bool:
        """Tells whether the file `name` is one that this library opens by itself, from its own folder."""

    def supported_code(self, soname: str, version: str | None, code: GpuCode) -> GpuCode:
        """Returns the code in a library's bytes, less the targets that its maker does not stand behind."""

    def installation(self, path: str) -> str:
        """Returns the toolkit, prefix or set of wheels that a library's file belongs to."""


class Rules(Protocol):
    """Which code runs on which machine. These are pure functions."""

    def devices(self, host: Host) -> Sequence[Device]: ...

    def why_no_device(self, host: Host) -> str: ...

    def code_of(self, copy: HostLibrary) -> GpuCode: ...

    def coverage(self, code: GpuCode, device: Device, host: Host) -> Coverage: ...

    def incompatibilities(
        self, code: GpuCode, coverage: Mapping[Device, Coverage], host: Host
    ) -> list[Incompatibility]:
        """Returns `no-gpu`, `driver-too-old` and `gpu-architecture`, where they apply."""

    def why_left_out(self, code: GpuCode, device: Device, host: Host) -> Incompatibility:
        """Says why code that runs on some of the GPUs does not on this one."""

    def compile_warning(self, devices: Sequence[Device]) -> str:
        """Returns what follows a build's name, where the driver must compile its code for these GPUs."""

    def driver_wanted(self, code: GpuCode, host: Host) -> str | None:
        """Names the driver that the code needs, if this one falls short."""

    def is_newer_than_driver(self, code: GpuCode, host: Host) -> bool: ...

    def with_driver_for(self, code: GpuCode, host: Host) -> Host:
        """Returns the machine as it would be with the oldest driver that runs the code."""

    def can_share_a_process(self, toolkit: str, other: str) -> bool: ...

    def assume_toolkit(self, code: GpuCode, host: Host) -> GpuCode:
        """Fills in the likeliest toolkit, for a custom build whose bytes do not tell."""

    def with_a_compiler(self, code: GpuCode) -> GpuCode:
        """Adds the targets that its toolkit compiles for, for a package that makes its kernels as it runs."""

    def toolkit_fix(self, code: GpuCode | None, needs: Sequence[Need], host: Host) -> Fix: ...


class ManifestKeys(Protocol):
    """The accelerator's keys in a manifest's entries, and its flavors' names."""

    @property
    def KEYS(self) -> tuple[str, ...]: ...

    def read_build(self, table: Table, flavor: str) -> GpuCode | None: ...

    def read_runtime(self, table: Table) -> GpuCode | None: ...

    def keys_of(self, code: GpuCode | None) -> dict[str, Any]:
        """Returns the keys that binaries decide, for a manifest or for JSON."""

    def in_brief(self, code: GpuCode) -> str:
        """Returns its targets, for a table."""

    def flavor_name(self, code: GpuCode) -> str: ...

    def flavor_family(self, code: GpuCode) -> str: ...


class CodeReader(Protocol):
    def code_size(self, library: Library) -> int:
        """Returns about how many bytes of code it has, without reading them."""

    def read_gpu_code(self, libraries: Mapping[str, Library]) -> GpuCode | None:
        """Reads the code in these files, taken together; None if they have nothing to do with the accelerator."""


class SearchPath(NamedTuple):
    """Where libraries are looked for on this machine."""

    import_folders: list[str]
    python_prefix: str
    loader_path: list[str]  # as the process started with it, then what it has set since
    standard_folders: list[str]
    # Given files that a probe mapped, returns the caller's own copies of them, and a sentence that names those.
    callers_copies: Callable[[Sequence[str]], tuple[dict[str, str], str]] = lambda mapped: ({}, "")
    kernel_cards: Sequence[KernelCard] = ()


class ProbeResult(NamedTuple):
    host: Host  # with this accelerator's driver, devices and problems added
    preload: list[str]  # the working driver, where the loader would not find it by name
    mapped: list[str]  # every file that a probe mapped
    chosen: Sequence[Device] = ()  # that the user has named in a variable of the engines'
    not_to_be_started: Sequence[Device] = ()  # in a trial
    held: Sequence[str] = ()  # the sonames of the driver's libraries of which the caller holds other copies
    stand_ins: Sequence[tuple[Device, ApiDevice]] = ()  # a device, and the same card as another driver shows it


class LibraryFolders(NamedTuple):
    of_packages: list[str]  # where this Python's own packages take theirs from
    others: list[str]


class Detector(Protocol):
    """Looks at this machine. Every read goes through `recorded`, and the driver is asked through `questions`."""

    def watches(self, os: str) -> "list[Watch]":
        """Lists what the driver's answer depends on, beside the files that are read."""

    def depends_on(self) -> list[str]:
        """Names the accelerators that must be probed before it, as things are."""

    def probe(self, host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult: ...

    def library_folders(self, search: SearchPath) -> LibraryFolders: ...

    def find_libraries(self, folders: list[str], host: Host) -> list[HostLibrary]: ...

    def describe_library(self, path: str, host: Host) -> HostLibrary | None:
        """Describes one file, whatever it is called."""


class Accelerator(NamedTuple):
    name: str  # also the manifest's key for the toolkit's version
    title: str  # in sentences
    libraries: VendorLibraries
    rules: Rules
    entries: ManifestKeys
    reader: CodeReader
    detector: Detector
    visibility_variable: str | None  # that chooses the devices; a trial sets it to -1, which hides them all
    makers: tuple[str, ...] = ()  # whose cards it drives, given its driver
    tier: int = 2  # the makers' own APIs rank above Vulkan
