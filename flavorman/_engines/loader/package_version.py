"""Reads a custom build's version from the package that installed it, for an engine that cannot report its own."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from flavorman._ground.base import recorded
from flavorman._ground.model.manifest import Manifest
from flavorman._ground.model.releases import as_version
from flavorman._ground.model.wheel_names import project_name
from flavorman._ground.store.cache.entry import id_of

_FOLDERS_ABOVE = 4  # enough to get from site-packages/package/lib/libx.so to site-packages, plus one
_LARGEST_LISTING = 16 << 20


def version_of_package(found: str, manifest: Manifest) -> Version | None:
    """Returns the version of the package that a library or an archive belongs to, if that can be found.

    Only a package that has the engine's own name counts.
    """
    path = Path(os.path.realpath(found))
    for build in manifest.builds:
        if id_of(build) in path.parts or build.file == path.name:
            return build.version
    names = {project_name(package.rpartition("::")[2]) for package in (manifest.name, *manifest.packages)}
    for file_name in (path.name, *_records_listing(path, names)):
        # As in lightgbm-4.6.0.dist-info, acme-1.0.tar.gz and llama-b7880-bin-ubuntu-x64.zip.
        match = re.match(r"(.+?)-[bv]?([0-9][^-]*?)(-|\.dist-info$|\.t(ar|[gx]z|bz2)|\.zip$)", file_name)
        if not match:
            continue
        package_name, version_text, *_ = match.groups()
        if project_name(package_name) in names and (version := as_version(version_text)):
            return version
    return None


def _records_listing(library: Path, names: set[str]) -> Iterator[str]:
    """Yields the names of pip's and conda's records that list the library among their package's files."""
    starts = {spelling for name in names for spelling in (name, name.replace("-", "_"), name.replace("-", "."))}
    for root in library.parents[:_FOLDERS_ABOVE]:
        listed = os.fsencode(library.relative_to(root).as_posix())
        records = {name: root / name / "RECORD" for name in recorded.names_in(str(root), starts)}
        records |= {name: root / "conda-meta" / name for name in recorded.names_in(str(root / "conda-meta"), starts)}
        yield from (
            name for name, file in records.items() if listed in recorded.read_bytes(str(file), _LARGEST_LISTING)
        )
