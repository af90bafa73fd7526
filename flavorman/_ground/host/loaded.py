"""Looks up the libraries that the caller's process has loaded.

For each soname, the first copy that was loaded wins, and cannot be replaced.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from flavorman._ground import stamping
from flavorman._ground.accelerators import registry
from flavorman._ground.base import recorded, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import PART_OF_MACOS, comparable, is_python_extension, version_in_file_name
from flavorman._ground.binary.library import read_library
from flavorman._ground.host import holders
from flavorman._ground.model.fixes import LoadFirst
from flavorman._ground.model.host import Host, HostLibrary
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.model.machine import Copy
    from flavorman._ground.model.manifest import Runtime


class LoadedLibraries:
    """The libraries that a process has loaded.

    Each lookup is recorded, so a receipt serves only the processes for which the lookups give the same answers.
    """

    def __init__(self, mapped: list[str]) -> None:
        # macOS identifies a library by its whole install name, so the system's libc++ conflicts with no other copy.
        of_the_system = PART_OF_MACOS if system.NAME == "macos" else ()
        self._mapped = [path for path in mapped if not is_python_extension(path) and not path.startswith(of_the_system)]
        self._with_extensions = mapped
        self._described: dict[str, list[HostLibrary]] = {}  # by folder

    def path_of(self, soname: str) -> str | None:
        path = self._by_soname.get(comparable(soname))
        recorded.watch([("libraries", soname.lower().partition(".")[0] + ".")])
        if path:
            recorded.watch([("libraries", os.path.basename(path).lower())])
        else:
            recorded.not_loaded(soname)
        return path

    def starting_with(self, prefixes: Iterable[str]) -> list[str]:
        """Lists the loaded files whose names have one of these prefixes."""
        watches: set[stamping.Watch] = {("libraries", prefix.lower()) for prefix in prefixes}
        recorded.watch(watches)
        found = stamping.watched_libraries(recorded.by_kind(watches), self._mapped)
        return [path for path in self._mapped if path in found]

    def other_copies_of(self, paths: Iterable[str]) -> list[str]:
        """Lists the sonames of these files for which the process has loaded a different file."""
        by_soname = {soname_of(path): path for path in paths if not is_python_extension(path)}
        return [soname for soname, path in by_soname.items() if self.path_of(soname) not in (None, path)]

    def with_dependencies(self, sonames: Iterable[str]) -> dict[str, str]:
        """Maps these loaded libraries and their loaded dependencies to their files, dependencies first."""
        ordered: dict[str, str] = {}
        seen: set[str] = set()

        def visit(soname: str) -> None:
            path = None if soname in seen else self.path_of(soname)
            seen.add(soname)
            if not path:
                return
            try:
                needed = read_library(path).needed
            except FlavormanError:  # the file has been removed since it was loaded
                return
            for dependency in needed:
                visit(dependency)
            ordered[soname] = path

        for soname in sonames:
            visit(soname)
        return ordered

    def who_loaded(self, path: str) -> str:
        return holders.who_loaded(path, self._with_extensions)

    def describe_conflicts(self, paths: Sequence[str]) -> str:
        """Returns sentences that say who loaded these libraries, and that they keep other copies from loading."""
        by_holder: dict[str, list[str]] = {}
        for path in paths:
            by_holder.setdefault(self.who_loaded(path), []).append(path)
        held = "; and ".join(f"{words.join(its_paths)}, {holder}" for holder, its_paths in by_holder.items())
        return f"This process has already loaded {held}, and no other copy can be loaded beside that. {LoadFirst()}"

    def copy_of(self, soname: str, host: Host, runtimes: Sequence["Runtime"]) -> "Copy | None":
        """Describes the loaded copy of a library, with its version; None if none is loaded.

        A copy from flavorman's cache is described by the runtime that it came in.
        """
        path = self.path_of(soname)
        if not path:
            return None
        for runtime in runtimes:
            if soname in runtime.sonames and _is_unpacked_from(runtime, path):
                return runtime
        for copy in self._beside(soname, path, host):
            if os.path.realpath(copy.path) == os.path.realpath(path):
                return copy
        owner = registry.owner_of(soname)
        described = owner.detector.describe_library(path, host) if owner else None
        return described or HostLibrary(soname, path, version_in_file_name(path, soname))

    def neighbours(self, host: Host, runtimes: Sequence["Runtime"]) -> list[HostLibrary]:
        """Lists the accelerators' libraries that lie beside loaded ones, and that the host's profile lacks."""
        found: list[HostLibrary] = []
        for accelerator in registry.ACCELERATORS:
            for path in self.starting_with(accelerator.libraries.file_name_prefixes(host.os)):
                name = os.path.basename(path)
                if registry.is_vendor_library(name) and not any(
                    _is_unpacked_from(runtime, path) for runtime in runtimes
                ):
                    found += [copy for copy in self._beside(name, path, host) if copy not in [*host.libraries, *found]]
        return found

    def _beside(self, soname: str, path: str, host: Host) -> list[HostLibrary]:
        """Lists the libraries of the same accelerator that are in the folder of `path`."""
        folder, owner = os.path.dirname(os.path.realpath(path)), registry.owner_of(soname)
        if not owner:
            return []
        if folder not in self._described:
            known = [copy for copy in host.libraries if os.path.dirname(copy.path) == folder]
            self._described[folder] = known or owner.detector.find_libraries([folder], host)
        return self._described[folder]

    @cached_property
    def _by_soname(self) -> dict[str, str]:
        with recorded.recording(None):  # most loaded libraries have nothing to do with the engine
            return {soname_of(path): path for path in reversed(self._mapped)}


def soname_of(path: str) -> str:
    """Returns the name that the loader knows a loaded file by."""
    try:
        soname = None if system.NAME == "windows" else read_library(path).soname
    except FlavormanError:  # the file is gone; by convention, libx.so.1.2.3 has the soname libx.so.1
        soname = re.sub(r"(\.so\.[0-9]+)\.[0-9.]+$", r"\1", os.path.basename(path))
    return comparable(soname or os.path.basename(path))


def _is_unpacked_from(runtime: "Runtime", path: str) -> bool:
    return f"{os.sep}entries{os.sep}{runtime.sha256[:32]}" in path
