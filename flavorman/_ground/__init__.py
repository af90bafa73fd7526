"""The layer that engines and packages share: machines, binaries, the cache, child processes and receipts.

Code belongs here if both `_engines` and `_packages` need it, and it must import neither. The layers are:

    starts                         The helper process, portable starts, and writing receipts.
    libraries                      Following a library's dependencies, and the order in which to open them.
    store, fit, host, manifests    Downloads and the cache; whether code fits a machine; detection; reading manifests.
    accelerators                   Everything that is specific to one kind of GPU. It says how to add a GPU vendor.
    binary, model                  Reading ELF, PE and Mach-O files; and the frozen values that the layers share.
    base                           Errors, settings, child processes, recorded reads and saving files.

This file holds the few things that flavorman does to its caller's process. They share one file because every start
needs them, and each further module would cost a warm start about one percent.
"""

import _thread
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

PACKAGE_FOLDER = __file__.rsplit(os.sep, 2)[0]  # the folder of the `flavorman` package

_LONGEST_WAIT = 5  # seconds; the wait is bounded, since the busy thread may itself be waiting for the forking thread


class _DeferForks:
    """A context manager that delays forks while another thread imports flavorman's modules or opens a library.

    A forked child has only the thread that forked. The child would inherit a half-imported module, with a lock that
    nobody will release, and so hang at its own `load`. Any number of threads may be inside at once.
    """

    def __init__(self) -> None:
        self._gate = _thread.RLock()  # held from just before a fork to just after it
        self._depths: dict[int, int] = {}  # by thread, how many times it has entered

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
    """Returns the lock for opening libraries.

    No code waits while it holds this lock, so greenlets cannot interleave.
    """
    return _lock


def open_library(path: str) -> "Any":
    """Opens a library for the life of the process, and returns cffi's handle. Raises OSError if the loader refuses."""
    import _cffi_backend

    from flavorman._ground.stamping import system

    if folder := os.path.dirname(path):
        system.allow_dependencies_from(folder)
    flags = system.OPEN_FLAGS if folder else system.OPEN_BY_NAME_FLAGS
    _kept_open.append(_cffi_backend.load_library(system.for_cffi(path), flags))
    return _kept_open[-1]


def set_variables(variables: "Mapping[str, str | None]") -> None:
    """Sets environment variables. A value of None unsets its variable."""
    for variable, value in variables.items():
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def _renew_lock() -> None:
    global _lock
    _lock = _thread.RLock()  # a fork may have copied the lock while another thread held it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
    os.register_at_fork(
        before=defer_forks.before_fork,
        after_in_parent=defer_forks.after_fork_in_parent,
        after_in_child=defer_forks.after_fork_in_child,
    )
