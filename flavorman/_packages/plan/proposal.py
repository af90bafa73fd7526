"""Defines a change that is being considered, and works out the environment that it would leave."""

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
    # An installed version that meets this specifier stays, even if it is damaged. An empty specifier lets any installed
    # version stay, and None lets none.
    satisfied_by: str | None = None


@dataclass(frozen=True)
class Proposal:
    """A change, with the facts about the distributions that it would install."""

    change: Change = field(default_factory=Change)
    arrivals: Mapping[str, tuple[Arrival, ...]] = field(default_factory=dict)  # by each of the change's requirements
    restored: Mapping[str, Distribution] = field(default_factory=dict)  # by requirement, what is reinstalled
    releases: tuple[Release, ...] = ()  # the releases that it takes from the catalogue
    resolved: tuple[Distribution, ...] = ()  # what the installer would really install, in place of `arrivals`
    supplied: frozenset[str] = frozenset()  # packages that are to get libraries from flavorman's cache

    def plus(self, change: Change) -> "Proposal":
        return replace(self, change=self.change | change)

    def installing(self, requirement: str, arrivals: Iterable[Arrival] = ()) -> "Proposal":
        """Returns the proposal with one more requirement, which is expected to install `arrivals`."""
        every = (*self.arrivals.get(requirement, ()), *arrivals)
        return replace(self.plus(Change(install=(requirement,))), arrivals={**self.arrivals, requirement: every})

    def with_requirement_replaced(self, old: str, new: str) -> "Proposal":
        """Returns the proposal with one requirement in place of another, and expected to install the same."""
        install = tuple(new if each == old else each for each in self.change.install)
        arrivals = {**self.arrivals, new: self.arrivals.get(old, ())}
        return replace(self, change=replace(self.change, install=install), arrivals=arrivals)

    def reinstalling(self, distribution: Distribution, from_source: bool = False) -> "Proposal":
        pin = distribution.pin.partition("+")[0] if from_source else distribution.pin
        if distribution.is_version_guessed:
            pin = next((each for each in reversed(self.change.install) if name_in(each) == distribution.name), pin)
        step = Change(rebuild=(pin,)) if from_source else Change(reinstall=(pin,))
        return replace(self.plus(step), restored={**self.restored, pin: distribution})

    def removing(self, name: str) -> "Proposal":
        """Returns the proposal with one more removal, which comes after the install if the install adds that name."""
        return self.plus(Change(evict=(name,)) if self.installs(name) else Change(uninstall=(name,)))

    def may_remove(self, name: str) -> bool:
        """Returns whether a name may be removed: the proposal neither asks for it nor removes it already."""
        return name not in (*map(name_in, self.change.requirements), *self.change.uninstall, *self.change.evict)

    def installs(self, name: str) -> bool:
        """Returns whether the install would put this distribution in place, by request or as a dependency."""
        return any(each.distribution.name == name for each in self.arriving)

    @property
    def arriving(self) -> list[Arrival]:
        expected = (each for requirement in self.change.install for each in self.arrivals.get(requirement, ()))
        return [*map(Arrival, self.resolved), *expected]

    @property
    def preloaded_by_hook(self) -> list[str]:
        """The packages whose libraries are all installed, so that an import hook can open them."""
        return [name for name in self.change.preload if name not in self.supplied]

    def release_of(self, project: str) -> Release | None:
        return next((release for release in self.releases if release.project == project), None)


def inventory_after(before: Inventory, proposal: Proposal) -> Inventory:
    """Returns the inventory that a proposal would leave.

    It does to the facts what pip or uv would do to the files, in the order of the change's steps.
    """
    change, disk = proposal.change, _Disk(before)
    for name in change.uninstall:
        disk.remove(name)
    for distribution, satisfied_by in proposal.arriving:
        present = disk.by_name.get(distribution.name)
        if not present or satisfied_by is None or (satisfied_by and not present.is_among(satisfied_by)):
            disk.add(distribution)
    for name in change.evict:
        disk.remove(name)
    for requirement in (*change.reinstall, *change.rebuild):
        disk.add(proposal.restored[requirement])
    # The preloading of a replaced package was for its old release, so it is dropped.
    replaced = {release.distribution for release in proposal.releases}
    return replace(
        before,
        by_name={name: disk.with_file_states(each) for name, each in disk.by_name.items()},
        vacated=before.vacated | {path for path, binary in disk.written.items() if not binary},
        unset=before.unset | set(change.unset),
        preloaded=(before.preloaded - replaced) | set(change.preload),
        supplied=(before.supplied - replaced) | proposal.supplied,
    )


def as_reinstalled(distribution: Distribution, like: Library) -> Distribution:
    """Returns the distribution as it would be after a reinstall.

    Only the path of a lost file is known, so the file becomes an empty library for the same platform as `like`.
    """
    unread = Library(like.os, like.arch, None, needed=[], search_path=[], sections={})

    def restored(binary: Binary) -> Binary:
        if binary.state == "whole" and binary.library:
            return binary
        return Binary(binary.path, binary.inner, binary.digest, 0, library=unread)

    return replace(distribution, binaries=tuple(map(restored, distribution.binaries)))


class _Disk:
    """A simulated site folder, which tracks whose file is at each path as distributions come and go."""

    def __init__(self, inventory: Inventory) -> None:
        self._before = inventory.by_name
        self.by_name = dict(inventory.by_name)
        self.written: dict[str, Binary | None] = {}  # by path; None where a file has been deleted

    def remove(self, name: str) -> None:
        """Removes a distribution as an installer does: all its files are deleted, whoever else owns them."""
        if leaving := self.by_name.pop(name, None):
            self.written.update(dict.fromkeys(binary.path for binary in leaving.binaries))

    def add(self, distribution: Distribution) -> None:
        self.remove(distribution.name)
        earlier = self._before.get(distribution.name)
        self.by_name[distribution.name] = replace(distribution, replaces=earlier.version if earlier else None)
        self.written.update({binary.path: binary for binary in distribution.binaries})

    def with_file_states(self, distribution: Distribution) -> Distribution:
        """Returns a distribution with the state that each of its files would be in."""
        if not any(binary.path in self.written for binary in distribution.binaries):
            return distribution
        return replace(distribution, binaries=tuple(map(self._file_of, distribution.binaries)))

    def _file_of(self, binary: Binary) -> Binary:
        on_disk = self.written.get(binary.path, binary)
        if not on_disk:
            return Binary(binary.path, binary.inner, binary.digest, binary.recorded_size or 0, "gone")
        if on_disk.digest == binary.digest:
            return on_disk
        return replace(on_disk, digest=binary.digest, recorded_size=binary.recorded_size or 0, state="overwritten")
