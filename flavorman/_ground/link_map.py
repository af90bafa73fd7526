"""The order in which Linux's loader took this process's libraries, from its own list of them."""

import bisect
import sys

_WORD = 8 if sys.maxsize > 2**32 else 4
_BASE, _NEXT = 0, 3  # words of a `struct link_map`, in glibc and musl alike
_MOST_LIBRARIES = 100_000


def in_load_order(paths: "list[str]", maps: str, first_link: int) -> "list[str]":
    """`maps` is the text of /proc/self/maps. Where the loader's list cannot be read, the paths keep their order."""
    code = [line for line in maps.split("\n") if " r-xp " in line and "/" in line]
    addresses = [int(line.partition("-")[0], 16) for line in code]
    places = [bisect.bisect_left(addresses, base) for base in _bases(first_link) if base]
    lines = [code[place] for place in places if place < len(code)]
    listed = [line[line.index("/") :].removesuffix(" (deleted)") for line in lines]
    return list(dict.fromkeys([*listed, *paths]))


def _bases(link: int) -> "list[int]":
    """Reads through /proc, where a link that another thread has just freed gives an error, and not a crash."""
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
