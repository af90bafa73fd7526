"""Turns the signals that would end an install into one exception, so that it can put things back first."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flavorman._ground.base.children import serve

_ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def one_interruption() -> Iterator[Callable[[], None]]:
    """Makes the first signal raise KeyboardInterrupt, and ignores the rest.

    Yields a function that makes it ignore them all. Use it only in flavorman's own processes: the command and the
    helper.
    """
    may_interrupt = True

    def allow_no_more() -> None:
        nonlocal may_interrupt
        may_interrupt = False

    def interrupt(*_: object) -> None:
        if may_interrupt:
            allow_no_more()
            raise KeyboardInterrupt

    # A signal that is already ignored, as under nohup, stays ignored.
    heeded = [number for number in _ENDING if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        with serve.cleanup_lock:
            yield allow_no_more
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
