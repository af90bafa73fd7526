"""Holds an environment's distributions, and answers which of them owns a file and which requires which."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from flavorman._ground.base.system_libraries import comparable
from flavorman._packages.model.distribution import Binary, Distribution

Markers = Mapping[str, str]


class Owned(NamedTuple):
    """A binary, and a distribution that owns it."""

    owner: Distribution
    binary: Binary


@dataclass(frozen=True, eq=False)
class Inventory:
    """All the distributions of an environment, as it is now or as it would be after a change."""

    by_name: Mapping[str, Distribution]
    site: str = ""  # where new distributions go
    # By package and then by soname, the files that the environment's import hook opens before importing the package.
    opened_first: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # The remaining fields describe changes that have not been made yet.
    vacated: frozenset[str] = frozenset()  # files that are on disk now, and that the change would delete
    unset: frozenset[str] = frozenset()  # environment variables
    preloaded: frozenset[str] = frozenset()  # packages whose installed libraries would be preloaded
    supplied: frozenset[str] = frozenset()  # preloaded packages that would also get libraries from flavorman's cache
    is_a_forecast: bool = False  # the inventory comes from a lock, so its real files will not be judged later
    awaiting_dependencies: frozenset[str] = frozenset()  # wheel files whose dependencies an installer would add

    def __iter__(self) -> Iterator[Distribution]:
        return iter(self.by_name.values())

    def copies_of(self, file_name: str) -> list[Owned]:
        return self._by_file_name.get(comparable(file_name), [])

    def owners_of(self, path: str) -> list[Owned]:
        return self._by_path.get(os.path.normpath(path), [])

    def is_intact(self, name: str) -> bool:
        """Returns whether a distribution is installed, and its libraries are intact and have no other owner."""
        binaries = self.by_name[name].binaries if name in self.by_name else ()
        are_intact = all(each.state == "whole" and len(self.owners_of(each.path)) == 1 for each in binaries)
        return name in self.by_name and are_intact

    def required_by(
        self, distribution: Distribution, markers: Markers, extras: Iterable[str] = ()
    ) -> list[Requirement]:
        """Lists a distribution's requirements, both direct and transitive."""
        found = requirements_of(distribution, markers, extras)
        followed = set()
        for requirement in found:  # The list grows during the loop.
            key = requirement.name, frozenset(requirement.extras)
            if key not in followed and requirement.name in self.by_name:
                followed.add(key)
                found += requirements_of(self.by_name[requirement.name], markers, requirement.extras)
        return found

    @cached_property
    def _by_path(self) -> dict[str, list[Owned]]:
        found = defaultdict(list)
        for distribution in self:
            for binary in distribution.binaries:
                found[binary.path].append(Owned(distribution, binary))
        return found

    @cached_property
    def _by_file_name(self) -> dict[str, list[Owned]]:
        found: dict[str, list[Owned]] = defaultdict(list)
        for path, owners in self._by_path.items():
            found[comparable(os.path.basename(path))] += owners
        return found


def requirements_of(distribution: Distribution, markers: Markers, extras: Iterable[str] = ()) -> list[Requirement]:
    """Lists a distribution's direct requirements whose markers hold for a machine and a Python."""
    return list(_requirements_of(distribution, tuple(markers.items()), tuple(extras)))


@lru_cache(maxsize=4096)  # Markers are slow to evaluate, and the machines of a fleet mostly have the same ones.
def _requirements_of(
    distribution: Distribution, markers: tuple[tuple[str, str], ...], extras: tuple[str, ...]
) -> list[Requirement]:
    names, values = ["", *map(canonicalize_name, extras)], dict(markers)
    return [each for each in distribution.requirements if not each.marker or _applies(each.marker, values, names)]


def _applies(marker: Marker, markers: Markers, extras: list[str]) -> bool:
    text = canonicalize_name(str(marker))
    try:
        return any(marker.evaluate({**markers, "extra": extra}) for extra in extras if extra in text)
    except (ValueError, KeyError):  # The marker compares values that cannot be compared.
        return False
