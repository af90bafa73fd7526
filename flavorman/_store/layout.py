"""Where things lie in a cache, and how a running process marks the entries that it uses.

v1/entries/<id>/entry.json   what is in it; an entry never changes once it is published
                files/       the unpacked artifact
                used         its time is the last use; processes that use the entry hold a shared lock on it
                pinned       there if the entry was fetched on purpose
                damaged      there if `cache verify` found a changed byte
                for-<engine> there for each other engine that has used it
v1/tmp/<name>/               work in progress, private to one process
v1/locks/<id>.<n>            they only save duplicate downloads; the cache is right without them
v1/receipts/<user>-<node>/   what a warm start reads
"""

import os
import time

from flavorman._os import system

FORMAT = "v1"
INDEX, FILES, USED = "entry.json", "files", "used"
PINNED, DAMAGED, USER = "pinned", "damaged", "for-"

_held: "dict[str, int]" = {}


def part(cache: str, name: str) -> str:
    return os.path.join(cache, FORMAT, name)


def hold(entry: str, mark_used: bool = True) -> None:
    """Keeps `cache prune` away from the entry until this process ends. Never fails."""
    if entry in _held:
        return
    try:
        descriptor = _held[entry] = os.open(marker := os.path.join(entry, USED), os.O_RDONLY)
        system.try_lock(descriptor, False)
        if mark_used and time.time() - os.fstat(descriptor).st_mtime > 600:  # so that a thousand ranks write once
            os.utime(marker)
    except OSError:
        pass


def release(entry: str) -> None:
    if entry in _held:
        os.close(_held.pop(entry))


def pass_holds_on() -> None:
    """Lets the program that replaces this process keep the entries."""
    for descriptor in _held.values():
        os.set_inheritable(descriptor, True)
