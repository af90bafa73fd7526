"""Has the installer download and unpack a change beside the environment, which stays as it is.

Each run of the installer gets an empty prefix, and stand-ins for the distributions that it may treat as installed. A
stand-in is a distribution's metadata with no files. So one run resolves, downloads and unpacks, and the only things
that it can uninstall are stand-ins.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from glob import glob
from pathlib import Path

from packaging.requirements import Requirement

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._ground.model.releases import as_version
from flavorman._packages.apply import moves
from flavorman._packages.apply.installer_run import InstallerFailed
from flavorman._packages.apply.installers import Command, Installer, from_source, installer_for
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import with_facts_read
from flavorman._packages.facts.metadata import distributions_in, text_in
from flavorman._packages.facts.records import are_intact, files_of
from flavorman._packages.families.indexes import TorchSource, source_of
from flavorman._packages.families.rules import matches
from flavorman._packages.model.change import name_in
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import Inventory, Markers, requirements_of
from flavorman._packages.plan.proposal import Proposal

_STAND_IN = "flavorman-stand-in"
_NEWER_THAN_ANY = "9999"
_BUILD_TOOL = "setuptools>=70.1"


class VendorIndexFailed(InstallerFailed):
    """A download from a GPU vendor's own index has failed."""


class WouldBreakAnother(InstallerFailed):
    """The change cannot be resolved within the versions that other installed packages require."""

    def __init__(self, limits: Mapping[str, str]) -> None:
        """Takes, by requirement, the name of the package that has that requirement."""
        super().__init__(["ResolutionImpossible"])
        self._limits = limits

    def __str__(self) -> str:
        asked = words.join(f"{user} requires {requirement}" for requirement, user in self._limits.items())
        return f"It would break another package, as {asked}. Upgrade or uninstall that package first."


