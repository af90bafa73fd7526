"""Lets only one thread start an engine at a time, so that threads do not each query the driver or start a helper."""

import _thread
import os

_locks: "dict[str, _thread.LockType]" = {}  # by engine
_owners: dict[str, int] = {}


class one_start_at_a_time:
    """A context manager that holds the lock for starting one engine.

    The lock is made on first use, so that under gevent it is one of gevent's locks.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        # A log handler or a signal handler may call `load` in the thread that has the lock.
        is_nested = _owners.get(name) == _thread.get_ident()
        self._lock = None if is_nested else _locks.setdefault(name, _thread.allocate_lock())

    def __enter__(self) -> None:
        if self._lock:
            self._lock.acquire()
            _owners[self._name] = _thread.get_ident()

    def __exit__(self, *exception: object) -> None:
        if self._lock:
            _owners.pop(self._name, None)
            self._lock.release()


def _forget_locks() -> None:
    _locks.clear()  # the threads that hold them do not exist in a forked child
    _owners.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_locks)
