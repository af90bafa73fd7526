"""The facts about a wheel of NVIDIA's that is not installed, as far as its name tells them."""

import os
from collections.abc import Iterable

from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.host import Host
from flavorman._packages.model.distribution import Binary, Distribution

UNKNOWN_VERSION = "unknown"


def declared_binary(inner: str, site: str, host: Host, owner: str, needed: Iterable[str] = ()) -> Binary:
    """Returns a library of which little is known but its place. It differs from any other distribution's there."""
    library = Library(host.os, host.arch, os.path.basename(inner), list(needed), search_path=[], sections={})
    return Binary(os.path.normpath(os.path.join(site, inner)), inner, f"declared={owner}", library=library)


def declared_wheel(
    name: str, cuda: int, site: str, host: Host, version: str = UNKNOWN_VERSION, sonames: Iterable[str] = ()
) -> Distribution:
    """`sonames` are libraries that it is known to hold. They overrule what releases of it usually have."""
    usual = wheels.sonames_in(name, cuda, host.os, version)
    held = {libraries.stem(soname): soname for soname in (*usual, *sonames)}.values()
    folder = wheels.folder_of(name, cuda, host.os)
    binaries = tuple(declared_binary(f"{folder}/{soname}", site, host, name) for soname in held)
    return Distribution(name, version, site, binaries, is_declared=True, is_version_guessed=True)
