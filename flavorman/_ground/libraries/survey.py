"""What a set of libraries needs and has code for, taken together with the libraries that they bring."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._ground.base import recorded, system_libraries
from flavorman._ground.base.versions import newest
from flavorman._ground.binary.library import on_search_path, read_library
from flavorman._ground.binary.reader import Library
from flavorman._ground.libraries.walk import Dependency, Walk
from flavorman._ground.model.platforms import tag_for
from flavorman._ground.model.requirements import GpuCode, Need, Requirements


class Survey(NamedTuple):
    os: str
    arch: str
    os_version: str | None
    needs: list[str]
    glibc: str | None
    glibcxx: str | None
    executable_stack: bool
    gpu_code: tuple[GpuCode, ...]
    files: tuple[str, ...]  # the real paths of all that were read

    @property
    def requirements(self) -> Requirements:
        arch = self.arch.replace(" ", "_").replace("-", "_")  # an unknown one is told in words
        return Requirements(
            platform=tag_for(self.os, arch, self.glibc or self.os_version),
            glibcxx=self.glibcxx,
            executable_stack=self.executable_stack,
            needs=tuple(map(Need, self.needs)),
            gpu_code=self.gpu_code,
        )


def survey(paths: list[str], bundled: Iterable[str] = ()) -> Survey:
    """Starts at `paths`. A dependency is brought along if it is in `bundled` or on a library's own search path."""
    found, needs = _follow(paths, bundled)
    # A vendor's library that is brought along has its own targets, which say nothing of the engine's.
    starts = {os.path.realpath(path) for path in paths}
    own = {path: found[path] for path in found if path in starts or not _is_a_vendors(path)}
    gpu_code = [accelerator.reader.read_gpu_code(own) for accelerator in registry.ACCELERATORS]
    first = next(iter(found.values()))
    return Survey(
        os=first.os,
        arch=first.arch,
        os_version=newest(*(library.os_version for library in found.values())),
        needs=sorted(needs),
        glibc=newest(*(library.glibc for library in found.values())),
        glibcxx=newest(*(library.glibcxx for library in found.values())),
        executable_stack=any(library.executable_stack for library in found.values()),
        gpu_code=tuple(filter(None, gpu_code)),
        files=tuple(found),
    )


def survey_needs(path: str, bundled: Iterable[str]) -> list[str]:
    """Lists what must be there for one library to load. Its GPU code is not read."""
    return sorted(_follow([path], bundled)[1])


def _follow(paths: list[str], bundled: Iterable[str]) -> tuple[dict[str, Library], list[str]]:
    """Returns the libraries that are reached, by their real paths, and the sonames that are not."""
    by_name = {system_libraries.comparable(os.path.basename(path)): path for path in [*bundled, *paths]}
    needs: dict[str, None] = {}

    def find(dependency: Dependency) -> str | None:
        soname, needed_by, library, _ = dependency
        if system_libraries.is_base(soname):
            return None
        brought = by_name.get(system_libraries.comparable(soname)) or on_search_path(soname, needed_by, library)
        if not brought:
            needs[soname] = None
        return brought and _real_path(brought)

    walk = Walk(read_library, find)
    for path in paths:
        walk.visit(_real_path(path))
    return walk.reached, list(needs)


def _is_a_vendors(path: str) -> bool:
    return registry.is_vendors(system_libraries.original_name(os.path.basename(path)))


def _real_path(path: str) -> str:
    recorded.stamp(path)  # which may be a link
    return os.path.realpath(path)
