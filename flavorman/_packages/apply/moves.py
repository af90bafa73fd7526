"""Moves and removes files in steps that can be interrupted at any moment, and then run again."""

import errno
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache

from flavorman._ground.base import heartbeat

_PART = ".flavorman-part"  # the suffix of a copy that is not complete yet


def move(source: str, destination: str) -> None:
    """Renames a file or a folder. A folder is merged into an existing folder, and a file replaces an existing file."""
    heartbeat.beat()
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    if not is_real_folder(source):
        _move_file(source, destination)
        return
    if not os.path.lexists(destination):
        # A container cannot rename a folder of its image, and Windows cannot rename one that holds an open file.
        with suppress(OSError):
            os.rename(source, destination)
            return
        os.mkdir(destination)
        shutil.copymode(source, destination)
    for name in os.listdir(source):
        move(os.path.join(source, name), os.path.join(destination, name))
    os.rmdir(source)


def remove_file(path: str) -> None:
    """Removes a file, and any partial copy that an interrupted move to that path has left."""
    heartbeat.beat()
    for each in (path, path + _PART):
        if os.path.lexists(each) and not is_real_folder(each):
            os.remove(each)


def remove_folder(folder: str) -> None:
    """Removes a folder, but for what cannot be removed, such as a library that a program on Windows has open."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                remove_file(os.path.join(parent, name))
    shutil.rmtree(folder, ignore_errors=True)


def fewest_paths(files: Collection[str], within: Collection[str]) -> list[str]:
    """Returns the fewest paths that cover exactly these files, since one rename is far quicker than many.

    A folder stands for its files if it holds nothing else, and lies below one of the folders in `within`.
    """

    @cache
    def holds_nothing_else(folder: str) -> bool:
        paths = [os.path.join(folder, name) for name in os.listdir(folder)]
        return all(path in files or (is_real_folder(path) and holds_nothing_else(path)) for path in paths)

    @cache
    def largest_around(folder: str) -> str | None:
        heartbeat.beat()
        if not is_below(folder, within) or not is_real_folder(folder) or not holds_nothing_else(folder):
            return None
        return largest_around(os.path.dirname(folder)) or folder

    return sorted({largest_around(os.path.dirname(path)) or path for path in files})


def compiled_from(files: Iterable[str]) -> Iterator[str]:
    """Yields the bytecode that Python has cached for these modules."""
    modules = defaultdict(set)
    for folder, name in map(os.path.split, files):
        if name.endswith(".py"):
            modules[os.path.join(folder, "__pycache__")].add(name.removesuffix(".py"))
    for folder, stems in modules.items():
        with suppress(OSError):
            yield from [os.path.join(folder, name) for name in os.listdir(folder) if name.partition(".")[0] in stems]


def is_below(path: str, folders: Iterable[str]) -> bool:
    return any(path.startswith(os.path.join(folder, "")) for folder in folders)


def is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _move_file(source: str, destination: str) -> None:
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        remove_file(destination + _PART)
        shutil.copy2(source, destination + _PART, follow_symlinks=False)
        os.replace(destination + _PART, destination)
        os.remove(source)
