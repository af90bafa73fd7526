"""The order in which Linux's loader took this process's libraries, from its own list of them."""

import bisect
import sys

_WORD = 8 if sys.maxsize > 2**32 else 4
_BASE, _NEXT = 0, 3  # words of a `struct link_map`, in glibc and musl alike
_MOST_LIBRARIES = 100_000


def in_load_order(paths_by_address: "dict[int, str]", first_link: int) -> "list[str]":
    """Takes the address of each file's code. Where the list cannot be read, the paths keep their order."""
    addresses = sorted(paths_by_address)
    places = [bisect.bisect_left(addresses, base) for base in _bases(first_link) if base]
    listed = [paths_by_address[addresses[place]] for place in places if place < len(addresses)]
    return list(dict.fromkeys([*listed, *paths_by_address.values()]))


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
