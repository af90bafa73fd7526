"""Works out which libraries to open, and in what order, so that the loader finds each by its soname."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from flavorman._accelerators.cuda import libraries as cuda
from flavorman._accelerators.cuda.installed import find_cuda_libraries
from flavorman._base import system_libraries
from flavorman._base.errors import FlavormanError
from flavorman._base.versions import major
from flavorman._binary.library import read_library
from flavorman._binary.reader import Library
from flavorman._model.manifest import Runtime
from flavorman._resolver.supply import Supply
from flavorman._survey import on_search_path
from flavorman._system import system


@dataclass
class Preload:
    providers: dict[str, str]  # soname: the file to use
    bundled: dict[str, str] = field(default_factory=dict)  # the same, where a library's own path finds none
    already_open: Iterable[str] = ()
    order: list[str] = field(default_factory=list)
    opened_later: list[str] = field(default_factory=list)  # by a library itself; only the trial opens these
    from_system: list[str] = field(default_factory=list)  # sonames left to the loader
    linked: set[str] = field(default_factory=set)  # sonames that the loader looks for by itself
    files: set[str] = field(default_factory=set)  # every file that was read on the way

    @property
    def left_to_the_loader(self) -> set[str]:
        return {*self.from_system, *filter(system_libraries.is_base, self.linked)}

    def add(self, soname: str) -> None:
        if soname in self.already_open or cuda.is_data(soname):
            return
        if soname in self.providers:
            self.add_file(self.providers[soname])
        elif soname not in self.from_system:
            self.from_system.append(soname)

    def add_file(self, path: str, open_it: bool = True) -> None:
        if (real := os.path.realpath(path)) in self.files:
            return
        self.files.add(real)
        library = read_library(path)
        self.linked.update(library.needed)
        for soname in library.needed:
            if system_libraries.is_base(soname):
                continue
            beside = os.path.join(os.path.dirname(path), soname)
            if soname in self.providers or soname in self.already_open:
                self.add(soname)
            elif found := on_search_path(soname, path, library):
                self.add_file(found, open_it=False)
            elif not cuda.is_driver(soname) and (
                found := beside if os.path.isfile(beside) else self.bundled.get(soname)
            ):
                self.add_file(found)
            else:
                self.add(soname)
        if open_it:
            self.order.append(path)
        self._add_companions(path, library)

    def _add_companions(self, path: str, library: Library) -> None:
        """cuDNN aborts the process if it cannot find a part of itself, which it looks for only by soname."""
        soname, folder = library.soname or os.path.basename(path), os.path.dirname(path)
        for name in sorted(os.listdir(folder)) if cuda.is_cuda_family(soname) else ():
            if cuda.is_opened_later_by(soname, name) and system_libraries.is_library_name(name):
                companion = os.path.join(folder, name)
                if not on_search_path(name, path, library) or _misses_a_neighbour(companion):
                    self.add_file(companion)
                elif companion not in self.opened_later:
                    self.opened_later.append(companion)


def _misses_a_neighbour(path: str) -> bool:
    """Whether it links to one of NVIDIA's libraries that lies beside it, but has no search path that leads there."""
    library, folder = read_library(path), os.path.dirname(path)
    return any(
        os.path.isfile(os.path.join(folder, soname)) and not on_search_path(soname, path, library)
        for soname in filter(cuda.is_cuda_family, library.needed)
    )


def held_by_this_process() -> dict[str, str]:
    """NVIDIA's libraries that are already loaded, by soname. The first copy of a soname wins, silently."""
    held = {}
    for path in system.mapped_libraries():
        name = os.path.basename(path)
        if cuda.is_cuda_family(name) or cuda.is_driver(name):
            try:
                held[read_library(path).soname or name.lower()] = path
            except FlavormanError:
                continue
    return held


def require_no_clash(supply: Supply, build_cuda: str | None, held: dict[str, str]) -> None:
    shared = {soname: os.path.realpath(held[soname]) for soname in supply.sources if soname in held}
    described = find_cuda_libraries([os.path.dirname(path) for path in shared.values()])
    versions = {os.path.realpath(library.path): library.cuda for library in described}
    for soname, path in shared.items():
        if build_cuda and (theirs := versions.get(path)) and major(theirs) != major(build_cuda):
            source = supply.sources[soname]
            ours = f"{soname} of {source.file}" if isinstance(source, Runtime) else source.path
            raise FlavormanError(
                "load-failed",
                f"It needs {ours}, for CUDA {major(build_cuda)}, but this process has already loaded {path}, for "
                f"CUDA {major(theirs)}, under the same soname. Use builds for one CUDA major, or separate processes.",
            )
