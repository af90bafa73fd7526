"""Works out which libraries to open, and in what order, so that the loader finds each by its soname."""

import os
from dataclasses import dataclass, field

from flavorman._ground.accelerators import registry
from flavorman._ground.base import recorded, system_libraries
from flavorman._ground.binary.library import on_search_path, read_library
from flavorman._ground.binary.reader import Library
from flavorman._ground.host.loaded import LoadedLibraries
from flavorman._ground.libraries.walk import Dependency, Walk


@dataclass
class LoadOrder:
    """The libraries to open before an engine. Call `add` or `add_file` for each, and then read `preload`."""

    providers: dict[str, str]  # by soname, the file to use
    bundled: dict[str, str]  # by soname, the file to use if a library's own search path finds none
    loaded: LoadedLibraries
    loader_path: list[str]
    is_custom: bool  # for a custom build, the loader path is its maker's choice for all but the vendors' libraries
    preload: list[str] = field(default_factory=list)
    from_system: list[str] = field(default_factory=list)  # sonames that are left to the loader
    linked: set[str] = field(default_factory=set)  # sonames that some library names as a dependency
    from_process: dict[str, str] = field(default_factory=dict)  # by soname, the copies that are already loaded
    # By soname, the build's own copies that a loaded copy overrides.
    shadowed: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._walk = Walk(read_library, self._find, self._finish)
        self._found_without_help: set[str] = set()

    @property
    def files(self) -> set[str]:
        """The real paths of all the libraries that were reached."""
        return set(self._walk.reached)

    def add(self, soname: str) -> None:
        if path := self._provider_of(soname):
            self.add_file(path)

    def add_file(self, path: str, is_preloaded: bool = True) -> None:
        """Adds the file's dependencies, and then the file itself, unless the loader will find it without help."""
        self._walk.visit(self._note_if_found_unaided(path, is_preloaded))

    def _note_if_found_unaided(self, path: str, needs_help: bool) -> str:
        """Returns the path, after noting that it needs no preloading if that is so and it has not been reached yet."""
        if not needs_help and os.path.realpath(path) not in self._walk.reached:
            self._found_without_help.add(path)
        return path

    def _provider_of(self, soname: str) -> str | None:
        owner = registry.owner_of(soname)
        if (owner and owner.libraries.is_data(soname)) or self._is_loaded(soname):
            return None
        if soname not in self.providers and soname not in self.from_system:
            self.from_system.append(soname)
        return self.providers.get(soname)

    def _find(self, dependency: Dependency) -> str | None:
        soname, path, library, _ = dependency
        self.linked.add(soname)
        if soname in self.providers:
            return self._provider_of(soname)
        if system_libraries.is_base(soname):
            self._is_loaded(soname)  # called only to note the loaded copy
            return None
        found_by_itself = on_search_path(soname, path, library)
        own = found_by_itself or self._bundled_copy(soname, path)
        if self._is_loaded(soname):
            if own and os.path.realpath(own) != os.path.realpath(self.from_process[soname]):
                self.shadowed[soname] = own
            return None
        if own:
            return self._note_if_found_unaided(
                own, not found_by_itself or self._is_shadowed_by_loader_path(soname, library)
            )
        return self._provider_of(soname)

    def _finish(self, path: str, library: Library) -> None:
        if path not in self._found_without_help:
            self.preload.append(path)
        self._add_parts(path, library)

    def _is_shadowed_by_loader_path(self, soname: str, library: Library) -> bool:
        """Returns whether a copy on the loader path would be loaded in place of the one on a library's RUNPATH."""
        if not library.loader_path_comes_first or (self.is_custom and not registry.is_vendor_library(soname)):
            return False
        # glibc also looks in subfolders for the processor.
        places = [os.path.join(folder, name) for folder in self.loader_path for name in (soname, "glibc-hwcaps")]
        return any(map(recorded.exists, places))

    def _bundled_copy(self, soname: str, path: str) -> str | None:
        if registry.kind_of(soname) == "driver":
            return None
        beside = os.path.join(os.path.dirname(path), soname)
        return beside if recorded.is_file(beside) else self.bundled.get(soname)

    def _is_loaded(self, soname: str) -> bool:
        if path := self.loaded.path_of(soname):
            self.from_process[soname] = path
        return bool(path)

    def _add_parts(self, path: str, library: Library) -> None:
        """Adds the parts that a library opens at run time, from its own folder.

        cuDNN and NVRTC open their parts by name. Without preloading, they may get another copy's parts, or none and
        abort.
        """
        soname, folder = library.soname or os.path.basename(path), os.path.dirname(path)
        owner = registry.owner_of(soname)
        if not owner:
            return
        for name in recorded.names_in(folder, owner.libraries.file_name_prefixes(library.os)):
            if owner.libraries.is_opened_later_by(soname, name) and system_libraries.is_library_name(name):
                part = os.path.join(folder, name)
                if not self._is_loaded(read_library(part).soname or system_libraries.comparable(name)):
                    self.add_file(part)
