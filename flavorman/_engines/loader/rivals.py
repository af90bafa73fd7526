"""Finds rivals: loaded libraries that define the same functions as a build's own, under another soname.

A wheel renames the libraries that it bundles, for example to libggml-0a1b2c3d.so.0. Such a copy does no harm, unless
the process has opened it with RTLD_GLOBAL: its functions then take the place of the build's own. Only the calling
process can tell whether that is so.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from flavorman._ground.accelerators import registry
from flavorman._ground.base import system_libraries
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary.library import read_library
from flavorman._ground.binary.symbols import defined_symbols
from flavorman._ground.host.loaded import LoadedLibraries, soname_of
from flavorman._ground.libraries.load_order import LoadOrder


def rivals_of(library: str, load_order: LoadOrder) -> dict[str, str]:
    """Maps the path of each rival to one of the functions that it shares with the build."""
    folder = os.path.dirname(os.path.realpath(library))
    own = [path for path in sorted(load_order.files) if os.path.dirname(path) == folder and not _is_common(path)]
    in_use = set(map(os.path.realpath, [*load_order.files, *load_order.from_process.values()]))
    return {rival: name for path in own for rival, name in _rivals_of_one(path, load_order.loaded, in_use)}


def _is_common(path: str) -> bool:
    soname = soname_of(path)
    return bool(system_libraries.how_to_get(soname) or registry.is_vendor_library(soname))


def _rivals_of_one(path: str, loaded: LoadedLibraries, in_use: set[str]) -> Iterable[tuple[str, str]]:
    stem = os.path.basename(path).partition(".")[0]
    for other in loaded.starting_with([f"{stem}-", f"{stem}."]):
        with suppress(FlavormanError):  # the library's file may have been deleted since it was loaded
            if os.path.realpath(other) not in in_use and (shared := _functions_of(path) & _functions_of(other)):
                yield other, min(shared).decode()


def _functions_of(path: str) -> set[bytes]:
    """Returns the symbols that a library defines, without C++'s and the linker's, which unrelated libraries share."""
    return {name for name in defined_symbols(path, read_library(path)) if not name.startswith(b"_")}
