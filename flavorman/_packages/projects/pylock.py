"""Reads pylock.toml, the standard lock file, through packaging."""

import os
import re
from collections.abc import Collection

from packaging.pylock import Package, PackageArchive, PackageWheel, Pylock, PylockValidationError
from packaging.specifiers import SpecifierSet

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.model.target import Target
from flavorman._packages.projects.lock_file import LockFile
from flavorman._packages.projects.locked import LockedPackage, LockedWheel, locked_for


class StandardLock:
    """A pylock.toml."""

    def __init__(self, path: str, chosen: Collection[str] = ()) -> None:
        """Reads the lock. `chosen` are the extras or groups to install besides the default ones."""
        self._file = LockFile(path)
        try:
            self._lock = Pylock.from_dict(self._file.data)
        except PylockValidationError as error:
            in_a_package = re.match(r"packages\[([0-9]+)\]", error.context or "")
            if in_a_package:
                self._file.refuse(str(error), r"\[\[packages\]\]", int(in_a_package[1]))
            self._file.refuse(str(error), re.escape(error.context or "lock-version"))
        self.requires_python = self._lock.requires_python or SpecifierSet()
        extras, groups = self._lock.extras or [], self._lock.dependency_groups or []
        if unknown := [name for name in chosen if name not in (*extras, *groups)]:
            hint = words.suggestion(unknown[0], [*extras, *groups])
            raise FlavormanError("bad-setting", f"{path} has no extra or group named '{unknown[0]}'.{hint}")
        self._choices = {
            "extras": frozenset(chosen),
            "dependency_groups": frozenset([*chosen, *(self._lock.default_groups or ())]),
        }
        self.left_out = [name for name in (*extras, *groups) if name not in self._choices["dependency_groups"]]

    def packages_for(self, target: Target) -> list[LockedPackage]:
        found = []
        for number, package in enumerate(self._lock.packages):
            try:
                applies = not package.marker or package.marker.evaluate(
                    {**target.markers, **self._choices}, "lock_file"
                )
            except (KeyError, ValueError) as error:
                self._file.refuse(
                    f"the marker of {package.name} cannot be evaluated ({error})", r"\[\[packages\]\]", number
                )
            if applies and not self._is_the_project_itself(package):
                found.append(self._locked(package, target))
        return found

    def _is_the_project_itself(self, package: Package) -> bool:
        return bool(package.directory and os.path.normpath(package.directory.path) == os.curdir)

    def _locked(self, package: Package, target: Target) -> LockedPackage:
        files: list[PackageWheel | PackageArchive] = [*(package.wheels or ()), *filter(None, [package.archive])]
        wheels = [
            LockedWheel(self._file.located(each.url, each.path), each.hashes.get("sha256"), each.size) for each in files
        ]
        has_source = bool(package.sdist) or not any(each.tags for each in wheels)
        locked = locked_for(target, package.name, str(package.version or "unknown"), wheels, has_source)
        return locked._replace(is_from_an_index=bool(package.wheels or package.sdist))
