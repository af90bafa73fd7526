"""Lets one of many processes download while the rest wait. This only saves traffic, and nothing else depends on it.

filelock is not used: a waiter must see whether the holder is making progress, and entries need shared locks.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from flavorman._ground.base import heartbeat, settings
from flavorman._ground.store.faults import Cancelled
from flavorman._ground.system import system

# If the holder stalls, the waiters elect a second holder. If that one stalls too, each waiter downloads for itself.
_ELECTIONS = 2


@contextmanager
def download_lock(lock: str, is_done: Callable[[], bool], cancel: threading.Event) -> Iterator[Callable[[], None]]:
    """Waits until another process has done the work, or it is this process's turn.

    Yields a function that must be called whenever the work makes progress.
    """
    with ExitStack() as stack:
        for election in range(_ELECTIONS):
            path = f"{lock}.{election}"
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
                stack.callback(os.close, descriptor)
            except OSError:
                break
            if _wait(path, descriptor, is_done, cancel):
                yield _signs_of_life(descriptor)
                return
        yield heartbeat.beat


def _wait(path: str, descriptor: int, is_done: Callable[[], bool], cancel: threading.Event) -> bool:
    """Waits for the lock, or for the work to be done. Returns False if the holder has stalled.

    Only this process's clock is used, since nodes' clocks differ.
    """
    patience = 2 * settings.network_timeout()
    last_beat, since, pause = None, time.monotonic(), 0.05
    while system.try_lock(descriptor, True) is False and not is_done():
        with suppress(OSError), open(path, "rb") as file:  # reopened each time, or NFS would serve stale bytes
            if (beat := file.read(16)) != last_beat:
                last_beat, since = beat, time.monotonic()
        if time.monotonic() - since > patience:
            return False
        heartbeat.beat()
        pause = min(pause * 1.5, 1)
        if cancel.wait(pause):
            raise Cancelled
    return True


def _signs_of_life(descriptor: int) -> Callable[[], None]:
    """Returns a function that shows the waiters progress, by writing new random bytes to the lock's file."""
    last = 0.0

    def beat() -> None:
        nonlocal last
        heartbeat.beat()
        if time.monotonic() - last > 0.5:
            last = time.monotonic()
            with suppress(OSError):
                os.lseek(descriptor, 0, os.SEEK_SET)
                os.write(descriptor, os.urandom(16))

    return beat
