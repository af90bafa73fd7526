"""Finds a custom build's library and headers."""

import os
import posixpath
from dataclasses import dataclass, field

from flavorman._catalogue.read import ARCHIVE_ENDINGS
from flavorman._model.manifest import Api, Manifest
from flavorman._store.archives.selection import is_library
from flavorman._system import system

_UNDER_A_PREFIX = ("", "lib", "lib64", "build", "build/lib", "bin")
_FOLDERS_ABOVE = 3  # from build/lib/libx.so to the tree that holds include/
_ENDING = {"linux": ".so", "macos": ".dylib", "windows": ".dll"}[system.NAME]


def library_stems(manifest: Manifest) -> list[str]:
    """`libxgboost`, for any version and system."""
    stems = {posixpath.basename(build.library).partition(".")[0] for build in manifest.builds}
    return sorted(stems or {f"lib{manifest.name}", manifest.name})


def is_engines_library(path: str, manifest: Manifest) -> bool:
    name = os.path.basename(path)
    return is_library(name) and name.partition(".")[0] in library_stems(manifest)


@dataclass
class Search:
    manifest: Manifest
    looked_at: list[str] = field(default_factory=list)

    def in_entries(self, entries: list[str]) -> str | None:
        """The first hit among files, archives, folders and prefixes."""
        # An installed Python package's folder, and the site-packages above it, count as prefixes too.
        in_wheels = {posixpath.dirname(build.library) for build in self.manifest.builds}
        beneath = [*_UNDER_A_PREFIX, *sorted(in_wheels), *sorted(path.partition("/")[2] for path in in_wheels)]
        for entry in entries:
            self.looked_at.append(entry)
            if os.path.isfile(entry):
                return entry
            if hit := self.directly_in([os.path.normpath(os.path.join(entry, below)) for below in beneath]):
                return hit
        return None

    def directly_in(self, folders: list[str]) -> str | None:
        for folder in dict.fromkeys(folders):
            self.looked_at.append(folder)
            try:
                names = sorted(os.listdir(folder), key=lambda name: (len(name), name))
            except OSError:
                continue
            for name in names:
                path = os.path.join(folder, name)
                if _ENDING in name.lower() and is_engines_library(name, self.manifest) and os.path.isfile(path):
                    return path
        return None

    def headers_near(self, library: str, api: Api) -> list[str]:
        """An artifact's `mxnet/include/mxnet/c_api.h` is `include/mxnet/c_api.h` in a source tree or a prefix."""
        root = os.path.dirname(library)
        for _ in range(_FOLDERS_ABOVE + 1 if api.headers else 0):
            for skipped in range(api.headers[0].count("/") + 1):
                tails = [header.split("/")[skipped:] for header in api.headers]
                paths = [os.path.join(root, *tail) for tail in tails if tail]
                if os.path.isfile(paths[0]):
                    self.looked_at += paths
                    return [path for path in paths if os.path.isfile(path)]
                if tails[0][0] == "include":
                    break
            root = os.path.dirname(root)
        return []


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVE_ENDINGS)
