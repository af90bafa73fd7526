"""Asks the loader for system libraries, in a child, since asking loads them."""

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple

from flavorman._base.open_by_name import file_of
from flavorman._system import system


class Order(NamedTuple):
    sonames: list[str]
    more_folders: list[str]  # tried after the loader's own


class Located(NamedTuple):
    paths: dict[str, str | None]  # by soname; None if it is missing
    mapped: list[str]


def main(order: Order, send: Callable[[Located], None]) -> None:
    """Sends what it has after each library, since the next may crash."""
    paths: dict[str, str | None] = {}
    send(Located(paths, []))
    for soname in order.sonames:
        paths[soname] = _locate(soname, order.more_folders)
        send(Located(paths, system.mapped_libraries()))


def _locate(soname: str, folders: list[str]) -> str | None:
    for name in [soname, *(os.path.join(folder, soname) for folder in folders)]:
        try:
            return file_of(ctypes.CDLL(name))
        except OSError:
            continue
    return None
