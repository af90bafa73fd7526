"""Reads uv.lock, and follows it from the project as `uv sync --all-packages` does."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.model.target import Target
from flavorman._packages.projects.lock_file import LockFile
from flavorman._packages.projects.locked import LockedPackage, LockedWheel, locked_for
from flavorman._packages.projects.project_file import project_in

_VERSION = 1
_A_PACKAGE = r"\[\[package\]\]"
# Where extras or groups exclude each other, uv writes markers about which of them are chosen.
_ABOUT_A_CHOICE = re.compile(r"extra (==|!=) '([^']+)'")
_FAULTS = (KeyError, TypeError, ValueError, AttributeError)

Table = dict[str, Any]


class UvLock:
    """A uv.lock, or the lock of a script."""

    def __init__(self, path: str, chosen: Collection[str] = ()) -> None:
        """Reads the lock. `chosen` are the project's extras or groups to install besides uv's default ones."""
        self._file = file = LockFile(path)
        if file.data.get("version") != _VERSION:
            problem = (
                f"its version is {file.data.get('version')!r}, and flavorman reads uv's locks of version {_VERSION}"
            )
            file.refuse(problem, "version")
        try:
            self.requires_python = SpecifierSet(file.data.get("requires-python", ""))
        except _FAULTS as error:
            file.refuse(str(error), "requires-python")
        self._packages: list[Table] = file.value(list, "package")
        self._by_name: dict[str, list[Table]] = {}
        for number, package in enumerate(self._packages):
            if not _is_well_formed(package):
                file.refuse("a package needs a name and a source, and its version must be a string", _A_PACKAGE, number)
            self._by_name.setdefault(package["name"], []).append(package)
        members = file.value(list, "manifest", "members")
        self._roots = [each for each in self._packages if "." in each["source"].values() or each["name"] in members]
        # A script, and a workspace whose root is no project, have their requirements in the lock's manifest.
        self._loose = {"": file.value(list, "manifest", "requirements")}
        for name in file.value(dict, "manifest", "dependency-groups"):
            self._loose[name] = file.value(list, "manifest", "dependency-groups", name)
        if not self._roots and not any(self._loose.values()):
            file.refuse("it does not list the project itself, so it is incomplete or damaged", _A_PACKAGE)
        on_offer = [*(name for root in self._roots for name in _optional_lists_of(root)), *filter(None, self._loose)]
        if unknown := [name for name in chosen if name not in on_offer]:
            message = f"{path} has no extra or group named '{unknown[0]}'.{words.suggestion(unknown[0], on_offer)}"
            raise FlavormanError("bad-setting", message)
        project = project_in(os.path.dirname(path))  # The lock does not say which groups are the default.
        self._chosen = {*chosen, *(project.default_groups if project else ["dev"])}
        self.left_out = [name for name in dict.fromkeys(on_offer) if name not in self._chosen]

    def packages_for(self, target: Target) -> list[LockedPackage]:
        """Lists the packages that `uv sync` would install on a target."""
        waiting = [(root, name) for root in self._roots for name in ("", *sorted(self._chosen))]
        requires: dict[int, list[str]] = {}
        followed = set()
        package: Table = {"name": "its manifest"}
        try:
            for entry in (entry for name in ("", *sorted(self._chosen)) for entry in self._loose.get(name, [])):
                waiting += self._packages_named_by(entry, target)
            for package, extra in waiting:  # The list grows during the loop.
                if (id(package), extra) not in followed:
                    followed.add((id(package), extra))
                    needed = list(self._dependencies_of(package, extra, target))
                    requires.setdefault(id(package), []).extend(each["name"] for each, _ in needed)
                    waiting += needed
            found = []
            for package in (each for each in self._packages if id(each) in requires and each not in self._roots):
                locked = self._locked(package, target)
                found.append(locked._replace(requires=tuple(dict.fromkeys(requires[id(package)]))))
        except _FAULTS as error:
            problem = f"{package['name']} is not in the form that uv writes ({type(error).__name__}: {error})"
            self._file.refuse(problem, _A_PACKAGE, self._packages.index(package) if "source" in package else 0)
        return found

    def _dependencies_of(self, package: Table, extra: str, target: Target) -> Iterator[tuple[Table, str]]:
        is_a_root = any(package is each for each in self._roots)
        optional = _optional_lists_of(package) if is_a_root else package.get("optional-dependencies", {})
        entries = optional.get(extra, []) if extra else package.get("dependencies", [])
        for entry in entries:
            yield from self._packages_named_by(entry, target)

    def _packages_named_by(self, entry: Table, target: Target) -> list[tuple[Table, str]]:
        """Returns the package that a dependency names, once for itself and once for each of its extras."""
        if not self._applies(entry, target):
            return []
        alike = [
            each
            for each in self._by_name.get(entry["name"], [])
            if all(each.get(key) == entry[key] for key in ("version", "source") if key in entry)
        ]
        if not alike:
            raise ValueError(f"it depends on {entry['name']}, which the lock lacks")
        # An entry in the manifest has no version. Where the lock has several versions, each says which machines it is
        # for.
        fitting = (each for each in alike if any(map(target.meets, map(Marker, each.get("resolution-markers", [])))))
        meant = next(fitting, alike[0]) if len(alike) > 1 else alike[0]
        return [(meant, name) for name in ("", *entry.get("extra", []), *entry.get("extras", []))]

    def _applies(self, entry: Table, target: Target) -> bool:
        def decided(clause: re.Match[str]) -> str:
            """Replaces a clause about a chosen extra or group with one that is always true or always false."""
            names = (
                f"{kind}-{len(root['name'])}-{root['name']}-{name}"
                for root in self._roots
                for name in self._chosen
                for kind in ("extra", "group")
            )
            operator, choice = clause.groups()
            holds = (choice in names) == (operator == "==")
            return "os_name != ''" if holds else "os_name == ''"

        return "marker" not in entry or target.meets(Marker(_ABOUT_A_CHOICE.sub(decided, entry["marker"])))

    def _locked(self, package: Table, target: Target) -> LockedPackage:
        source = package["source"]
        folder = source.get("registry", "") if "://" not in source.get("registry", "://") else ""
        wheels = [
            LockedWheel(
                self._file.located(each.get("url"), os.path.join(folder, each.get("path") or source.get("path", ""))),
                each["hash"].removeprefix("sha256:") if each.get("hash", "").startswith("sha256:") else None,
                each.get("size"),
            )
            for each in package.get("wheels", [])
        ]
        has_source = "sdist" in package or not wheels
        locked = locked_for(target, package["name"], package.get("version", "unknown"), wheels, has_source)
        return locked._replace(is_from_an_index="registry" in source)


def _optional_lists_of(root: Table) -> Table:
    return {**root.get("optional-dependencies", {}), **root.get("dev-dependencies", {})}


def _is_well_formed(package: object) -> bool:
    kinds = {"name": str, "source": dict, "version": str, "optional-dependencies": dict, "dev-dependencies": dict}
    if not isinstance(package, dict) or "name" not in package or "source" not in package:
        return False
    return all(isinstance(package[key], kind) for key, kind in kinds.items() if key in package)
