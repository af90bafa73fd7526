"""Describes a machine for the resolver: its profile, and the facts that only a live process can add."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from flavorman._ground.base import system_libraries
from flavorman._ground.model.host import Device, Host, HostLibrary, KernelCard
from flavorman._ground.model.manifest import Artifact, Runtime

# A copy of a library that could meet a need: one that is installed, or a runtime that provides it.
Copy = HostLibrary | Runtime
# By build, or by a custom build's path: the devices that the build could not start in its trial, each with a reason.
Refusals = Mapping[object, Mapping[Device, str]]
NO_REFUSALS: Refusals = MappingProxyType({})


def nothing_loaded(soname: str) -> Copy | None:
    return None


class AvailableArtifacts(NamedTuple):
    """The artifacts that a machine can get when it is limited to its caches, local files and mirrors."""

    has: Callable[[Artifact], bool]
    why_not: str  # a clause that follows the name of an unavailable file
    cache: str | None
    mirror: str | None


class Machine(NamedTuple):
    """A host profile, together with the state of the caller's process and the user's settings."""

    host: Host
    found_by_loader: frozenset[str] = frozenset()  # the sonames that the loader was asked for and found
    # Returns the copy that the caller has loaded under a soname.
    loaded_copy: Callable[[str], Copy | None] = nothing_loaded
    more_copies: tuple[HostLibrary, ...] = ()  # copies beside a loaded library, or where a custom build looks
    copies_of_packages: frozenset[str] = frozenset()  # the files that this Python's own packages would load
    allows_executable_stack: bool = False  # the process was started with glibc's tunable for that
    allows_integrated: bool = False  # the user has asked for integrated GPUs
    prefers_runtimes: bool = False  # runtimes are used before the host's copies, as under a lock
    kernel_cards: tuple[KernelCard, ...] = ()
    chosen: tuple[Device, ...] = ()  # the devices that the user has named in one of the engine's variables
    refusals: Refusals = NO_REFUSALS
    download_limit: AvailableArtifacts | None = None  # None if downloads are not limited

    @property
    def copies(self) -> list[HostLibrary]:
        """The accelerators' libraries that are installed, in order of preference."""
        return [*self.more_copies, *self.host.libraries]

    def has_system_library(self, soname: str) -> bool | None:
        """Returns whether the machine has a system library, or None if that was never checked.

        For example, a saved profile says nothing about the libraries that only one manifest needs.
        """
        if soname in self.host.missing_libraries:
            return False
        if soname in self.found_by_loader or soname in system_libraries.COMMON[self.host.os]:
            return True
        return None
