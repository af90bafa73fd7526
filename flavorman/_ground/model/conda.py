"""Parses and builds the names of conda's packages and platforms."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from flavorman._ground.model import platforms

ENDINGS = (".conda", ".tar.bz2")

_SUBDIRS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("linux", "ppc64le"): "linux-ppc64le",
    ("macos", "x86_64"): "osx-64",
    ("macos", "aarch64"): "osx-arm64",
    ("windows", "x86_64"): "win-64",
    ("windows", "aarch64"): "win-arm64",
}


# The packages that hold a library, for libraries whose names do not suggest their packages.
_PACKAGES_OF = {
    r"lib(ssl|crypto)[.-].*": ("openssl",),
    r"lib(omp|iomp5md)\.(dylib|dll)": ("llvm-openmp", "intel-openmp"),
    r"(vcruntime|msvcp|vcomp)140.*\.dll": ("vc14_runtime", "vcomp14"),
}
# The libraries that a library opens only once it is in use. It ends the process if they are missing. LLVM's
# libiomp5md.dll only forwards calls.
_OPENED_LATER = {r"mkl_rt\.[0-9]+\.dll": ["libomp.dll", "libiomp5md.dll"]}


class PackageName(NamedTuple):
    name: str
    version: str
    build: str

    @property
    def spec(self) -> str:
        return f"{self.name}={self.version}={self.build}"


def parse_file_name(file: str) -> PackageName:
    match = re.fullmatch(r"(\w[\w.-]*)-([0-9][\w.+!]*)-([\w.+]+)(\.conda|\.tar\.bz2)", file)
    if not match:
        raise ValueError(f"'{file}' is not named like a conda package, NAME-VERSION-BUILD.conda or .tar.bz2")
    return PackageName(match[1], match[2], match[3])


def packages_of(soname: str) -> tuple[str, ...]:
    """Returns the packages that hold a library whose name does not suggest them."""
    return next((names for pattern, names in _PACKAGES_OF.items() if re.fullmatch(pattern, soname.lower())), ())


def opened_later_by(soname: str) -> list[str]:
    """Lists the libraries that this library opens at run time, and cannot do without."""
    return next((names for pattern, names in _OPENED_LATER.items() if re.fullmatch(pattern, soname.lower())), [])


def with_windows_spellings(paths: Sequence[str]) -> tuple[str, ...]:
    """Returns the paths, followed by the same paths under Library/.

    A package for Windows has under Library/ what other packages have at their root.
    """
    return *paths, *(f"Library/{path}" for path in paths if "/" in path and not path.startswith("Library/"))


def subdir_of(platform: str) -> str:
    """Returns conda's subdirectory, such as linux-64, for a wheel platform tag."""
    first = platforms.parse(platform)[0]
    return subdir_for(first.os or "", first.arches[0] if first.arches else "")


def subdir_for(os: str, arch: str) -> str:
    return _SUBDIRS.get((os, arch), "noarch")
