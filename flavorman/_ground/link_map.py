"""Finds the order in which Linux's loader loaded this process's libraries, by reading the loader's own list."""

import bisect
import sys

_WORD = 8 if sys.maxsize > 2**32 else 4
_BASE, _NEXT = 0, 3  # words of a `struct link_map`, in glibc and musl alike
_MOST_LIBRARIES = 100_000


def in_load_order(paths: "list[str]", maps: str, first_link: int) -> "list[str]":
    """Returns the paths in the order in which they were loaded.

    `maps` is the text of /proc/self/maps, and `first_link` is the address of the first `struct link_map`. If the
    loader's list cannot be read, the paths keep their order.
    """
    executable_lines = [line for line in maps.split("\n") if " r-xp " in line and "/" in line]
    addresses = [int(line.partition("-")[0], 16) for line in executable_lines]
    positions = [bisect.bisect_left(addresses, base) for base in _base_addresses(first_link) if base]
    lines = [executable_lines[position] for position in positions if position < len(executable_lines)]
    listed = [line[line.index("/") :].removesuffix(" (deleted)") for line in lines]
    return list(dict.fromkeys([*listed, *paths]))


def _base_addresses(link: int) -> "list[int]":
    """Lists the base address of each library in the loader's list; none if the list cannot be read.

    The memory is read through /proc, where a link that another thread has just freed gives an error and not a crash.
    """
    bases: list[int] = []
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            while link and len(bases) < _MOST_LIBRARIES:
                memory.seek(link)
                words = memoryview(memory.read(4 * _WORD)).cast("L")
                bases.append(words[_BASE])
                link = words[_NEXT]
    except (OSError, OverflowError, IndexError, TypeError):
        return []
    return bases
