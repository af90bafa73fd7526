"""Reads the metadata of the packages that are installed in this Python.

Importing importlib.metadata would load zlib, bzip2 and xz into the caller, where they could take the place of an
engine's own copies. So it is used only if some packages are not in ordinary folders.
"""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from flavorman._ground.base import recorded

_METADATA_ENDINGS = (".dist-info", ".egg-info")
_OTHER_ENDINGS = (".egg-link", ".egg", "egg-info")


class MetadataFolder(Protocol):
    """A package's `.dist-info` or `.egg-info`, with the one method of importlib's `Distribution` that is needed."""

    def read_text(self, filename: str, /) -> str | None: ...


class EntryPoint(NamedTuple):
    name: str
    reference: str
    distribution: MetadataFolder


class _InFolder:
    def __init__(self, path: str) -> None:
        self._path = path

    def read_text(self, filename: str, /) -> str | None:
        with open(os.path.join(self._path, filename) if filename else self._path, encoding="utf-8") as file:
            return file.read()


def installed(import_folders: list[str]) -> list[MetadataFolder]:
    """Lists the metadata of each package on the import path, and records what a receipt must watch for changes."""
    listings = {
        folder: recorded.names_in(folder, ending=_METADATA_ENDINGS + _OTHER_ENDINGS) for folder in import_folders
    }
    # pip replaces a .dist-info whole, which its folder's listing shows. setuptools rewrites a .egg-info in place.
    for folder, names in listings.items():
        for name in (name for name in names if name.lower().endswith(".egg-info")):
            recorded.stamp(os.path.join(folder, name, "entry_points.txt"))
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_distributions")]
    if len(finders) > 1 or any(map(os.path.isfile, import_folders)):
        import importlib.metadata

        return list(importlib.metadata.distributions())
    return [
        _InFolder(os.path.join(folder, name))
        for folder, names in listings.items()
        for name in names
        if name.lower().endswith(_METADATA_ENDINGS) or (name == "EGG-INFO" and folder.endswith(".egg"))
    ]


def entry_points(distributions: list[MetadataFolder], group: str) -> Iterator[EntryPoint]:
    for distribution in distributions:
        section = None
        for line in map(str.strip, _text(distribution, "entry_points.txt").splitlines()):
            name, equals, reference = line.partition("=")
            if line.startswith("[") and line.endswith("]"):
                section = line[1:-1]
            elif section == group and equals and not line.startswith("#"):
                yield EntryPoint(name.strip(), reference.strip(), distribution)


def name_and_version(distribution: MetadataFolder) -> tuple[str, str | None]:
    # An old .egg-info is not a folder, but the metadata file itself.
    text = _text(distribution, "METADATA") or _text(distribution, "PKG-INFO") or _text(distribution, "")
    lines = [line.partition(":") for line in text.partition("\n\n")[0].splitlines()]
    fields = {key.lower(): value.strip() for key, _, value in reversed(lines)}
    return fields.get("name", "").lower().replace("_", "-"), fields.get("version")


def stamp(distribution: MetadataFolder, file: str, since: int) -> None:
    """Records one of a package's metadata files, so that a change to that file invalidates the receipt."""
    if folder := getattr(distribution, "_path", None):  # importlib has no public name for the folder
        recorded.stamp_after_reading([os.path.join(str(folder), file)], since)


def _text(distribution: MetadataFolder, file: str) -> str:
    try:
        return distribution.read_text(file) or ""
    except Exception:  # one package's damaged metadata must not spoil the rest
        return ""
