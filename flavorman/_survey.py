"""What a set of libraries needs and has code for, taken together with the libraries that they bring."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._accelerators.cuda import libraries as cuda_libraries
from flavorman._accelerators.cuda import targets
from flavorman._base import system_libraries
from flavorman._base.versions import newest
from flavorman._binary.library import read_gpu_code, read_library
from flavorman._binary.reader import Library


class Survey(NamedTuple):
    os: str
    arch: str
    os_version: str | None
    needs: list[str]
    glibc: str | None
    glibcxx: str | None
    cuda: str | None
    sass: list[str]
    ptx: list[str]


def survey(paths: list[str], bundled: Iterable[str] = ()) -> Survey:
    """Starts at `paths`. A dependency is brought along if it is in `bundled` or on a library's own search path."""
    by_name = {system_libraries.comparable(os.path.basename(path)): path for path in [*paths, *bundled]}
    found: dict[str, Library] = {}
    needs: dict[str, None] = {}
    waiting = list(paths)
    while waiting:
        path = os.path.realpath(waiting.pop(0))
        if path in found:
            continue
        found[path] = library = read_library(path)
        for soname in library.needed:
            if system_libraries.is_base(soname):
                continue
            if brought := by_name.get(system_libraries.comparable(soname)) or on_search_path(soname, path, library):
                waiting.append(brought)
            else:
                needs[soname] = None

    # A toolkit library that is brought along has its own targets, which say nothing of the engine's.
    starts = {os.path.realpath(path) for path in paths}
    own = {path: library for path, library in found.items() if path in starts or not _is_nvidias(path)}
    code = [read_gpu_code(path, library) for path, library in own.items()]
    named = [soname for library in own.values() for soname in library.needed]
    first = next(iter(found.values()))
    return Survey(
        os=first.os,
        arch=first.arch,
        os_version=newest(*(library.os_version for library in found.values())),
        needs=sorted(needs),
        glibc=newest(*(library.glibc for library in found.values())),
        glibcxx=newest(*(library.glibcxx for library in found.values())),
        cuda=newest(*(each.cuda for each in code), *map(cuda_libraries.cuda_in_soname, named)),
        sass=targets.names("sm", (each.sass for each in code)),
        ptx=targets.names("compute", (each.ptx for each in code)),
    )


def on_search_path(soname: str, path: str, library: Library) -> str | None:
    """Where the library's own search path finds a dependency.

    Only folders relative to the library count: an absolute one describes the machine that built it.
    """
    for entry in library.search_path:
        if entry.startswith("$ORIGIN"):
            candidate = os.path.join(entry.replace("$ORIGIN", os.path.dirname(path)), soname)
            if os.path.isfile(candidate):
                return os.path.normpath(candidate)
    return None


def _is_nvidias(path: str) -> bool:
    return cuda_libraries.is_cuda_family(os.path.basename(path))
