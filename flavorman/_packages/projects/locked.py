"""Defines one package of a lock, and chooses which of its wheels a machine would install."""

import posixpath
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from flavorman._ground.base.versions import parts
from flavorman._packages.model.target import Target

# The versions that a machine is assumed to have where its profile does not say.
_NEWEST_LIBC, _NEWEST_MACOS = "2.99", "26.0"
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class LockedWheel(NamedTuple):
    location: str  # a URL or an absolute path
    sha256: str | None = None
    size: int | None = None

    @property
    def file_name(self) -> str:
        if "://" in self.location:
            return posixpath.basename(unquote(urlsplit(self.location).path))
        return posixpath.basename(self.location.replace("\\", "/"))

    @property
    def tags(self) -> frozenset[tags.Tag]:
        try:
            _name, _version, _build, wheel_tags = parse_wheel_filename(self.file_name)
        except InvalidWheelFilename:
            return frozenset()
        return wheel_tags


class LockedPackage(NamedTuple):
    """A package of a lock, with the wheel that one machine would install."""

    name: str
    version: str
    wheel: LockedWheel | None = None  # None if it would be built from its source, or cannot be installed
    is_installable: bool = True
    is_from_an_index: bool = True  # if so, it is the public release of this name and version
    requires: tuple[str, ...] = ()  # its dependencies' names, where the lock lists them
    missing_extra: str = ""  # an extra that was asked for, and that this release does not have


def locked_for(
    target: Target, name: str, version: str, wheels: Sequence[LockedWheel], has_source: bool
) -> LockedPackage:
    """Returns a locked package with the wheel that an installer on the target would prefer."""
    host, libc = target.host, target.host.libc
    libc_name = libc.name if libc else None
    system_version = libc.version if libc and libc.version else host.os_version
    ranks = _ranks_of_tags(target.python, host.os, host.arch, libc_name, system_version)
    ranked = [(ranks[tag], wheel) for wheel in wheels for tag in wheel.tags if tag in ranks]
    _, best = min(ranked, key=lambda each: each[0], default=(0, None))
    return LockedPackage(name, version, best, is_installable=bool(best or has_source))


@cache
def _ranks_of_tags(python: str, os: str, arch: str, libc: str | None, version: str | None) -> dict[tags.Tag, int]:
    """Returns each wheel tag that a machine accepts with its rank, where 0 is the most preferred."""
    release, platforms = parts(python)[:2], _platforms(os, arch, libc, version)
    interpreter = "cp{}{}".format(*release)
    accepted = [
        *tags.cpython_tags(release, [interpreter], platforms),
        *tags.compatible_tags(release, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in reversed(list(enumerate(accepted)))}


def _platforms(os: str, arch: str, libc: str | None, version: str | None) -> list[str]:
    if os == "windows":
        return [{"x86_64": "win_amd64", "aarch64": "win_arm64"}.get(arch, "win32")]
    default_version = _NEWEST_MACOS if os == "macos" else _NEWEST_LIBC
    first, second, *_ = (*parts(version or default_version), 0)
    if os == "macos":
        return list(tags.mac_platforms((first, second), "arm64" if arch == "aarch64" else arch))
    minors = range(second, -1, -1)
    if libc == "musl":
        return [*(f"musllinux_1_{minor}_{arch}" for minor in minors), f"linux_{arch}"]
    names = (name for minor in minors for name in (f"manylinux_2_{minor}", _OLD_NAMES.get(minor)) if name)
    return [*(f"{name}_{arch}" for name in names), f"linux_{arch}"]
