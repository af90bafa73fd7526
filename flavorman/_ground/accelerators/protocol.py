"""Defines what an accelerator must supply. The rest of flavorman deals with GPUs through these protocols.

Each protocol is implemented by a module or an object, and an `Accelerator` collects them. `__init__.py` has the steps
for adding one. mypy checks each part against its protocol, and plain.py has defaults.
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

# "driver" libraries come with the driver. "toolkit" libraries break when copies from two toolkits are mixed. A
# "standalone" library is released separately from the toolkit. A "part" is opened by a standalone library, and must
# come from the same place.
LibraryKind = Literal["driver", "toolkit", "standalone", "part"]


class VendorLibraries(Protocol):
    """Recognises the vendor's libraries by their names and paths."""

    def kind_of(self, soname: str) -> LibraryKind | None:
        """Returns the kind of one of the vendor's libraries; None for any other library."""

    def stem(self, soname: str) -> str:
        """Returns the library's name with no version, the same on every system."""

    def file_name_prefixes(self, os: str) -> list[str]:
        """Lists the prefixes of the file names of all the vendor's libraries, in lower case."""

    def is_data(self, soname: str) -> bool:
        """Returns whether a needed file is data, which is read and never loaded."""

    def is_opened_later_by(self, soname: str, name: str) -> bool:
        """Returns whether the library `soname` opens the file `name` at run time, from its own folder."""

    def supported_code(self, soname: str, version: str | None, code: GpuCode) -> GpuCode:
        """Returns the code in a library's bytes, without the targets that its maker does not support."""

    def installation(self, path: str) -> str:
        """Returns the toolkit, prefix or set of wheels that a library's file belongs to."""


class Rules(Protocol):
    """Decides which code runs on which machine. Every method is a pure function."""

    def devices(self, host: Host) -> Sequence[Device]:
        """Lists the host's devices that this accelerator shows."""

    def why_no_device(self, host: Host) -> str:
        """Returns sentences that say why the host has no usable device."""

    def code_of(self, copy: HostLibrary) -> GpuCode:
        """Returns the GPU code that an installed library has."""

    def coverage(self, code: GpuCode, device: Device, host: Host) -> Coverage:
        """Returns whether, and how, the code runs on one device."""

    def incompatibilities(
        self, code: GpuCode, coverage: Mapping[Device, Coverage], host: Host
    ) -> list[Incompatibility]:
        """Lists the incompatibilities that apply, out of `no-gpu`, `driver-too-old` and `gpu-architecture`."""

    def why_left_out(self, code: GpuCode, device: Device, host: Host) -> Incompatibility:
        """Returns why code that runs on some of the GPUs does not run on this one."""

    def compile_warning(self, devices: Sequence[Device]) -> str:
        """Returns the warning that follows a build's name when the driver must compile its code for these GPUs."""

    def driver_wanted(self, code: GpuCode, host: Host) -> str | None:
        """Names the driver that the code needs; None unless the host's driver is too old."""

    def is_newer_than_driver(self, code: GpuCode, host: Host) -> bool:
        """Returns whether the code's toolkit is newer than the newest that the host's driver knows."""

    def with_driver_for(self, code: GpuCode, host: Host) -> Host:
        """Returns the machine as it would be with the oldest driver that runs the code."""

    def can_share_a_process(self, toolkit: str, other: str) -> bool:
        """Returns whether libraries for these two toolkit versions can be used together."""

    def assume_toolkit(self, code: GpuCode, host: Host) -> GpuCode:
        """Fills in the likeliest toolkit, for a custom build whose bytes do not show it."""

    def with_compilable_targets(self, code: GpuCode) -> GpuCode:
        """Adds the targets that the code's toolkit can compile, for a package that builds kernels at run time."""

    def toolkit_fix(self, code: GpuCode | None, needs: Sequence[Need], host: Host) -> Fix:
        """Returns the fix for a machine that lacks some of the vendor's libraries."""


