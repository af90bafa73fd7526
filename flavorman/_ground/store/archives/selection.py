"""Decides which of an artifact's files are unpacked."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from flavorman._ground.base.system_libraries import is_library_name, is_python_extension
from flavorman._ground.model.manifest import Artifact, Build

_HEADER_ENDINGS = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")
HEADER_PATTERNS = tuple(f"*{ending}" for ending in _HEADER_ENDINGS)
_LICENCE = r"(?i)(^|/)(licen[cs]es/.*|[\w-]*(licen[cs]e|notice|copying|eula)[\w.-]*)$"


def is_header(path: str) -> bool:
    return path.endswith(_HEADER_ENDINGS)


def is_licence(path: str) -> bool:
    return bool(re.search(_LICENCE, path)) and not path.endswith(".py") and not is_library(path)


def is_library(path: str) -> bool:
    name = posixpath.basename(path)
    holds_macos_attributes = name.startswith("._")
    return is_library_name(name) and not is_python_extension(path) and not holds_macos_attributes


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    """Returns whether any pattern matches the whole path, or the file's name alone."""
    names = (path, posixpath.basename(path))
    return any(pattern in names or fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _is_kept_by_default(path: str) -> bool:
    return is_library(path) or is_header(path) or is_licence(path)


class MemberFilter(NamedTuple):
    """Picks the files to unpack: the libraries, headers and licences that `ignore` leaves, and all that `keep` adds."""

    keep: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    libraries: bool = True

    def wants(self, path: str) -> bool:
        if not self.libraries and is_library(path):
            return False
        return matches(path, self.keep) or (_is_kept_by_default(path) and not matches(path, self.ignore))


def selection_of(artifact: Artifact) -> MemberFilter:
    """Returns the filter for an artifact's files.

    It is empty in the usual case, so that manifests that name the same artifact share one cache entry.
    """
    named = (*artifact.required_files, *(artifact.api.headers if isinstance(artifact, Build) else ()))
    usual = MemberFilter(artifact.keep, artifact.ignore)
    programs = artifact.spellings_of(artifact.programs) if isinstance(artifact, Build) else ()
    return usual._replace(keep=(*usual.keep, *programs, *(path for path in named if not usual.wants(path))))
