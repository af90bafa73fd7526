"""Records the files that the system's loader read in a child, and the folders where it found nothing."""

import os
import sys
from collections.abc import Iterable

from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import comparable, is_library_name, is_python_extension
from flavorman._ground.binary.library import read_library
from flavorman._ground.host.systems import facts
from flavorman._ground.system import system

# In each folder, glibc first tries subfolders for the processor.
_PROCESSOR_FOLDERS = ("glibc-hwcaps", "x86-64-v2", "x86-64-v3", "x86-64-v4", "tls", "haswell", "avx512_1", "x86_64")


def watch_loading(mapped: Iterable[str], asked_for: Iterable[str], since_ns: int) -> None:
    """Watches the files that a child mapped, and each folder where a new file could take the place of one of them."""
    if not recorded.is_on():
        return
    paths = [path for path in dict.fromkeys(mapped) if not is_python_extension(path)]
    recorded.stamp_after_reading([*paths, *facts.LOADER_FILES], since_ns)
    names = set(asked_for)
    folders = [*facts.loader_path(), *facts.standard_folders(), *facts.system_library_folders()]
    folders.append(os.path.join(sys.base_prefix, "lib"))  # conda's Python has it as its own search path
    for path in paths:
        its_names, its_folders = _search_of(path)
        names.update(its_names)
        folders += its_folders
    names = {comparable(os.path.basename(name)) for name in names}
    for folder in dict.fromkeys(folders):
        _watch_folder(folder, names, since_ns)


def _search_of(path: str) -> tuple[list[str], list[str]]:
    """Returns a library's own soname and those that it needs, and the folders of its own search path."""
    if system.NAME == "windows":
        return [os.path.basename(path)], [os.path.dirname(path)]
    try:
        library = read_library(path)
    except FlavormanError:  # a program, or a library that macOS keeps in its shared cache
        return [], []
    folders = [entry.replace("$ORIGIN", os.path.dirname(path)) or os.curdir for entry in library.search_path]
    names = list(library.needed)
    if library.soname or is_library_name(path):  # a program is left out, since its name is often a folder's too
        names.append(library.soname or os.path.basename(path))
    return names, folders


def _watch_folder(folder: str, names: set[str], since_ns: int) -> None:
    if not os.path.isabs(folder):
        recorded.watch([("working folder", "")])
    if not os.path.isdir(folder):
        # Bazel writes hundreds of folders that do not exist, under a few missing parents. Only those are watched.
        while (parent := os.path.dirname(folder)) and parent != folder and not os.path.lexists(parent):
            folder = parent
        recorded.exists(folder)
        return
    real = os.path.realpath(folder)
    if real != os.path.normpath(folder):
        recorded.exists(folder)  # a link in the path could be pointed elsewhere
    for name in recorded.names_in(real, starting=[*names, *_PROCESSOR_FOLDERS]):
        path = os.path.join(real, name)
        if name in _PROCESSOR_FOLDERS and not os.path.islink(path):
            _watch_folder(path, names, since_ns)
        elif comparable(name) in names:
            recorded.stamp_after_reading([path], since_ns)  # the loader either loaded this file or rejected it
