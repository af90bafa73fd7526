"""Finds a custom build's library and headers."""

import os
import posixpath
from collections.abc import Iterable

from flavorman._base import recorded
from flavorman._binary.library import is_text
from flavorman._catalogue.values import ARCHIVE_ENDINGS
from flavorman._model.manifest import Api, Manifest
from flavorman._store.archives.selection import is_library
from flavorman._system import system

_UNDER_A_PREFIX = ("", "lib", "lib64", "build", "build/lib", "bin")
_FOLDERS_ABOVE = 3  # from build/lib/libx.so to the tree that holds include/
_ENDING = {"linux": ".so", "macos": ".dylib", "windows": ".dll"}[system.NAME]


def library_stems(manifest: Manifest) -> list[str]:
    """Lists the names of the engine's library, such as `libxgboost`, for any version and system."""
    stems = {posixpath.basename(build.library).partition(".")[0] for build in manifest.builds}
    return sorted(stems or {f"lib{manifest.name}", manifest.name})


def is_engines_library(path: str, manifest: Manifest) -> bool:
    name = os.path.basename(path)
    return is_library(name) and name.partition(".")[0] in library_stems(manifest)


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVE_ENDINGS)


def find_in_entries(entries: Iterable[str], manifest: Manifest) -> str | None:
    """Returns the first hit among files, archives, folders and prefixes."""
    # An installed Python package's folder, and the site-packages above it, count as prefixes too.
    in_wheels = {posixpath.dirname(build.library) for build in manifest.builds}
    beneath = [*_UNDER_A_PREFIX, *sorted(in_wheels), *sorted(path.partition("/")[2] for path in in_wheels)]
    for entry in entries:
        if recorded.is_file(entry):
            return entry
        if hit := find_directly_in([os.path.normpath(os.path.join(entry, below)) for below in beneath], manifest):
            return hit
    return None


def find_directly_in(folders: Iterable[str], manifest: Manifest) -> str | None:
    starts = [f"{stem}." for stem in library_stems(manifest)]
    for folder in dict.fromkeys(folders):
        names = [name for name in sorted(recorded.names_in(folder, starts), key=len) if _ENDING in name.lower()]
        paths = [os.path.join(folder, name) for name in names if is_engines_library(name, manifest)]
        if files := list(filter(recorded.is_file, paths)):
            return min(files, key=is_text)
    return None


def headers_near(library: str, api: Api) -> list[str]:
    """Finds the headers in a custom build's tree.

    An artifact's `mxnet/include/mxnet/c_api.h` is `include/mxnet/c_api.h` in a source tree or a prefix.
    """
    if not api.headers:
        return []
    root = os.path.dirname(library)
    for _ in range(_FOLDERS_ABOVE + 1):
        for steps_left_out in range(api.headers[0].count("/") + 1):
            tails = [header.split("/")[steps_left_out:] for header in api.headers]
            paths = [os.path.join(root, *tail) for tail in tails if tail]
            if recorded.is_file(paths[0]):
                return [path for path in paths if recorded.is_file(path)]
            if tails[0][0] == "include":
                break
        root = os.path.dirname(root)
    return []
