"""Parses and builds wheel platform tags, which say what system a wheel needs."""

import re
from functools import lru_cache
from typing import NamedTuple

from flavorman._ground.model.host import Host

_OLD_MANYLINUX = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
_NEWEST_GLIBC_MINOR = 43
_LIBC_OF = {"manylinux": "glibc", "musllinux": "musl"}
_ARCHES = {"amd64": ("x86_64",), "arm64": ("aarch64",), "intel": ("x86_64",), "universal2": ("x86_64", "aarch64")}


class Platform(NamedTuple):
    """The system that one platform tag requires."""

    os: str | None  # None fits every machine
    arches: tuple[str, ...] = ()
    libc: str | None = None
    minimum: str | None = None  # the oldest version of libc on Linux, or of the system on macOS


@lru_cache(maxsize=256)
def parse(tags: str) -> tuple[Platform, ...]:
    """Parses one or more platform tags that are joined by dots. A machine must match one of them."""
    return tuple(_parse_one(tag) for tag in tags.split("."))


def _parse_one(tag: str) -> Platform:
    family, _, rest = tag.partition("_")
    tag = f"{_OLD_MANYLINUX[family]}_{rest}" if family in _OLD_MANYLINUX else tag
    if match := re.fullmatch(r"(manylinux|musllinux|macosx)_([0-9]{1,4})_([0-9]{1,4})_(\w+)", tag):
        family, major, minor, arch = match.groups()
        os = "macos" if family == "macosx" else "linux"
        return Platform(os, _ARCHES.get(arch, (arch,)), _LIBC_OF.get(family), f"{major}.{minor}")
    if match := re.fullmatch(r"(linux|win)_(\w+)", tag):
        family, arch = match.groups()
        return Platform("linux" if family == "linux" else "windows", _ARCHES.get(arch, (arch,)))
    if tag == "win32":
        return Platform("windows", ("i686",))
    if tag == "any":
        return Platform(None)
    raise ValueError(
        f"'{tag}' is not a wheel platform tag such as manylinux_2_17_x86_64, win_amd64 or macosx_12_0_arm64"
    )


def tag_for(os: str, arch: str, minimum: str | None) -> str:
    if os == "windows":
        return "win_" + {"x86_64": "amd64", "aarch64": "arm64"}.get(arch, arch)
    version = "_".join((minimum or "").split(".")[:2])
    if os == "macos":
        return f"macosx_{version or '11_0'}_{'arm64' if arch == 'aarch64' else arch}"
    return f"manylinux_{version}_{arch}" if version else f"linux_{arch}"


def tags_of(host: Host) -> list[str]:
    """Returns the tags to ask pip for, in order of preference."""
    short = {"x86_64": "amd64", "aarch64": "arm64"}.get(host.arch, host.arch)
    if host.os == "windows":
        return [f"win_{short}"]
    if host.os == "macos":  # pip adds the tags of older releases itself
        return [f"macosx_{(host.os_version or '15').partition('.')[0]}_0_{host.arch.replace('aarch64', short)}"]
    if host.libc and host.libc.name == "musl":
        return [f"{family}_{host.arch}" for family in ("musllinux_1_2", "musllinux_1_1", "linux")]
    glibc = (host.libc.version or "").split(".") if host.libc else []
    newest = int(glibc[1]) if len(glibc) > 1 else _NEWEST_GLIBC_MINOR
    families = [f"manylinux_2_{minor}" for minor in range(newest, 4, -1)]
    families += [old for old, new in reversed(_OLD_MANYLINUX.items()) if new in families]
    return [f"{family}_{host.arch}" for family in (*families, "linux")]
