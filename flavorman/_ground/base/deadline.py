"""A time limit that stands still while the job is stopped."""

import time

_LONGEST_STEP = 2.0


class Deadline:
    """Ask `has_passed` several times a second.

    A longer gap between two questions means that this process was not running (Ctrl-Z, or a scheduler's
    suspend). Its children were stopped with it, so that time is not held against them.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._left = self.seconds
        self._asked_at = time.monotonic()

    def has_passed(self) -> bool:
        now = time.monotonic()
        self._left -= min(now - self._asked_at, _LONGEST_STEP)
        self._asked_at = now
        return self._left < 0
