"""Leases on cache entries: shared locks that keep `cache prune` away until this process ends."""

import os
import time

from flavorman._system import system

CACHE_FORMAT, USED = "v1", "used"  # _store/cache/layout.py has the rest of the layout

_MARK_USE_EVERY = 600  # seconds, so that a thousand ranks write once

descriptors: "dict[str, int]" = {}  # by the entry's folder


def take(entry: str, mark_used: bool = True) -> None:
    """Takes a lease, if it can; it never fails."""
    if entry in descriptors:
        return
    marker = entry + os.sep + USED
    try:
        descriptors[entry] = os.open(marker, os.O_RDONLY)
        system.try_lock(descriptors[entry], False)
        if mark_used and time.time() - os.fstat(descriptors[entry]).st_mtime > _MARK_USE_EVERY:
            os.utime(marker)
    except OSError:
        pass


def release(entry: str) -> None:
    if entry in descriptors:
        os.close(descriptors.pop(entry))
