"""Default implementations of protocol.py, for an accelerator that needs no toolkit and only system libraries."""

from collections.abc import Sequence

from flavorman._ground.accelerators.protocol import LibraryFolders, LibraryKind, SearchPath
from flavorman._ground.base.documents import Table
from flavorman._ground.model.fixes import Fix, InstallPackage
from flavorman._ground.model.host import Device, Host, HostLibrary
from flavorman._ground.model.requirements import GpuCode, Need


class NoLibraries:
    """The `VendorLibraries` of an accelerator that has no libraries of its own."""

    def kind_of(self, soname: str) -> LibraryKind | None:
        return None

    def stem(self, soname: str) -> str:
        return soname.lower().removeprefix("lib").partition(".")[0]

    def file_name_prefixes(self, os: str) -> list[str]:
        return []

    def is_data(self, soname: str) -> bool:
        return False

    def is_opened_later_by(self, soname: str, name: str) -> bool:
        return False

    def supported_code(self, soname: str, version: str | None, code: GpuCode) -> GpuCode:
        return code

    def installation(self, path: str) -> str:
        return path.replace("\\", "/").rpartition("/")[0].removesuffix("/lib")


class FindsNoLibraries:
    """The library search of a `Detector` that has no libraries to find."""

    def library_folders(self, search: SearchPath) -> LibraryFolders:
        return LibraryFolders([], [])

    def find_libraries(self, folders: list[str], host: Host) -> list[HostLibrary]:
        return []

    def describe_library(self, path: str, host: Host) -> HostLibrary | None:
        return None


class OneFlavor:
    """Part of `ManifestKeys`, for an accelerator that has no runtimes, and whose only flavor is its own name."""

    def read_runtime(self, table: Table) -> GpuCode | None:
        return None

    def flavor_name(self, code: GpuCode) -> str:
        return code.accelerator

    def flavor_family(self, code: GpuCode) -> str:
        return code.accelerator


class AnyDriverWillDo:
    """Defaults for the parts of `Rules` that matter only if the driver and the toolkit have versions to match."""

    name: str

    def code_of(self, copy: HostLibrary) -> GpuCode:
        return GpuCode(self.name)

    def compile_warning(self, devices: Sequence[Device]) -> str:
        return "is compiled by the driver at first use."

    def driver_wanted(self, code: GpuCode, host: Host) -> str | None:
        return None

    def is_newer_than_driver(self, code: GpuCode, host: Host) -> bool:
        return False

    def with_driver_for(self, code: GpuCode, host: Host) -> Host:
        return host

    def can_share_a_process(self, toolkit: str, other: str) -> bool:
        return True

    def assume_toolkit(self, code: GpuCode, host: Host) -> GpuCode:
        return code

    def with_compilable_targets(self, code: GpuCode) -> GpuCode:
        return code

    def toolkit_fix(self, code: GpuCode | None, needs: Sequence[Need], host: Host) -> Fix:
        return InstallPackage(needs[0].soname)
