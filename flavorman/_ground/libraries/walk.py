"""Follows libraries' dependencies depth first, as a loader does. Where each is found is up to the caller."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flavorman._ground.binary.reader import Library


class Dependency(NamedTuple):
    soname: str
    needed_by: str  # a path
    library: Library  # the one at that path
    inherited: tuple[str, ...] = ()  # the RPATHs of the libraries that led to it

    @property
    def own_folders(self) -> tuple[str, ...]:
        folder = os.path.dirname(self.needed_by)
        return tuple(entry.replace("$ORIGIN", folder) for entry in self.library.search_path if entry)

    @property
    def handed_down(self) -> tuple[str, ...]:
        """Unlike a RUNPATH, an RPATH also serves the libraries that are loaded on its behalf."""
        return self.inherited if self.library.loader_path_comes_first else self.own_folders + self.inherited

    def search_order(self, of_the_program: Sequence[str], loader_path: Sequence[str]) -> list[str]:
        """Lists the folders that the loader tries before the system's. `of_the_program` is the executable's RPATH."""
        if self.library.loader_path_comes_first:
            return [*loader_path, *self.own_folders]
        return [*self.handed_down, *of_the_program, *loader_path]


class Walk:
    """`find` returns the path to go on to, if any. `finish` is called for a library once all that it needs is done."""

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
            self.visit(found, dependency.handed_down)
