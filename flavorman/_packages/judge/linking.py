"""Resolves a package's libraries as the loader would, including those that its own Python code opens first."""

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


class _Timing(NamedTuple):
    """When a library is opened. These become the last fields of its `Link`."""

    is_opened_later: bool
    is_certain: bool


_AT_ONCE = _Timing(is_opened_later=False, is_certain=True)


class Link(NamedTuple):
    """One library that a package needs, and the file that it would get."""

    soname: str
    needed_by: str  # the path of the binary that needs it
    path: str | None  # the file that would be loaded; None if none is found
    installed: str | None  # the environment's own copy, whether or not it is found; it may be missing from disk
    is_opened_later: bool = False
    is_certain: bool = True  # False if the library is only named in a binary's strings


class Linking:
    """The libraries that one primary library of a package would load on a target."""

    def __init__(self, package: Package, primary: Binary, target: Target, loaded: Mapping[str, str]) -> None:
        """Resolves every link. `loaded` has, by soname, the libraries that are open before the package is imported."""
        self._package, self._target, self._loaded = package, target, loaded
        self._inventory, self._project = package.inventory, package.project
        self.toolkit = primary.code.toolkit if primary.code else None
        self.links: dict[str, Link] = {}
        self._walk = Walk(self._library_at, self._find, identity=os.path.normpath)
        self._timing = _AT_ONCE  # of the library that the walk finds next
        for binary in (*package.modules_linking_to(primary), primary):
            self._walk.visit(binary.path)
        opener = next((each for each in package.libraries if matches(each.inner, [self._project.opened_from])), primary)
        assert opener.library
        for soname in package.opened_later(self._project.opens, primary):
            self._open_later(soname, opener)
        optional = set(map(cuda_libraries.stem, package.opened_later(self._project.may_open, primary)))
        for binary in self.reached:
            for soname in self._opened_later_by(binary):
                if cuda_libraries.stem(soname) not in optional or cuda_libraries.kind_of(soname) == "part":
                    self._open_later(soname, binary)
        for soname in package.perhaps_opened(primary):
            self._open_later(soname, primary, is_certain=False)

    @property
    def found(self) -> dict[str, str]:
        """By soname, the paths of all the libraries that are open once the package has loaded."""
        return {**self._loaded, **{soname: link.path for soname, link in self.links.items() if link.path}}

    @property
    def reached(self) -> list[Binary]:
        """The binaries that the walk has visited."""
        return list(filter(None, map(self.binary_at, self._walk.reached)))

    def binary_at(self, path: str | None) -> Binary | None:
        """Returns the binary that is at a path, or would be after the change that is being judged."""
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
            if wheels.is_nvidia_wheel(owner.name) or owner.name in self._required or binary in self._package.binaries
        ]
        return min(copies, key=lambda binary: binary.state == "gone").path if copies else None

    def _open_later(self, soname: str, opener: Binary, is_certain: bool = True) -> None:
        assert opener.library
        self._timing = _Timing(is_opened_later=True, is_certain=is_certain)
        self._walk.follow(Dependency(soname, opener.path, opener.library))

    def _opened_later_by(self, binary: Binary) -> list[str]:
        """Lists what a binary opens at run time: a DLL's delayed imports, and cuDNN's sub-libraries.

        In NVIDIA's own wheel the sub-libraries lie beside the library, so they are left out.
        """
        all_delayed = binary.library.delayed if binary.library else ()
        delayed = [name for name in all_delayed if apis.api_of(name) in ("cuda", "rocm")]
        if any(wheels.is_nvidia_wheel(owner.name) for owner, _ in self._inventory.owners_of(binary.path)):
            return delayed
        return delayed + cuda_libraries.parts_among(binary.names, system_libraries.original_name(binary.name))

    def _library_at(self, path: str) -> Library | None:
        binary = self.binary_at(path)
        return binary.library if binary else None

    def _find(self, dependency: Dependency) -> str | None:
        """Records the link for one dependency, and returns the file that the walk should visit next, if any."""
        soname, timing = dependency.soname, self._timing
        self._timing = _AT_ONCE  # Whatever this library links to is loaded together with it.
        if _is_always_there(soname) or soname in self.links or dependency.library.os == "macos":
            return None
        installed = self.installed_copy(soname)
        usable = installed if self.binary_at(installed) else None
        # The first of these places that has the library wins.
        path = (
            self._loaded.get(soname)
            or self._opened_by_the_hook(soname)
            or (usable if self._opens_wheels_first else None)
            or self._search(dependency)
            or (usable if usable and self._finds_by_itself(usable) else None)
        )
        self.links[soname] = Link(soname, dependency.needed_by, path, installed, *timing)
        # What torch's own libraries need is judged with torch, whose CUDA may be another.
        belongs_to_torch = torch.is_torch_library(soname) and self._package.name != torch.NAME and bool(self._loaded)
        if belongs_to_torch or not (path or timing.is_certain):
            return None
        return path or usable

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
        """Returns whether the package is assumed to know where a library is: it bundles it, or requires its wheel."""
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
        """The names of the package, all that it requires, and torch's requirements if torch is imported first."""
        distribution, inventory, markers = self._package.distribution, self._inventory, self._target.markers
        extras = self._package.extras_for(self.toolkit) if self._project.extras else distribution.extras
        required = {distribution.name, *(each.name for each in inventory.required_by(distribution, markers, extras))}
        if (self._project.uses_torch or self._loaded) and (torch_distribution := inventory.by_name.get(torch.NAME)):
            required |= {torch.NAME, *(each.name for each in inventory.required_by(torch_distribution, markers))}
        return required


def _is_always_there(soname: str) -> bool:
    if soname == system_libraries.CPP_LIBRARY:  # The package's Python may find another copy than flavorman's does.
        return False
    is_the_drivers = registry.kind_of(soname) == "driver"
    return system_libraries.is_base(soname) or is_the_drivers or soname.startswith(_COME_WITH_PYTHON_OR_THE_DRIVER)