class StagingArea:
    """The folder in which a change's new distributions are unpacked. `unpacked` has them by name."""

    def __init__(
        self,
        folder: str,
        environment: Environment,
        inventory: Inventory,
        run: Callable[[Command, dict[str, str]], None],
    ) -> None:
        self._folder, self._environment, self._inventory = folder, environment, inventory
        self._run = run
        self._runs = 0
        # Distributions that the installer must believe to be installed, so that it does not download them.
        self._unwanted: dict[str, Distribution] = {}
        self.unpacked: dict[str, Distribution] = {}

    @cached_property
    def _installer(self) -> Installer:
        return installer_for(self._environment, self._inventory)

    def fill(self, proposal: Proposal, markers: Markers) -> None:
        """Downloads and unpacks what the proposal needs, unless it is already here. Raises InstallerFailed."""
        change = proposal.change
        to_reinstall = [each for each in change.reinstall if not self._is_intact(proposal.restored[each])]
        leaving = {*change.uninstall, *map(name_in, [*to_reinstall, *change.rebuild])}
        staying = {each.name: each for each in self._inventory if each.name not in leaving}
        self._unwanted = {
            name: self._unwanted.get(name, Distribution(name, _NEWER_THAN_ANY, "")) for name in change.evict
        }
        self._drop_unwanted()

        for requirement in (*change.install, *to_reinstall):
            if source := source_of(requirement):
                self._get_from_vendor(Requirement(requirement), source, staying, markers)
        for requirement in to_reinstall:
            if url := self._url_for(proposal.restored[requirement]):
                self._get([f"{name_in(requirement)} @ {url}"], {}, "--no-deps")
        if rebuilt := [each for each in change.rebuild if name_in(each) not in self.unpacked]:
            self._get(rebuilt, {}, "--no-deps", *from_source(map(name_in, rebuilt)))
        if change.install:
            self._get(change.install, staying)
            if self._drop_unwanted():
                self._get(change.install, staying)
            self._respect_other_requirements(proposal, staying, markers)
        if rest := [each for each in to_reinstall if name_in(each) not in self.unpacked]:
            self._get(rest, {}, "--no-deps")

    def facts(self, site: str) -> list[Distribution]:
        """Reads the unpacked distributions, and returns their facts as they would be in `site`."""
        return [each.moved_to(site) for each in with_facts_read(Inventory(self.unpacked))]

    def clear(self) -> None:
        self.unpacked = {}
        moves.remove_folder(self._folder)

    def _respect_other_requirements(
        self, proposal: Proposal, staying: Mapping[str, Distribution], markers: Markers
    ) -> None:
        """Resolves again any dependency that the installer has moved outside what another package requires.

        Installers move a dependency whatever others require of it, and the planner has weighed only its own changes.
        """
        planned = {*proposal.change.names, *(each.distribution.name for each in proposal.arriving)}
        limits: dict[str, str] = {}

        def newly_unmet() -> list[tuple[Distribution, Requirement]]:
            return [
                (user, requirement)
                for user in staying.values()
                if user.name not in self.unpacked and user.name not in self._unwanted
                for requirement in requirements_of(user, markers)
                if requirement.name not in planned and not wheels.is_nvidia_wheel(requirement.name)
                if _is_newly_unmet(requirement, staying, self.unpacked)
                and f"{requirement.name}{requirement.specifier}" not in limits
            ]

        while unmet := newly_unmet():
            for user, requirement in unmet:
                self.unpacked.pop(requirement.name, None)
                limits[f"{requirement.name}{requirement.specifier}"] = user.name
            try:
                self._get([*proposal.change.install, *limits], staying)
            except InstallerFailed as failure:
                raise WouldBreakAnother(limits) if failure.is_unresolved else failure from None

    def _is_intact(self, restored: Distribution) -> bool:
        """Returns whether a distribution that is to be reinstalled is intact, and so needs no download.

        That is so if it only shares files with a distribution that is removed, since the swap spares those files.
        """
        installed = self._inventory.by_name.get(restored.name)
        if not installed or restored.is_declared or not self._environment.owns(installed.site):
            return False
        return are_intact(files_of(installed))

    def _url_for(self, restored: Distribution) -> str | None:
        """Returns the URL that the installed wheel came from, if it came from no index.

        An index may have another build under the same version.
        """
        installed = self._inventory.by_name.get(restored.name)
        is_the_same = installed and (installed.version, installed.variant) == (restored.version, restored.variant)
        return installed.archive_url if installed and is_the_same and restored.name not in self.unpacked else None

    def _get_from_vendor(
        self, wanted: Requirement, source: TorchSource, staying: Mapping[str, Distribution], markers: Markers
    ) -> None:
        """Gets a requirement from its vendor's index, with the dependencies that only that index has.

        Each comes from its own page, with no other index in use.
        """
        waiting, seen = [wanted], set()
        for requirement in waiting:  # The list grows during the loop.
            have = self.unpacked.get(requirement.name) or staying.get(requirement.name)
            if not have or (requirement.specifier and not have.is_among(str(requirement.specifier))):
                try:
                    self._get_from_a_page(f"{requirement.name}{requirement.specifier}", source)
                except InstallerFailed as failure:
                    raise VendorIndexFailed(*failure.args) from None
                have = self.unpacked[requirement.name]
            for each in requirements_of(have, markers, requirement.extras):
                if matches(each.name, source.index.publishes) and str(each) not in seen:
                    seen.add(str(each))
                    waiting.append(each)

    def _get_from_a_page(self, requirement: str, source: TorchSource) -> None:
        name = name_in(requirement)
        options = [
            "--no-deps",
            "--no-index",
            *self._installer.fail_fast_options(),
            "--find-links",
            source.page_of(name),
        ]
        variables: dict[str, str] = {}
        # With no local version, another source could have a different file under this name and version.
        if "+" not in requirement:
            more, variables = self._installer.without_other_sources(source.page_of(name))
            options += more
        try:
            self._get([requirement], {}, *options, "--only-binary=:all:", **variables)
        except InstallerFailed as failure:
            if not failure.is_unresolved or name not in source.index.only_as_source:
                raise
            self._get([requirement], {}, *options, "--no-build-isolation", PYTHONPATH=self._build_tools(), **variables)

    def _build_tools(self) -> str:
        """Returns a PYTHONPATH that has setuptools.

        An isolated build could get setuptools only by using the user's index too.
        """
        prefix = os.path.join(self._folder, "tools")
        site = os.path.join(prefix, self._environment.site_in_a_prefix)
        os.makedirs(site, exist_ok=True)
        command = [*self._installer.unpack_command(prefix, site), "--no-deps", "--only-binary=:all:", _BUILD_TOOL]
        with suppress(InstallerFailed):  # The environment may have its own setuptools.
            self._run(command, self._installer.variables())
        return os.pathsep.join(_sites_in(prefix))

    def _get(
        self, requirements: Sequence[str], staying: Mapping[str, Distribution], *options: str, **variables: str
    ) -> None:
        """Runs the installer once in a new prefix, and adds what it has unpacked to `unpacked`."""
        self._runs += 1
        prefix = os.path.join(self._folder, str(self._runs))
        site = os.path.join(prefix, self._environment.site_in_a_prefix)
        os.makedirs(site)
        if "--no-deps" not in options:
            write_stand_ins({**self._unwanted, **staying, **self.unpacked}.values(), site)
        self._run(
            [*self._installer.unpack_command(prefix, site), *options, *requirements],
            self._installer.variables() | variables,
        )
        for its_site in _sites_in(prefix):
            for distribution in distributions_in(its_site):
                if text_in(distribution.metadata_path, "INSTALLER") == _STAND_IN:
                    shutil.rmtree(distribution.metadata_path)
                else:
                    self.unpacked[distribution.name] = distribution

    def _drop_unwanted(self) -> bool:
        """Drops the unwanted distributions from `unpacked`.

        Returns whether a wanted distribution had to be dropped too, since an unwanted one may have overwritten its
        files.
        """
        unwanted = [self.unpacked.pop(name) for name in self._unwanted if name in self.unpacked]
        self._unwanted |= {each.name: replace(each, requires=()) for each in unwanted}
        paths = {binary.path for each in unwanted for binary in each.binaries}
        overwritten = [
            each.name for each in self.unpacked.values() if any(binary.path in paths for binary in each.binaries)
        ]
        for name in overwritten:
            del self.unpacked[name]
        return bool(overwritten)


