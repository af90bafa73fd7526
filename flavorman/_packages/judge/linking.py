"""Follows a package's needs as the loader would, with what its own Python code opens first."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries as cuda_libraries
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import system_libraries
from flavorman._ground.base.versions import major
from flavorman._ground.binary.reader import Library
from flavorman._ground.libraries.walk import Dependency, Walk
from flavorman._packages.families import apis, torch
from flavorman._packages.families.package import Package
from flavorman._packages.families.rules import matches
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.target import Target

_COME_WITH_PYTHON_OR_THE_DRIVER = ("libpython3", "python3", "libnvidia-", "libnvoptix", "nvapi", "nvencodeapi")
_AT_ONCE = False, True  # as the last fields of a Link


class Link(NamedTuple):
    soname: str
    needed_by: str  # a path
    path: str | None  # the file that it gets
    installed: str | None  # the environment's own copy, found or not; it may have gone from the disk
    is_opened_later: bool = False
    is_certain: bool = True  # and not only named in a library's strings


class Linking:
    def __init__(self, package: Package, main: Binary, target: Target, loaded: Mapping[str, str]) -> None:
        """`loaded` has, by soname, what is open before the package is imported."""
        self._package, self._target, self._loaded = package, target, loaded
        self._inventory, self._project = package.inventory, package.project
        self.toolkit = main.code.toolkit if main.code else None
        self.links: dict[str, Link] = {}
        self._walk = Walk(self._library_at, self._find, identity=os.path.normpath)
        self._when: tuple[bool, bool] = _AT_ONCE
        for binary in (*package.modules_over(main), main):
            self._walk.visit(binary.path)
        opener = next((each for each in package.libraries if matches(each.inner, [self._project.opened_from])), main)
        assert opener.library
        for soname in package.opened_later(self._project.opens, main):
            self._open_later(soname, opener)
        optional = set(map(cuda_libraries.stem, package.opened_later(self._project.may_open, main)))
        for binary in self.reached:
            for soname in self._opened_later_by(binary):
                if cuda_libraries.stem(soname) not in optional or cuda_libraries.kind_of(soname) == "part":
                    self._open_later(soname, binary)
        for soname in package.perhaps_opened(main):
            self._open_later(soname, main, is_certain=False)

    @property
    def found(self) -> dict[str, str]:
        return {**self._loaded, **{soname: link.path for soname, link in self.links.items() if link.path}}

    @property
    def reached(self) -> list[Binary]:
        return list(filter(None, map(self.binary_at, self._walk.reached)))

    def binary_at(self, path: str | None) -> Binary | None:
        """Returns the file that is there, or would be."""
        if not path:
            return None
        if owners := self._inventory.owners_of(path):
            on_disk = min((binary for _, binary in owners), key=lambda binary: binary.state != "whole")
            return None if on_disk.state == "gone" else on_disk
        return None if os.path.normpath(path) in self._inventory.vacated else self._target.binary_at(path)

    def installed_copy(self, soname: str) -> str | None:
        """Returns the environment's copy of a library, for the package's toolkit."""
        copies = [
            binary
            for owner, binary in self._inventory.copies_of(soname)
            if not self.toolkit or wheels.major_of(owner.name, binary.path) in (None, major(self.toolkit))
            if wheels.is_nvidias(owner.name) or owner.name in self._required or binary in self._package.binaries
        ]
        return min(copies, key=lambda binary: binary.state == "gone").path if copies else None

    def _open_later(self, soname: str, opener: Binary, is_certain: bool = True) -> None:
        assert opener.library
        self._when = True, is_certain
        self._walk.follow(Dependency(soname, opener.path, opener.library))

    def _opened_later_by(self, binary: Binary) -> list[str]:
        """Lists a DLL's delayed imports, and the parts of a cuDNN. Those of NVIDIA's own wheel lie beside it."""
        delayed = (
            [name for name in binary.library.delayed if apis.api_of(name) in ("cuda", "rocm")] if binary.library else []
        )
        if any(wheels.is_nvidias(owner.name) for owner, _ in self._inventory.owners_of(binary.path)):
            return delayed
        return delayed + cuda_libraries.parts_among(binary.names, system_libraries.original_name(binary.name))

    def _library_at(self, path: str) -> Library | None:
        binary = self.binary_at(path)
        return binary.library if binary else None

    def _find(self, dependency: Dependency) -> str | None:
        soname, when = dependency.soname, self._when
        self._when = _AT_ONCE  # as is all that this library links to
        if _is_always_there(soname) or soname in self.links or dependency.library.os == "macos":
            return None
        installed = self.installed_copy(soname)
        usable = installed if self.binary_at(installed) else None
        path = (
            self._loaded.get(soname)
            or self._opened_by_the_hook(soname)
            or (usable if self._opens_wheels_first else None)
            or self._search(dependency)
            or (usable if usable and self._finds_by_itself(usable) else None)
        )
        self.links[soname] = Link(soname, dependency.needed_by, path, installed, *when)
        # What torch's own libraries need is judged with torch, whose CUDA may be another.
        is_torchs = torch.is_its_library(soname) and self._package.name != torch.NAME and bool(self._loaded)
        return None if is_torchs or not (path or when[1]) else path or usable

    def _opened_by_the_hook(self, soname: str) -> str | None:
        name = self._package.name
        listed = {} if name in self._inventory.preloaded else self._inventory.opened_first.get(name, {})
        return listed[soname] if self.binary_at(listed.get(soname)) else None

    def _search(self, dependency: Dependency) -> str | None:
        target = self._target
        toolkit_folders = target.toolkit_folders if self._project.searches_toolkit else ()
        first = dependency.search_order(target.pythons_folders, target.loader_path)
        for folder in (*first, *toolkit_folders, *target.system_folders):
            binary = self.binary_at(os.path.join(folder, dependency.soname))
            if binary and (not binary.library or binary.library.arch == dependency.library.arch):
                return binary.path
        return None

    def _finds_by_itself(self, path: str) -> bool:
        """A package that brings a library, or that asks for its wheel, is taken to know where that is."""
        if any(binary.path == path for binary in self._package.binaries):
            return True
        if self._package.distribution.is_among(self._project.ignores_wheels):
            return False
        owners = [owner for owner, _ in self._inventory.owners_of(path)]
        return any(owner.name in self._required or owner.brought_by in self._required for owner in owners)

    @cached_property
    def _opens_wheels_first(self) -> bool:
        is_preloaded = self._package.name in self._inventory.preloaded
        return is_preloaded or self._package.distribution.is_among(self._project.preloads_wheels)

    @cached_property
    def _required(self) -> set[str]:
        """The package, all that it requires, and torch's requirements if torch is imported first."""
        distribution, inventory, markers = self._package.distribution, self._inventory, self._target.markers
        extras = self._package.extras_for(self.toolkit) if self._project.extras else distribution.extras
        required = {distribution.name, *(each.name for each in inventory.required_by(distribution, markers, extras))}
        if (self._project.uses_torch or self._loaded) and (its_torch := inventory.by_name.get(torch.NAME)):
            required |= {torch.NAME, *(each.name for each in inventory.required_by(its_torch, markers))}
        return required


def _is_always_there(soname: str) -> bool:
    if soname == system_libraries.CPP_LIBRARY:  # of which the package's Python may find another copy than ours does
        return False
    is_the_drivers = registry.kind_of(soname) == "driver"
    return system_libraries.is_base(soname) or is_the_drivers or soname.startswith(_COME_WITH_PYTHON_OR_THE_DRIVER)
