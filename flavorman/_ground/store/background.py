"""Runs work in a daemon thread.

concurrent.futures is not used: it joins its threads at exit, so Ctrl-C would wait for a stalled download.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from flavorman._ground.base.errors import FlavormanError

T = TypeVar("T")


def lower_priority() -> None:
    """Permanently lowers the priority of this thread, and of the threads that it starts.

    This does nothing outside Linux, since only Linux has a priority for each thread.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(5)


class Background(Generic[T]):
    """Work that starts at once in its own thread. `result` waits for it, and returns its value or raises its error."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name="flavorman", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:
            message = "Cannot start a thread. Raise the limits on processes and memory (ulimit -u, ulimit -v)."
            raise FlavormanError("system", message) from None

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._result = work()
        except BaseException as error:
            self._error = error

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float = float("inf")) -> None:
        # The wait is split into short steps, since a Ctrl-C that comes just as a wait begins is seen only when it ends.
        deadline = time.monotonic() + seconds
        while self.is_running and time.monotonic() < deadline:
            self._thread.join(min(seconds, 0.1))

    def result(self) -> T:
        self.wait()
        if self._error:
            raise self._error
        return self._result