def _is_newly_unmet(
    requirement: Requirement, before: Mapping[str, Distribution], new: Mapping[str, Distribution]
) -> bool:
    name, versions = requirement.name, str(requirement.specifier)
    return name in before and name in new and before[name].is_among(versions) and not new[name].is_among(versions)


def write_stand_ins(distributions: Iterable[Distribution], site: str) -> None:
    """Writes only the metadata of these distributions into `site`, so that an installer sees them as installed."""
    for distribution in distributions:
        version = as_version(distribution.version)
        if not version or not distribution.name.replace("-", "").isalnum():  # An installer would fail on it.
            continue
        folder = Path(site, f"{distribution.name.replace('-', '_')}-{version}.dist-info")
        folder.mkdir()
        fields = ["Metadata-Version: 2.1", f"Name: {distribution.name}", f"Version: {version}"]
        fields += [f"Provides-Extra: {extra}" for extra in distribution.extras]
        fields += [f"Requires-Dist: {requirement}" for requirement in distribution.requirements]
        files = {"METADATA": "\n".join([*fields, ""]), "INSTALLER": _STAND_IN}
        if distribution.metadata_path and (origin := text_in(distribution.metadata_path, "direct_url.json")):
            files["direct_url.json"] = origin  # A requirement with a URL is compared with this.
        files["RECORD"] = "".join(f"{folder.name}/{name},,\n" for name in (*files, "RECORD"))
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")


def _sites_in(prefix: str) -> list[str]:
    """Lists the site folders under a prefix. Some systems have their own layout, with lib64 or local/lib."""
    found = [path for depth in range(1, 4) for path in glob("*/" * depth + "*-packages", root_dir=prefix)]
    return [os.path.normpath(os.path.join(prefix, path)) for path in found]
