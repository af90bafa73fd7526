"""Works out which libraries to open, and in what order, so that the loader finds each by its soname."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from flavorman._accelerators import registry
from flavorman._base import recorded, system_libraries
from flavorman._base.errors import FlavormanError
from flavorman._binary.library import on_search_path, read_library
from flavorman._binary.reader import Library
from flavorman._host.loaded import LoadedLibraries


@dataclass
class LoadOrder:
    providers: dict[str, str]  # by soname, the file to use
    bundled: dict[str, str]  # the same, for where a library's own search path finds none
    loaded: LoadedLibraries
    preload: list[str] = field(default_factory=list)
    opened_later: list[str] = field(default_factory=list)  # by a library itself; only the trial opens these
    from_system: list[str] = field(default_factory=list)  # sonames that are left to the loader
    linked: set[str] = field(default_factory=set)  # sonames that some library names as a dependency
    from_process: dict[str, str] = field(default_factory=dict)  # by soname, the copies that are already loaded
    shadowed: dict[str, str] = field(default_factory=dict)  # by soname, the build's own that lose to those
    files: set[str] = field(default_factory=set)

    def add(self, soname: str) -> None:
        owner = registry.owner_of(soname)
        if (owner and owner.libraries.is_data(soname)) or self._is_loaded(soname):
            return
        if soname in self.providers:
            self.add_file(self.providers[soname])
        elif soname not in self.from_system:
            self.from_system.append(soname)

    def add_file(self, path: str, is_preloaded: bool = True) -> None:
        """Adds what the file needs, then the file; unless the loader will find it without help."""
        if os.path.realpath(path) in self.files:
            return
        self.files.add(os.path.realpath(path))
        library = read_library(path)
        self.linked.update(library.needed)
        for soname in library.needed:
            self._add_dependency(soname, path, library)
        if is_preloaded:
            self.preload.append(path)
        self._add_parts(path, library)

    def _add_dependency(self, soname: str, path: str, library: Library) -> None:
        if system_libraries.is_base(soname):
            self._is_loaded(soname)
            return
        if soname in self.providers:
            self.add(soname)
            return
        found_by_itself = on_search_path(soname, path, library)
        own = found_by_itself or self._brought_along(soname, path)
        if self._is_loaded(soname):
            if own and os.path.realpath(own) != os.path.realpath(self.from_process[soname]):
                self.shadowed[soname] = own
        elif own:
            self.add_file(own, is_preloaded=not found_by_itself)
        else:
            self.add(soname)

    def _brought_along(self, soname: str, path: str) -> str | None:
        if registry.kind_of(soname) == "driver":
            return None
        beside = os.path.join(os.path.dirname(path), soname)
        return beside if recorded.is_file(beside) else self.bundled.get(soname)

    def _is_loaded(self, soname: str) -> bool:
        if path := self.loaded.path_of(soname):
            self.from_process[soname] = path
        return bool(path)

    def _add_parts(self, path: str, library: Library) -> None:
        """cuDNN aborts the process if it cannot find a part of itself, which it looks for only by soname."""
        soname, folder = library.soname or os.path.basename(path), os.path.dirname(path)
        owner = registry.owner_of(soname)
        if not owner:
            return
        for name in recorded.names_in(folder, owner.libraries.file_name_starts(library.os)):
            if owner.libraries.is_opened_later_by(soname, name) and system_libraries.is_library_name(name):
                part = os.path.join(folder, name)
                if not on_search_path(name, path, library) or _misses_a_neighbour(part):
                    self.add_file(part)
                elif part not in self.opened_later:
                    self.opened_later.append(part)


def _misses_a_neighbour(path: str) -> bool:
    """Tells whether it links to a vendor's library that lies beside it, but has no search path that leads there."""
    library, folder = read_library(path), os.path.dirname(path)
    return any(
        os.path.isfile(os.path.join(folder, soname)) and not on_search_path(soname, path, library)
        for soname in filter(registry.is_vendors, library.needed)
    )


def as_the_process_has_them(sonames: Iterable[str], loaded: LoadedLibraries) -> dict[str, str]:
    """Returns the files of these loaded libraries by soname, each after the loaded ones that it needs."""
    ordered: dict[str, str] = {}
    seen: set[str] = set()

    def visit(soname: str) -> None:
        path = None if soname in seen else loaded.path_of(soname)
        seen.add(soname)
        if not path:
            return
        try:
            needed = read_library(path).needed
        except FlavormanError:  # its file has gone since it was loaded
            return
        for dependency in needed:
            visit(dependency)
        ordered[soname] = path

    for soname in sonames:
        visit(soname)
    return ordered
