"""What the user's index or conda channel has of a package, for one platform."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from flavorman._model import platforms
from flavorman._model.conda import parse_file_name, subdir_for
from flavorman._model.host import Host
from flavorman._model.manifest import Build
from flavorman._model.request import as_version
from flavorman._store.transports import conda, index

# No library cares which Python its wheel names, but a release has wheels for only some.
_PYTHONS = tuple(dict.fromkeys(["3.13", f"3.{sys.version_info.minor}", "3.11", "3.9"]))


class Release(NamedTuple):
    """One file of a package, before it is downloaded."""

    package: str
    version: Version
    python: str = ""  # that a wheel is for
    file: str = ""  # these two are known for a conda package only
    size: int | None = None

    @property
    def channel(self) -> str:
        return self.package.rpartition("::")[0]


def listings(package: str, host: Host, known: Sequence[Build], folder: str) -> Iterator[list[Release]]:
    """Yields the releases for each Python in turn, as asking takes time. Raises Unavailable."""
    channel, _, name = package.rpartition("::")
    if channel:
        yield _of_a_channel(channel, name, host, known, folder)
        return
    for python in _PYTHONS:
        versions = index.versions_of(name, platforms.tags_of(host), python, tempfile.mkdtemp(dir=folder))
        yield [Release(package, version, python) for version in filter(None, map(as_version, versions))]


def download(release: Release, host: Host, folder: str) -> str:
    """Returns the file's path. Raises Unavailable."""
    folder = tempfile.mkdtemp(dir=folder)
    if release.channel:
        return os.path.abspath(conda.download(release.channel, subdir_for(host.os, host.arch), release.file, folder))
    requirement = f"{release.package}=={release.version}"
    return index.download_by_name(requirement, platforms.tags_of(host), release.python, folder)


def variant_of(file: str) -> str:
    """Returns a conda build string without its hash and number: cuda129 or cpu_mkl."""
    return re.sub(r"(_?h[0-9a-f]+)?_?[0-9]+$", "", parse_file_name(file).build)


def _of_a_channel(channel: str, name: str, host: Host, known: Sequence[Build], folder: str) -> list[Release]:
    """Takes the last build of each variant, of the kinds that the manifest has already."""

    def kind(file: str) -> str:
        return re.sub("[0-9]+", "", variant_of(file))

    kinds = {kind(build.file) for build in known if build.package == f"{channel}::{name}"}
    records = conda.search(channel, subdir_for(host.os, host.arch), name, tempfile.mkdtemp(dir=folder))
    last = {
        (version, variant_of(record.file)): Release(f"{channel}::{name}", version, "", record.file, record.size)
        for record in sorted(records, key=lambda record: (record.build_number, record.file.endswith(".conda")))
        if (version := as_version(record.version)) and (not kinds or kind(record.file) in kinds)
    }
    return list(last.values())
