"""Finds a custom build's headers: in its prefix, its package or the source tree that it was built from."""

import os
import re
from collections.abc import Iterator

from flavorman._engines.loader.candidate import Headers
from flavorman._ground.base import recorded
from flavorman._ground.model.manifest import CApi

_CMAKE_CACHE = "CMakeCache.txt"
_SOURCE_FOLDER = re.compile(rb"^CMAKE_HOME_DIRECTORY:INTERNAL=([^\r\n]+)", re.MULTILINE)
_LARGEST_CMAKE_CACHE = 4 << 20
_FOLDERS_ABOVE = 3  # from build/bin/Release/x.dll to the tree that holds include/


def is_source_tree(folder: str) -> bool:
    return recorded.is_file(os.path.join(folder, "CMakeLists.txt"))


def build_folders_in(folder: str) -> list[str]:
    """Lists CMake's build folders in a source tree, under any name, such as `build-cuda` or `out/build/x64`."""
    if not is_source_tree(folder):
        return [folder] if recorded.is_file(os.path.join(folder, _CMAKE_CACHE)) else []
    patterns = (_CMAKE_CACHE, f"*/{_CMAKE_CACHE}", f"build/*/{_CMAKE_CACHE}", f"out/build/*/{_CMAKE_CACHE}")
    return [os.path.dirname(path) for pattern in patterns for path in sorted(recorded.glob(folder, pattern))]


def headers_near(library: str, api: CApi) -> Headers:
    """Finds the API's headers in the folders around a library.

    A header that is `mxnet/include/mxnet/c_api.h` in an artifact is `include/mxnet/c_api.h` in a source tree or a
    prefix.
    """
    if not api.headers:
        return Headers([])
    for root in _roots_of(library):
        if paths := _headers_under(root, api.headers):
            # A project's parts keep their headers apart until it is installed, as llama.cpp does in ggml/include.
            of_its_parts = sorted(recorded.glob(root, "*/include")) if is_source_tree(root) else []
            return Headers(paths, include_folders=of_its_parts)
    return Headers([])


def _roots_of(library: str) -> Iterator[str]:
    """Yields the folders above a library, the nearest first. A build folder is followed by its source tree."""
    for folder in dict.fromkeys(map(os.path.dirname, (library, os.path.realpath(library)))):
        for _ in range(_FOLDERS_ABOVE + 1):
            yield folder
            cache = recorded.read_bytes(os.path.join(folder, _CMAKE_CACHE), _LARGEST_CMAKE_CACHE)
            source = _SOURCE_FOLDER.search(cache)
            above = os.path.dirname(folder)
            if source and not is_source_tree(above):  # a tree that has been copied still names the original
                yield os.fsdecode(source[1])
            folder = above


def _headers_under(root: str, headers: tuple[str, ...]) -> list[str]:
    """Finds the headers under a folder, dropping leading parts of their paths until the first header is found."""
    for steps_left_out in range(headers[0].count("/") + 1):
        tails = [header.split("/")[steps_left_out:] for header in headers]
        paths = [os.path.join(root, *tail) for tail in tails if tail]
        if recorded.is_file(paths[0]):
            return list(filter(recorded.is_file, paths))
        if tails[0][0] == "include":
            break
    return []


def place_for(header: str, library: str) -> str:
    """Returns a path at which a missing header would be found, if the user put it there."""
    steps = header.split("/")
    start = steps.index("include") if "include" in steps else 0
    return os.path.join(os.path.dirname(library), *steps[start:])
