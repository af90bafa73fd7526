"""A machine as the resolver sees it: its profile, and what only a live process can add."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from flavorman._ground.base import system_libraries
from flavorman._ground.model.host import Device, Host, HostLibrary, KernelCard
from flavorman._ground.model.manifest import Artifact, Runtime

# One of the ways to meet a need.
Copy = HostLibrary | Runtime
# By build, or by a custom build's path: the devices that it could not start in its trial, each with its reason.
Refusals = Mapping[object, Mapping[Device, str]]
NO_REFUSALS: Refusals = MappingProxyType({})


def nothing_loaded(soname: str) -> Copy | None:
    return None


class AvailableArtifacts(NamedTuple):
    """What a machine can get, if it is limited to its caches, local files and mirrors."""

    has: Callable[[Artifact], bool]
    why_not: str  # a clause whose subject is a file that it lacks
    cache: str | None
    mirror: str | None


class Machine(NamedTuple):
    host: Host
    found_by_loader: frozenset[str] = frozenset()  # sonames that were asked about, beside the common ones
    loaded_copy: Callable[[str], Copy | None] = nothing_loaded  # what the caller's process has under a soname
    more_copies: tuple[HostLibrary, ...] = ()  # beside a loaded library, or where a custom build looks
    copies_of_packages: frozenset[str] = frozenset()  # the files that this Python's own packages would load
    allows_executable_stack: bool = False  # the process was started so
    allows_integrated: bool = False  # the user has asked for integrated GPUs
    prefers_runtimes: bool = False  # to its own copies, as under a lock
    kernel_cards: tuple[KernelCard, ...] = ()
    chosen: tuple[Device, ...] = ()  # that the user has named in a variable of the engine's
    refusals: Refusals = NO_REFUSALS
    reach: AvailableArtifacts | None = None

    @property
    def copies(self) -> list[HostLibrary]:
        """The accelerators' libraries that are installed, the most wanted first."""
        return [*self.more_copies, *self.host.libraries]

    def has_system_library(self, soname: str) -> bool | None:
        """Returns None where nobody asked, as a saved profile does not of a manifest's own libraries."""
        if soname in self.host.missing_libraries:
            return False
        if soname in self.found_by_loader or soname in system_libraries.COMMON[self.host.os]:
            return True
        return None
