"""A change that is being considered, and the environment that it would leave."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flavorman._ground.binary.reader import Library
from flavorman._packages.facts.release import Release
from flavorman._packages.model.change import Change, name_in
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.inventory import Inventory


class Arrival(NamedTuple):
    """A distribution that an installer would put in place."""

    distribution: Distribution
    leaves_alone: str | None = None  # a specifier; an installed version that meets it stays, even if it is damaged


@dataclass(frozen=True)
class Proposal:
    change: Change = field(default_factory=Change)
    arrivals: Mapping[str, tuple[Arrival, ...]] = field(default_factory=dict)  # by each of the change's requirements
    restored: Mapping[str, Distribution] = field(default_factory=dict)  # likewise, for what is installed again
    releases: tuple[Release, ...] = ()  # that it takes from the catalogue
    resolved: tuple[Distribution, ...] = ()  # what the installer would really install, in place of `arrivals`
    supplied: frozenset[str] = frozenset()  # packages that are to get libraries from flavorman's cache

    def plus(self, change: Change) -> "Proposal":
        return replace(self, change=self.change | change)

    def installing(self, requirement: str, arrivals: Iterable[Arrival] = ()) -> "Proposal":
        every = (*self.arrivals.get(requirement, ()), *arrivals)
        return replace(self.plus(Change(install=(requirement,))), arrivals={**self.arrivals, requirement: every})

    def reinstalling(self, distribution: Distribution, from_source: bool = False) -> "Proposal":
        pin = distribution.pin.partition("+")[0] if from_source else distribution.pin
        if distribution.is_version_guessed:
            pin = next((each for each in reversed(self.change.install) if name_in(each) == distribution.name), pin)
        step = Change(rebuild=(pin,)) if from_source else Change(reinstall=(pin,))
        return replace(self.plus(step), restored={**self.restored, pin: distribution})

    def removing(self, name: str) -> "Proposal":
        """What an install brings can be removed only after it."""
        return self.plus(Change(evict=(name,)) if self.brings(name) else Change(uninstall=(name,)))

    def may_remove(self, name: str) -> bool:
        """A proposal does not take away what it asks for, and does not remove anything twice."""
        return name not in (*map(name_in, self.change.requirements), *self.change.uninstall, *self.change.evict)

    def brings(self, name: str) -> bool:
        return any(each.distribution.name == name for each in self.arriving)

    @property
    def arriving(self) -> list[Arrival]:
        expected = (each for requirement in self.change.install for each in self.arrivals.get(requirement, ()))
        return [*map(Arrival, self.resolved), *expected]

    @property
    def preloaded_for_good(self) -> list[str]:
        """The packages whose libraries are all installed, so that an import hook can open them."""
        return [name for name in self.change.preload if name not in self.supplied]

    def release_of(self, project: str) -> Release | None:
        return next((release for release in self.releases if release.project == project), None)


def after(before: Inventory, proposal: Proposal) -> Inventory:
    """Does to the facts what pip or uv would do to the files, in the change's own order."""
    change, disk = proposal.change, _Disk(before)
    for name in change.uninstall:
        disk.remove(name)
    for distribution, leaves_alone in proposal.arriving:
        present = disk.by_name.get(distribution.name)
        if not present or leaves_alone is None or (leaves_alone and not present.is_among(leaves_alone)):
            disk.add(distribution)
    for name in change.evict:
        disk.remove(name)
    for requirement in (*change.reinstall, *change.rebuild):
        disk.add(proposal.restored[requirement])
    replaced = {release.distribution for release in proposal.releases}  # what was preloaded was for the old release
    return replace(
        before,
        by_name={name: disk.as_it_would_be(each) for name, each in disk.by_name.items()},
        vacated=before.vacated | {path for path, binary in disk.written.items() if not binary},
        unset=before.unset | set(change.unset),
        preloaded=(before.preloaded - replaced) | set(change.preload),
        supplied=(before.supplied - replaced) | proposal.supplied,
    )


def made_whole(distribution: Distribution, like: Library) -> Distribution:
    """Returns it as it would be if it were installed again. Of a file that was lost, nothing is known but its place."""
    unread = Library(like.os, like.arch, None, needed=[], search_path=[], sections={})
    binaries = (
        each
        if each.state == "whole" and each.library
        else Binary(each.path, each.inner, each.digest, 0, library=unread)
        for each in distribution.binaries
    )
    return replace(distribution, binaries=tuple(binaries))


class _Disk:
    def __init__(self, inventory: Inventory) -> None:
        self._before = inventory.by_name
        self.by_name = dict(inventory.by_name)
        self.written: dict[str, Binary | None] = {}  # by path; None where a file has been deleted

    def remove(self, name: str) -> None:
        """An installer deletes all of a distribution's files, whoever else owns them."""
        if leaving := self.by_name.pop(name, None):
            self.written.update(dict.fromkeys(binary.path for binary in leaving.binaries))

    def add(self, distribution: Distribution) -> None:
        self.remove(distribution.name)
        earlier = self._before.get(distribution.name)
        self.by_name[distribution.name] = replace(distribution, replaces=earlier.version if earlier else None)
        self.written.update({binary.path: binary for binary in distribution.binaries})

    def as_it_would_be(self, distribution: Distribution) -> Distribution:
        if not any(binary.path in self.written for binary in distribution.binaries):
            return distribution
        return replace(distribution, binaries=tuple(map(self._file_of, distribution.binaries)))

    def _file_of(self, binary: Binary) -> Binary:
        there = self.written.get(binary.path, binary)
        if not there:
            return Binary(binary.path, binary.inner, binary.digest, binary.recorded_size or 0, "gone")
        if there.digest == binary.digest:
            return there
        return replace(there, digest=binary.digest, recorded_size=binary.recorded_size or 0, state="overwritten")
