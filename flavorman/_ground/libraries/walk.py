"""Follows libraries' dependencies depth first, as a loader does. The caller decides where each one is found."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flavorman._ground.binary.reader import Library


class Dependency(NamedTuple):
    """One library's need for another."""

    soname: str
    needed_by: str  # a path
    library: Library  # the library at that path
    inherited: tuple[str, ...] = ()  # the RPATHs of the libraries that led to it

    @property
    def own_folders(self) -> tuple[str, ...]:
        """The needing library's own search path, with $ORIGIN filled in."""
        folder = os.path.dirname(self.needed_by)
        return tuple(entry.replace("$ORIGIN", folder) for entry in self.library.search_path if entry)

    @property
    def rpaths_for_dependencies(self) -> tuple[str, ...]:
        """The folders that the dependency inherits. Unlike a RUNPATH, an RPATH also serves indirect dependencies."""
        return self.inherited if self.library.loader_path_comes_first else self.own_folders + self.inherited

    def search_order(self, executable_rpath: Sequence[str], loader_path: Sequence[str]) -> list[str]:
        """Lists the folders that the loader searches before the system's own."""
        if self.library.loader_path_comes_first:
            return [*loader_path, *self.own_folders]
        return [*self.rpaths_for_dependencies, *executable_rpath, *loader_path]


class Walk:
    """A depth-first walk over libraries, which visits each of them once.

    `find` returns the path of a dependency, or None to stop there. `finish` is called for a library once all its
    dependencies have been visited.
    """

    def __init__(
        self,
        read: Callable[[str], Library | None],
        find: Callable[[Dependency], str | None],
        finish: Callable[[str, Library], None] = lambda path, library: None,
        identity: Callable[[str], str] = os.path.realpath,
    ) -> None:
        self._read, self._find, self._finish, self._identity = read, find, finish, identity
        self.reached: dict[str, Library] = {}  # by identity, in the order in which they were met

    def visit(self, path: str, inherited: tuple[str, ...] = ()) -> None:
        library = None if self._identity(path) in self.reached else self._read(path)
        if library:
            self.reached[self._identity(path)] = library
            for soname in library.needed:
                self.follow(Dependency(soname, path, library, inherited))
            self._finish(path, library)

    def follow(self, dependency: Dependency) -> None:
        if found := self._find(dependency):
            self.visit(found, dependency.rpaths_for_dependencies)
