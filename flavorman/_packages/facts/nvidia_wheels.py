"""Infers the facts about an NVIDIA wheel that is not installed, from its name."""

import os
from collections.abc import Iterable

from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.host import Host
from flavorman._packages.model.distribution import Binary, Distribution

UNKNOWN_VERSION = "unknown"


def declared_binary(inner: str, site: str, host: Host, owner: str, needed: Iterable[str] = ()) -> Binary:
    """Returns a placeholder for a library of which little but the path is known.

    Its digest differs from that of any other distribution's file at the same path.
    """
    library = Library(host.os, host.arch, os.path.basename(inner), list(needed), search_path=[], sections={})
    return Binary(os.path.normpath(os.path.join(site, inner)), inner, f"declared={owner}", library=library)


def declared_wheel(
    name: str, cuda: int, site: str, host: Host, version: str = UNKNOWN_VERSION, sonames: Iterable[str] = ()
) -> Distribution:
    """Returns the facts that an NVIDIA wheel is expected to have.

    `sonames` are libraries that the wheel is known to hold. They override the ones that its releases usually have.
    """
    usual = wheels.sonames_in(name, cuda, host.os, version)
    held = {libraries.stem(soname): soname for soname in (*usual, *sonames)}.values()
    folder = wheels.folder_of(name, cuda, host.os)
    binaries = tuple(declared_binary(f"{folder}/{soname}", site, host, name) for soname in held)
    return Distribution(name, version, site, binaries, is_declared=True, is_version_guessed=True)
