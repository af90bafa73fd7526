"""Finds a custom build's library."""

import os
import posixpath
from collections.abc import Iterable, Sequence

from flavorman._engines.loader.source_trees import build_folders_in
from flavorman._ground.base import recorded
from flavorman._ground.binary.library import is_text
from flavorman._ground.manifests.values import ARCHIVE_ENDINGS
from flavorman._ground.model.manifest import Manifest
from flavorman._ground.store.archives.selection import is_library
from flavorman._ground.system import system

_UNDER_A_PREFIX = ("", "lib", "lib64", "build", "build/lib", "bin", "build/bin")
# Places to look in a build folder, and in each of its subfolders.
_UNDER_A_BUILD_FOLDER = ("", "lib", "bin", "Release", "bin/Release", "lib/Release")
_ENDING = {"linux": ".so", "macos": ".dylib", "windows": ".dll"}[system.NAME]


def library_stems(manifest: Manifest) -> list[str]:
    """Lists the names of the engine's library, such as `libxgboost`, for any version and system."""
    stems = {posixpath.basename(build.library).partition(".")[0] for build in manifest.builds}
    if system.NAME == "windows":  # Microsoft's compiler leaves out the `lib` prefix
        stems |= {stem.removeprefix("lib") for stem in stems if stem[3:4].isalnum()}
    return sorted(stems or {f"lib{manifest.name}", manifest.name})


def is_engines_library(path: str, manifest: Manifest) -> bool:
    name = os.path.basename(path)
    return is_library(name) and name.partition(".")[0] in library_stems(manifest)


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVE_ENDINGS)


def find_in_entries(entries: Iterable[str], manifest: Manifest) -> str | None:
    """Returns the first library or archive that these paths lead to.

    Each path may be a file, a folder, an installation prefix, or a source tree that has been built.
    """
    # An installed Python package's folder, and the site-packages above it, count as prefixes too.
    in_wheels = {posixpath.dirname(build.library) for build in manifest.builds}
    beneath = [*_UNDER_A_PREFIX, *sorted(in_wheels), *sorted(path.partition("/")[2] for path in in_wheels)]
    for entry in entries:
        if recorded.is_file(entry):
            return entry
        if hit := _find_beneath([entry], beneath, manifest):
            return hit
        for folder in build_folders_in(entry):
            subfolders = filter(os.path.isdir, recorded.glob(folder, "*"))
            if hit := _find_beneath([folder, *sorted(subfolders)], _UNDER_A_BUILD_FOLDER, manifest):
                return hit
    return None


def _find_beneath(folders: list[str], beneath: Sequence[str], manifest: Manifest) -> str | None:
    places = [os.path.normpath(os.path.join(folder, below)) for folder in folders for below in beneath]
    return find_directly_in(places, manifest)


def find_directly_in(folders: Iterable[str], manifest: Manifest) -> str | None:
    """Returns the engine's library from the first of these folders that holds it. Subfolders are not searched."""
    starts = [f"{stem}." for stem in library_stems(manifest)]
    for folder in dict.fromkeys(folders):
        names = [name for name in sorted(recorded.names_in(folder, starts), key=len) if _ENDING in name.lower()]
        paths = [os.path.join(folder, name) for name in names if is_engines_library(name, manifest)]
        if files := list(filter(recorded.is_file, paths)):
            return min(files, key=is_text)
    return None
