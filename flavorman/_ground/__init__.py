"""The ground that engines and packages both stand on: machines, binaries, the cache, child processes and receipts.

This file holds the few things that flavorman does to its caller's process. Every start needs them, and each further
module would cost a warm start about one percent.
"""

import _thread
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

PACKAGE_FOLDER = __file__.rsplit(os.sep, 2)[0]  # flavorman's own

_LONGEST_WAIT = 5  # seconds; the busy thread could itself be waiting for the one that forks


class _DeferForks:
    """Makes a fork wait while another thread is importing flavorman's modules, or is opening a library.

    A forked child has only the thread that forked. It would inherit a half-imported module, and a lock on it that
    nobody will release, and so hang at its own `load`. Any number of threads may be inside this context manager.
    """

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

_kept_open: "list[object]" = []
_lock = _thread.RLock()


def opening_lock() -> "_thread.RLock":
    """Returns the lock for opening libraries. Nothing waits while it is held, so greenlets cannot interleave."""
    return _lock


def open_library(path: str) -> "Any":
    """Opens it for as long as the process lasts. Raises OSError if the loader refuses."""
    import _cffi_backend

    from flavorman._ground.stamping import system

    if folder := os.path.dirname(path):
        system.allow_dependencies_from(folder)
    flags = system.OPEN_FLAGS if folder else system.OPEN_BY_NAME_FLAGS
    _kept_open.append(_cffi_backend.load_library(system.for_cffi(path), flags))
    return _kept_open[-1]


def set_variables(variables: "Mapping[str, str | None]") -> None:
    for variable, value in variables.items():
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def _renew_lock() -> None:
    global _lock
    _lock = _thread.RLock()  # a fork may copy it while another thread holds it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
    os.register_at_fork(
        before=defer_forks.before_fork,
        after_in_parent=defer_forks.after_fork_in_parent,
        after_in_child=defer_forks.after_fork_in_child,
    )
