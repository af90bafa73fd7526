"""Lists and downloads a package's releases for one platform, from the user's index or a conda channel."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from flavorman._ground.model import platforms
from flavorman._ground.model.conda import parse_file_name, subdir_for, subdir_of
from flavorman._ground.model.host import Host
from flavorman._ground.model.manifest import Build
from flavorman._ground.model.releases import as_version
from flavorman._ground.store.transports import conda, index
from flavorman._ground.store.transports.conda_child import Record

# The Python versions to ask the index for. The native library is the same for all, but a release has wheels for only
# some.
_PYTHONS = tuple(dict.fromkeys(["3.13", f"3.{sys.version_info.minor}", "3.11", "3.9"]))


class PublishedFile(NamedTuple):
    """One file of a package, before it is downloaded."""

    package: str
    version: Version
    python: str = ""  # the Python version that a wheel is for
    file: str = ""  # `file` and `size` are known only for a conda package
    size: int | None = None

    @property
    def channel(self) -> str:
        return self.package.rpartition("::")[0]


def listings(package: str, host: Host, known: Sequence[Build], folder: str) -> Iterator[list[PublishedFile]]:
    """Yields a list of releases for each Python version in turn, since each query takes time. Raises Unavailable."""
    channel, _, name = package.rpartition("::")
    if channel:
        yield _of_a_channel(channel, name, host, known, folder)
        return
    for python in _PYTHONS:
        versions = index.versions_of(name, platforms.tags_of(host), python, tempfile.mkdtemp(dir=folder))
        yield [PublishedFile(package, version, python) for version in filter(None, map(as_version, versions))]


def download(release: PublishedFile, host: Host, folder: str) -> str:
    """Downloads a release to a new folder under `folder`, and returns the file's path. Raises Unavailable."""
    folder = tempfile.mkdtemp(dir=folder)
    if release.channel:
        return os.path.abspath(conda.download(release.channel, subdir_for(host.os, host.arch), release.file, folder))
    requirement = f"{release.package}=={release.version}"
    return index.download_by_name(requirement, platforms.tags_of(host), release.python, folder)


def variant_of(file: str) -> str:
    """Returns a conda build string without its hash and number: cuda129 or cpu_mkl."""
    return re.sub(r"(_?h[0-9a-f]+)?_?[0-9]+$", "", parse_file_name(file).build)


def cuda_in_name(file: str) -> str | None:
    """Returns 12.9 for a conda package whose build string starts with cuda129."""
    match = re.search(r"cuda([0-9]{2})([0-9])", variant_of(file))
    return f"{match[1]}.{match[2]}" if match else None


def _of_a_channel(channel: str, name: str, host: Host, known: Sequence[Build], folder: str) -> list[PublishedFile]:
    """Lists the last build of each wanted variant of a conda package. The smallest come first, and so win a tie."""
    subdir, package = subdir_for(host.os, host.arch), f"{channel}::{name}"
    ours = [build for build in known if build.package == package]
    here = [build for build in ours if subdir_of(build.requirements.platform) == subdir]
    records_by_version: dict[Version, list[Record]] = {}
    for record in conda.search(channel, subdir, name, tempfile.mkdtemp(dir=folder)):
        if version := as_version(record.version):
            records_by_version.setdefault(version, []).append(record)
    releases = []
    for version, records in records_by_version.items():
        kinds = _kinds_to_take(_kinds_of(records), _kinds_of(here), _kinds_of(ours))
        for record in _last_builds([each for each in records if _kinds_of([each]) <= kinds], subdir):
            releases.append(PublishedFile(package, version, "", record.file, record.size))
    return sorted(releases, key=lambda release: release.size or 0)


def _kinds_of(packages: Iterable[Build | Record]) -> set[str]:
    """Returns the variants of these packages without their version numbers, such as cuda and cpu_mkl."""
    return {re.sub("[0-9]+", "", variant_of(each.file)) for each in packages}


def _kinds_to_take(offered: set[str], known_here: set[str], known_anywhere: set[str]) -> set[str]:
    """Chooses the variants to take: those that the manifest has for this platform, or else one of each family.

    A family is all variants that start with the same word, as cpu_mkl and cpu_openblas do. If the manifest has no build
    of the package at all, every variant is taken.
    """
    if offered & known_here:
        return offered & known_here
    if not known_anywhere:
        return offered
    best_last = sorted(offered, key=lambda kind: (kind not in known_anywhere, kind), reverse=True)
    return set({kind.partition("_")[0]: kind for kind in best_last}.values())


def _last_builds(records: list[Record], subdir: str) -> list[Record]:
    """Returns the record with the highest build number of each variant.

    On Arm, a CUDA variant has one build for servers and one for Jetsons, which differ only in their hashes. Both are
    returned.
    """
    in_order = sorted(records, key=lambda record: (record.build_number, record.file.endswith(".conda")))
    last = {variant_of(record.file): record for record in in_order}
    twins = {
        record.build: record
        for record in in_order
        if subdir == "linux-aarch64" and record.build.startswith("cuda")
        if record.build_number == last[variant_of(record.file)].build_number
    }
    return list(({record.build: record for record in last.values()} | twins).values())
