"""Finds the fewest packages of a conda channel that hold the libraries that a build links to."""

import difflib
import os
import tempfile
from typing import NamedTuple

from flavorman._engines.publish.inspect import libraries_by_soname
from flavorman._ground.accelerators import registry
from flavorman._ground.base import system_libraries
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model import platforms
from flavorman._ground.model.conda import packages_of, subdir_of
from flavorman._ground.model.manifest import Build, Manifest
from flavorman._ground.store.faults import Unavailable
from flavorman._ground.store.transports import conda
from flavorman._ground.store.transports.conda_child import Record

_MOST_GUESSES = 6  # packages that are opened in search of one library


class ProvidingPackage(NamedTuple):
    """A downloaded conda package, and the libraries in it that are needed."""

    path: str  # the package's file, which may be in a temporary folder
    provides: list[str]


def unmet_needs(build: Build, manifest: Manifest) -> list[str]:
    """Lists the sonames that a build and its runtimes link to, and that no runtime provides.

    A GPU vendor's libraries are left out, since they are supplied separately.
    """
    runtimes = [
        each
        for each in manifest.runtimes
        if subdir_of(each.requirements.platform) == subdir_of(build.requirements.platform)
    ]
    by_soname = {soname: runtime for runtime in runtimes for soname in runtime.sonames}
    sonames = [need.soname for need in build.requirements.needs]
    if build.requirements.glibcxx:
        sonames.append(system_libraries.CPP_LIBRARY)
    if build.programs:
        platform = platforms.parse(build.requirements.platform)[0]
        sonames += system_libraries.OPENSSL[platform.os or "linux"]
    for soname in sonames:  # the list grows during the loop
        needs = by_soname[soname].requirements.needs if soname in by_soname else ()
        sonames += [need.soname for need in needs if need.soname not in sonames]
    return [soname for soname in sonames if soname not in by_soname and not registry.kind_of(soname)]


class Closure:
    """The conda packages that a build depends on, which are downloaded only when they are searched for a library.

    conda's solver says which versions go with the build. The binaries say which of those packages are needed at all.
    """

    def __init__(self, build: Build, folder: str) -> None:
        self._channel, self._subdir, self._folder = build.channel or "", subdir_of(build.requirements.platform), folder
        self._downloaded: dict[str, tuple[str, dict[str, str]]] = {}  # each package's path and libraries, by file name
        try:
            solved = conda.solve(self._channel, self._subdir, build.file, tempfile.mkdtemp(dir=folder))
        except Unavailable as fault:
            raise FlavormanError(
                "unavailable", f"Cannot ask {self._channel} what {build.file} needs: {fault}."
            ) from None
        self._records = [record for record in solved if record.subdir == self._subdir and record.file != build.file]

    def package_providing(self, soname: str) -> ProvidingPackage | None:
        """Finds the package that holds a library."""
        for record in self._likeliest(soname):
            path, libraries = self._download(record)
            if member := libraries.get(system_libraries.comparable(soname)):
                return ProvidingPackage(path, [member])
        return None

    def _likeliest(self, soname: str) -> list[Record]:
        """Lists the packages that are most likely to hold a library, going by their names."""
        if names := packages_of(soname):
            return [record for record in self._records if record.name in names]
        stem = soname.lower().removeprefix("lib").partition(".")[0].replace("+", "x")

        def similarity(record: Record) -> tuple[bool, float]:
            name = record.name.removeprefix("lib")
            return stem.startswith(name) or name.startswith(stem), difflib.SequenceMatcher(None, stem, name).ratio()

        return sorted(self._records, key=similarity, reverse=True)[:_MOST_GUESSES]

    def _download(self, record: Record) -> tuple[str, dict[str, str]]:
        """Downloads a package once, and returns its path and its libraries by soname."""
        if record.file not in self._downloaded:
            try:
                found = conda.download(self._channel, self._subdir, record.file, tempfile.mkdtemp(dir=self._folder))
            except Unavailable as fault:
                raise FlavormanError(
                    "unavailable", f"Cannot get {record.file} from {self._channel}: {fault}."
                ) from None
            self._downloaded[record.file] = os.path.abspath(found), libraries_by_soname(found)
        return self._downloaded[record.file]
