"""A time limit that stands still while the job is stopped."""

import time

_LONGEST_STEP = 2.0


class Deadline:
    """A time limit that counts only the time in which this process runs. Call `has_passed` several times a second.

    A longer gap between two calls means that this process was stopped, by Ctrl-Z or a scheduler's suspend. Its children
    were stopped with it, so that time does not count against them.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._left = self.seconds
        self._checked_at = time.monotonic()

    def has_passed(self) -> bool:
        now = time.monotonic()
        self._left -= min(now - self._checked_at, _LONGEST_STEP)
        self._checked_at = now
        return self._left < 0
