"""Asks the loader for system libraries. This runs in a child process, since asking for a library loads it."""

import ctypes
import os

from flavorman._ground.base.open_by_name import file_of
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # The path of each soname, None if it is missing; and the files that are mapped.
    Located = tuple[dict[str, str | None], list[str]]


def main(task: tuple[list[str], list[str]], send: "Callable[[Located], None]") -> None:
    """Locates each soname, trying the extra folders after the loader's own.

    The results so far are sent after each library, since the next one may crash the process.
    """
    sonames, more_folders = task
    paths: dict[str, str | None] = {}
    send((paths, []))
    for soname in sonames:
        paths[soname] = _locate(soname, more_folders)
        send((paths, system.mapped_libraries()))


def _locate(soname: str, folders: list[str]) -> str | None:
    for name in [soname, *(os.path.join(folder, soname) for folder in folders)]:
        try:
            return file_of(ctypes.CDLL(name))
        except OSError:
            continue
    return None
