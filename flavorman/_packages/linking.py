"""Follows a package's needs as the loader would, with what its own Python code opens first."""

import os
from functools import cached_property
from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.accelerators.protocol import SearchPath
from flavorman._ground.base import recorded, system_libraries
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import major
from flavorman._ground.binary.library import read_library
from flavorman._ground.binary.reader import Library
from flavorman._ground.host.systems import facts
from flavorman._packages.distribution import Binary
from flavorman._packages.package import Package
from flavorman._packages.rules import matches

_COME_WITH_PYTHON_OR_THE_DRIVER = ("libpython3", "python3", "libnvidia-", "libnvoptix")


class Link(NamedTuple):
    soname: str
    needed_by: str  # a path
    path: str | None  # the file that it gets
    installed: str | None  # the environment's own copy, found or not
    is_opened_later: bool = False


class Linking:
    def __init__(self, package: Package, main: Binary, loaded: dict[str, str]) -> None:
        """`loaded` has, by soname, what is open before the package is imported."""
        self._package, self._main, self._loaded = package, main, loaded
        self._inventory, self._project = package.inventory, package.project
        code = package.code_of(main)
        self.toolkit = code.toolkit if code else None
        self.links: dict[str, Link] = {}
        self.libraries: dict[str, Library] = {}  # by path: all that was reached
        self._follow(main.path, [])
        opener = next((each for each in package.libraries if matches(each.inner, [self._project.opened_from])), main)
        for soname in package.opened_later(self._project.opens, main):
            self._link(soname, opener.path, package.libraries[opener], [], is_opened_later=True)

    @property
    def found(self) -> dict[str, str]:
        return self._loaded | {soname: link.path for soname, link in self.links.items() if link.path}

    def installed_copy(self, soname: str) -> str | None:
        """Returns the environment's copy of a library, for the package's toolkit; it may have gone from the disk."""
        copies = [
            binary.path
            for owner, binary in self._inventory.copies_of(soname)
            if not self.toolkit or wheels.major_of(owner.name, binary.path) in (None, major(self.toolkit))
            if wheels.is_nvidias(owner.name) or owner.name in self._required or binary in self._package.binaries
        ]
        return min(copies, key=lambda path: not recorded.is_file(path), default=None)

    def _follow(self, path: str, inherited: list[str]) -> None:
        if path in self.libraries:
            return
        try:
            self.libraries[path] = library = read_library(path)
        except FlavormanError:
            return
        for soname in library.needed:
            self._link(soname, path, library, inherited)

    def _link(
        self, soname: str, by: str, library: Library, inherited: list[str], is_opened_later: bool = False
    ) -> None:
        is_always_there = system_libraries.is_base(soname) and soname != system_libraries.CPP_LIBRARY
        is_always_there |= registry.kind_of(soname) == "driver" or soname.startswith(_COME_WITH_PYTHON_OR_THE_DRIVER)
        if is_always_there or soname in self.links or library.os == "macos":
            return
        own = [entry.replace("$ORIGIN", os.path.dirname(by)) for entry in library.search_path if entry]
        if library.loader_path_comes_first:
            folders = [*self._loader_path, *own]
        else:  # an RPATH also serves the libraries that are loaded on its behalf
            inherited = [*own, *inherited]
            folders = [*inherited, *self._pythons_folders, *self._loader_path]
        installed = self.installed_copy(soname)
        usable = installed if installed and recorded.is_file(installed) else None
        path = (
            self._loaded.get(soname)
            or (usable if self._package.distribution.is_among(self._project.preloads_wheels) else None)
            or self._search(soname, [*folders, *self._standard_folders], library)
            or (usable if usable and self._finds_by_itself(usable) else None)
        )
        self.links[soname] = Link(soname, by, path, installed, is_opened_later)
        if reached := path or usable:
            self._follow(reached, inherited)

    def _search(self, soname: str, folders: list[str], like: Library) -> str | None:
        for folder in folders:
            path = os.path.join(folder, soname)
            if recorded.is_file(path) and not _is_for_another_processor(path, like):
                is_plain = os.path.realpath(os.path.normpath(path)) == os.path.realpath(path)
                return os.path.normpath(path) if is_plain else os.path.realpath(path)
        return None

    def _finds_by_itself(self, path: str) -> bool:
        """A package that brings a library, or that asks for its wheel, is taken to know where that is."""
        if any(binary.path == path for binary in self._package.binaries):
            return True
        if self._package.distribution.is_among(self._project.ignores_wheels):
            return False
        return any(owner.name in self._required for owner, _ in self._inventory.owners_of(path))

    @cached_property
    def _required(self) -> set[str]:
        distribution = self._package.distribution
        extras = (
            self._package.extras_for(self.toolkit) if self._project.extras else distribution.fields("provides-extra")
        )
        required = {requirement.name for requirement in self._inventory.required_by(distribution, extras)}
        if (self._project.uses_torch or self._loaded) and (torch := self._inventory.by_name.get("torch")):
            required |= {"torch", *(requirement.name for requirement in self._inventory.required_by(torch))}
        return required

    @cached_property
    def _loader_path(self) -> list[str]:
        return facts.loader_path()

    @cached_property
    def _pythons_folders(self) -> list[str]:
        environment = self._inventory.environment
        folders = ("lib", "Library/bin", "bin") if environment.is_conda else ()
        return [os.path.join(environment.prefix, *folder.split("/")) for folder in folders]

    @cached_property
    def _standard_folders(self) -> list[str]:
        standard = [*facts.standard_folders(), *facts.system_library_folders()]
        if not self._project.searches_toolkit:
            return standard
        search = SearchPath([], self._inventory.environment.prefix, [], standard)
        return [folder for each in registry.ACCELERATORS for folder in each.detector.library_folders(search).others]


def _is_for_another_processor(path: str, like: Library) -> bool:
    """The loader passes over such a file, but stops at a damaged one."""
    try:
        return read_library(path).arch != like.arch
    except FlavormanError as error:
        return "32-bit" in error.message