class ManifestKeys(Protocol):
    """Reads and writes the accelerator's keys in a manifest's entries, and names its flavors."""

    @property
    def KEYS(self) -> tuple[str, ...]:
        """The names of the keys that belong to this accelerator."""

    def read_build(self, table: Table, flavor: str) -> GpuCode | None:
        """Returns a build's GPU code, or None if it has none for this accelerator."""

    def read_runtime(self, table: Table) -> GpuCode | None:
        """Returns a runtime's GPU code, or None if it has none for this accelerator."""

    def keys_of(self, code: GpuCode | None) -> dict[str, Any]:
        """Returns the keys whose values are read from binaries, for a manifest or for JSON."""

    def in_brief(self, code: GpuCode) -> str:
        """Returns a short description of the code's targets, for a table."""

    def flavor_name(self, code: GpuCode) -> str:
        """Returns the flavor of a build with this code, such as `cu124`."""

    def flavor_family(self, code: GpuCode) -> str:
        """Returns the name for all flavors with the same major version, such as `cu12`."""


class CodeReader(Protocol):
    """Finds the accelerator's code in binaries."""

    def code_size(self, library: Library) -> int:
        """Returns about how many bytes of GPU code a library has, without reading that code."""

    def read_gpu_code(self, libraries: Mapping[str, Library]) -> GpuCode | None:
        """Reads the code in these files, taken together; None if they have nothing to do with the accelerator."""


class SearchPath(NamedTuple):
    """Where libraries are looked for on this machine."""

    import_folders: list[str]
    python_prefix: str
    loader_path: list[str]  # the folders at the process's start, then those that it has added since
    standard_folders: list[str]
    # Given files that a probe mapped, returns the caller's own copies of them, and a sentence that names those.
    callers_copies: Callable[[Sequence[str]], tuple[dict[str, str], str]] = lambda mapped: ({}, "")
    kernel_cards: Sequence[KernelCard] = ()


class ProbeResult(NamedTuple):
    """What one accelerator's probe found."""

    host: Host  # with this accelerator's driver, devices and problems added
    preload: list[str]  # the working driver's files, if the loader would not find them by name
    mapped: list[str]  # every file that a probe mapped
    chosen: Sequence[Device] = ()  # the devices that the user has named in an engine's variable
    not_to_be_started: Sequence[Device] = ()  # the devices that a trial must not start
    held: Sequence[str] = ()  # the sonames of the driver's libraries of which the caller has loaded other copies
    stand_ins: Sequence[tuple[Device, ApiDevice]] = ()  # a device, and the same card as another driver shows it


class LibraryFolders(NamedTuple):
    """The folders in which to look for an accelerator's libraries."""

    of_packages: list[str]  # the folders from which this Python's own packages load them
    others: list[str]


class Detector(Protocol):
    """Detects the accelerator's driver, devices and libraries on this machine.

    Every read must go through `recorded`, and the driver must be asked through `probes`.
    """

    def watches(self, os: str) -> "list[Watch]":
        """Lists what the driver's answer depends on, other than the files that are read."""

    def depends_on(self) -> list[str]:
        """Names the accelerators that must be probed before this one, given the present variables."""

    def probe(self, host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult:
        """Asks the driver for its version and devices, and adds them to the host."""

    def library_folders(self, search: SearchPath) -> LibraryFolders: ...

    def find_libraries(self, folders: list[str], host: Host) -> list[HostLibrary]: ...

    def describe_library(self, path: str, host: Host) -> HostLibrary | None:
        """Describes one library's file, whatever the file is called. Returns None if it is not a usable copy."""


class Accelerator(NamedTuple):
    """An API for GPUs, such as CUDA, with its implementation of each protocol."""

    name: str  # also its key in a manifest, if it has one
    title: str  # its name in sentences
    libraries: VendorLibraries
    rules: Rules
    entries: ManifestKeys
    reader: CodeReader
    detector: Detector
    visibility_variable: str | None  # the variable that selects devices; a trial sets it to -1, which hides them all
    makers: tuple[str, ...] = ()  # the makers whose cards it can use, once its driver is installed
    tier: int = 2  # 2 for a maker's own API, and 1 for Vulkan; the higher is preferred
