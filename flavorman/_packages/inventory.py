"""All the distributions of an environment: which owns a file, and which requires which."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from packaging.requirements import Requirement

from flavorman._ground.base import recorded
from flavorman._ground.base.system_libraries import comparable
from flavorman._ground.binary import symbols
from flavorman._ground.binary.reader import Library
from flavorman._packages.distribution import Binary, Distribution
from flavorman._packages.environment import Environment


class Inventory:
    def __init__(self, environment: Environment, first_folders: Iterable[str] = ()) -> None:
        self.environment = environment
        self.by_name: dict[str, Distribution] = {}
        self._undefined: dict[str, set[bytes]] = {}
        for site in dict.fromkeys([*first_folders, *environment.import_folders]):
            for distribution in distributions_in(site):
                # As for an import, the first folder wins. In one folder, a failed upgrade may have left old metadata.
                earlier = self.by_name.setdefault(distribution.name, distribution)
                if earlier.site == site and _is_as_recorded(distribution) > _is_as_recorded(earlier):
                    self.by_name[distribution.name] = distribution

    def __iter__(self) -> Iterator[Distribution]:
        return iter(self.by_name.values())

    def owners_of(self, path: str) -> list[tuple[Distribution, Binary]]:
        path = os.path.normpath(path)
        return [owner for owner in self.copies_of(os.path.basename(path)) if owner[1].path == path]

    def copies_of(self, file_name: str) -> list[tuple[Distribution, Binary]]:
        return self._by_file_name.get(comparable(file_name), [])

    def requirements_of(self, distribution: Distribution, extras: Iterable[str] = ()) -> list[Requirement]:
        """Lists those that apply to this Python."""
        python = {"python_version": self.environment.short_version, "python_full_version": self.environment.version}
        settings = [python | {"extra": extra} for extra in ("", *extras)]
        return [each for each in distribution.requirements if any(_applies(each, setting) for setting in settings)]

    def required_by(self, distribution: Distribution, extras: Iterable[str] = ()) -> list[Requirement]:
        """Lists its requirements, and theirs in turn."""
        found = self.requirements_of(distribution, extras)
        followed = set()
        for requirement in found:  # which grows
            key = requirement.name, frozenset(requirement.extras)
            if key not in followed and requirement.name in self.by_name:
                followed.add(key)
                found += self.requirements_of(self.by_name[requirement.name], requirement.extras)
        return found

    def undefined_symbols(self, path: str, library: Library) -> set[bytes]:
        """Reads each library once, though many packages reach it."""
        if path not in self._undefined:
            self._undefined[path] = symbols.undefined_symbols(path, library)
        return self._undefined[path]

    @cached_property
    def _by_file_name(self) -> dict[str, list[tuple[Distribution, Binary]]]:
        found = defaultdict(list)
        for distribution in self:
            for binary in distribution.binaries:
                found[comparable(os.path.basename(binary.path))].append((distribution, binary))
        return found


def distributions_in(site: str) -> list[Distribution]:
    names = recorded.names_in(site, ending=(".dist-info", ".egg-info"))
    return [Distribution(site, name) for name in names if not name.startswith(("~", "."))]  # pip's leftovers


def _is_as_recorded(distribution: Distribution) -> int:
    return sum(os.path.isfile(each.path) and os.path.getsize(each.path) == each.size for each in distribution.binaries)


def _applies(requirement: Requirement, setting: dict[str, str]) -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate(setting)
    except (ValueError, KeyError):  # it compares what cannot be compared
        return False
