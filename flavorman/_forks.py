"""Makes a fork in one thread wait while another is in the middle of flavorman's imports, or is opening an engine.

A forked child has only the thread that forked. It would inherit a half-imported module, and a lock on it that
nobody will release, and so hang at its own `load`.
"""

import _thread
import os
import time

_LONGEST_WAIT = 5  # seconds; the busy thread could itself be waiting for the one that forks


class _DeferForks:
    """A context manager. Any number of threads may be inside it, and it may be nested."""

    def __init__(self) -> None:
        self._gate = _thread.RLock()  # held from just before a fork to just after it
        self._depths: dict[int, int] = {}  # by thread

    def __enter__(self) -> None:
        thread = _thread.get_ident()
        if thread in self._depths:
            self._depths[thread] += 1
        else:
            with self._gate:
                self._depths[thread] = 1

    def __exit__(self, *exception: object) -> None:
        thread = _thread.get_ident()
        depth = self._depths.get(thread, 0)
        if depth > 1:
            self._depths[thread] = depth - 1
        else:
            self._depths.pop(thread, None)

    def before_fork(self) -> None:
        self._gate.acquire()
        deadline = time.monotonic() + _LONGEST_WAIT
        while set(self._depths) - {_thread.get_ident()} and time.monotonic() < deadline:
            time.sleep(0.002)

    def after_fork_in_parent(self) -> None:
        try:
            self._gate.release()
        except RuntimeError:  # the fork began before this module was imported
            pass

    def after_fork_in_child(self) -> None:
        thread = _thread.get_ident()
        self._gate = _thread.RLock()
        self._depths = {thread: self._depths[thread]} if thread in self._depths else {}


defer_forks = _DeferForks()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=defer_forks.before_fork,
        after_in_parent=defer_forks.after_fork_in_parent,
        after_in_child=defer_forks.after_fork_in_child,
    )
