"""Works out what a set of libraries requires and has GPU code for, together with the libraries that they bundle."""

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
    """The combined facts of a set of libraries."""

    os: str
    arch: str
    os_version: str | None
    needs: list[str]
    glibc: str | None
    glibcxx: str | None
    executable_stack: bool
    gpu_code: tuple[GpuCode, ...]
    files: tuple[str, ...]  # the real paths of all the libraries that were read

    @property
    def requirements(self) -> Requirements:
        # An unknown processor is described in words, such as "processor type 8".
        arch = self.arch.replace(" ", "_").replace("-", "_")
        return Requirements(
            platform=tag_for(self.os, arch, self.glibc or self.os_version),
            glibcxx=self.glibcxx,
            executable_stack=self.executable_stack,
            needs=tuple(map(Need, self.needs)),
            gpu_code=self.gpu_code,
        )


def survey(paths: list[str], bundled: Iterable[str] = ()) -> Survey:
    """Surveys the libraries at `paths` and their bundled dependencies.

    A dependency counts as bundled if it is in `bundled`, or on a library's own search path.
    """
    found, needs = _follow(paths, bundled)
    # A vendor's library that is bundled has its own targets, which say nothing about the engine's.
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
    """Lists the sonames that must be available for one library to load. Its GPU code is not read."""
    _, needs = _follow([path], bundled)
    return sorted(needs)


def _follow(paths: list[str], bundled: Iterable[str]) -> tuple[dict[str, Library], list[str]]:
    """Returns the libraries that were found, by their real paths, and the sonames that were not found."""
    by_name = {system_libraries.comparable(os.path.basename(path)): path for path in [*bundled, *paths]}
    needs: dict[str, None] = {}

    def find(dependency: Dependency) -> str | None:
        soname, needed_by, library, _ = dependency
        if system_libraries.is_base(soname):
            return None
        found = by_name.get(system_libraries.comparable(soname)) or on_search_path(soname, needed_by, library)
        if not found:
            needs[soname] = None
            return None
        return _real_path(found)

    walk = Walk(read_library, find)
    for path in paths:
        walk.visit(_real_path(path))
    return walk.reached, list(needs)


def _is_a_vendors(path: str) -> bool:
    return registry.is_vendor_library(system_libraries.original_name(os.path.basename(path)))


def _real_path(path: str) -> str:
    recorded.stamp(path)  # stamped under this name, since it may be a link
    return os.path.realpath(path)
