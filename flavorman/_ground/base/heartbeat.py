"""Tells the process that waits for this one that the work is making progress.

Call `beat` from any loop that may take long and is known to make progress or to have a deadline of its own.
"""

import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_INTERVAL = 0.25

_listener: "Callable[[], None] | None" = None
_last_beat = 0.0


def listen(listener: "Callable[[], None]") -> None:
    global _listener
    _listener = listener


def beat() -> None:
    global _last_beat
    if _listener and time.monotonic() - _last_beat > _INTERVAL:
        _last_beat = time.monotonic()
        _listener()
