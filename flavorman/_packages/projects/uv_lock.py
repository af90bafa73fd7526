"""Reads uv.lock, and follows it from the project as `uv sync` does."""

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
from flavorman._packages.projects.locked import Locked, Wheel, locked_for

_VERSION = 1
_A_PACKAGE = r"\[\[package\]\]"
# Where extras or groups exclude each other, uv writes markers about which of them are chosen.
_ABOUT_A_CHOICE = re.compile(r"extra (==|!=) '([^']+)'")
_FAULTS = (KeyError, TypeError, ValueError, AttributeError)

Table = dict[str, Any]


class UvLock:
    def __init__(self, path: str, chosen: Collection[str] = ()) -> None:
        """`chosen` are extras or groups of the project's, beside those that uv installs by default."""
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
        self._packages: list[Table] = file.data.get("package", [])
        self._by_name: dict[str, list[Table]] = {}
        for number, package in enumerate(self._packages):
            if not (
                isinstance(package, dict)
                and isinstance(package.get("name"), str)
                and isinstance(package.get("source"), dict)
            ):
                file.refuse("a package needs a name and a source", _A_PACKAGE, number)
            self._by_name.setdefault(package["name"], []).append(package)
        self._manifest: Table = file.data.get("manifest", {})
        members = [each for each in self._packages if each["name"] in self._manifest.get("members", [])]
        self._roots = [each for each in self._packages if "." in each["source"].values()] or members
        on_offer = [name for root in self._roots for name in _optional_lists_of(root)]
        on_offer += self._manifest.get("dependency-groups", {})
        if unknown := [name for name in chosen if name not in on_offer]:
            message = f"{path} has no extra or group named '{unknown[0]}'.{words.suggestion(unknown[0], on_offer)}"
            raise FlavormanError("bad-setting", message)
        self._chosen = {*chosen, *_default_groups(path, self._roots)}
        self.left_out = [name for name in dict.fromkeys(on_offer) if name not in self._chosen]

    def packages_for(self, target: Target) -> list[Locked]:
        groups = self._manifest.get("dependency-groups", {})
        of_the_workspace = [
            each["name"] for name in self._chosen for each in groups.get(name, []) if self._applies(each, target)
        ]
        waiting = [(root, name) for root in self._roots for name in ("", *sorted(self._chosen))]
        waiting += [(self._by_name[name][0], "") for name in of_the_workspace if name in self._by_name]
        requires: dict[int, list[str]] = {}
        followed = set()
        package: Table = {}
        try:
            for package, extra in waiting:  # which grows
                if (id(package), extra) not in followed:
                    followed.add((id(package), extra))
                    needed = list(self._needs_of(package, extra, target))
                    requires.setdefault(id(package), []).extend(each["name"] for each, _ in needed)
                    waiting += needed
            found = []
            for package in (each for each in self._packages if id(each) in requires and each not in self._roots):
                found.append(
                    self._locked(package, target)._replace(requires=tuple(dict.fromkeys(requires[id(package)])))
                )
        except _FAULTS as error:
            problem = f"{package['name']} is not as uv writes a package ({type(error).__name__}: {error})"
            self._file.refuse(problem, _A_PACKAGE, self._packages.index(package))
        return found

    def _needs_of(self, package: Table, extra: str, target: Target) -> Iterator[tuple[Table, str]]:
        is_a_root = any(package is each for each in self._roots)
        optional = _optional_lists_of(package) if is_a_root else package.get("optional-dependencies", {})
        for entry in optional.get(extra, []) if extra else package.get("dependencies", []):
            if self._applies(entry, target):
                alike = self._by_name.get(entry["name"], [])
                meant = [
                    each
                    for each in alike
                    if all(each.get(key) == entry[key] for key in ("version", "source") if key in entry)
                ]
                if not meant:
                    raise ValueError(f"it depends on {entry['name']}, which the lock lacks")
                yield from ((meant[0], name) for name in ("", *entry.get("extra", [])))

    def _applies(self, entry: Table, target: Target) -> bool:
        def decided(about: re.Match[str]) -> str:
            names = (
                f"{kind}-{len(root['name'])}-{root['name']}-{name}"
                for root in self._roots
                for name in self._chosen
                for kind in ("extra", "group")
            )
            return "os_name != ''" if (about[2] in names) == (about[1] == "==") else "os_name == ''"

        return "marker" not in entry or target.meets(Marker(_ABOUT_A_CHOICE.sub(decided, entry["marker"])))

    def _locked(self, package: Table, target: Target) -> Locked:
        source = package["source"]
        folder = source.get("registry", "") if "://" not in source.get("registry", "://") else ""
        wheels = [
            Wheel(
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


def _default_groups(lock: str, roots: list[Table]) -> list[str]:
    """The lock does not say which they are, but the project's file does."""
    project = os.path.join(os.path.dirname(lock), "pyproject.toml")
    settings = LockFile(project).data.get("tool", {}).get("uv", {}) if os.path.isfile(project) else {}
    groups = settings.get("default-groups", ["dev"])
    return [name for root in roots for name in root.get("dev-dependencies", {})] if groups == "all" else list(groups)
