"""Lets one process at a time change an environment."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flavorman._ground.base import heartbeat
from flavorman._ground.system import system
from flavorman._packages.apply.journal import FOLDER_NAME

_SECONDS_BETWEEN_TRIES = 0.1


@contextmanager
def install_lock(site: str, tell: Callable[[str], None]) -> Iterator[int]:
    """Waits for the site folder's install lock, holds it during the block, and yields its descriptor.

    A child that inherits the descriptor keeps the lock for as long as it runs.
    """
    lock, has_told = Path(site, FOLDER_NAME, "lock"), False
    while True:
        with ExitStack() as held:
            descriptor = _take(lock, held)
            if descriptor is not None:
                yield descriptor
                return
        if not has_told:
            owner = _owner_file(lock)
            advice = f" If none is running on any machine, delete {owner}." if owner.exists() else ""
            tell(f"Another install is changing this environment. Waiting for it to end.{advice}")
            has_told = True
        time.sleep(_SECONDS_BETWEEN_TRIES)
        heartbeat.beat()


def is_locked(site: str) -> bool:
    """Returns whether an install holds the site folder's lock. It writes nothing."""
    lock = Path(site, FOLDER_NAME, "lock")
    try:
        with lock.open("rb") as file:
            got_lock = system.try_lock(file.fileno(), False)
    except OSError:
        return False
    return _has_a_living_owner(lock) if got_lock is None else not got_lock


def _take(lock: Path, held: ExitStack) -> int | None:
    """Tries once to take the lock. Returns its descriptor, or None if another process has it."""
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
        held.callback(_remove_if_empty, lock)
        held.callback(os.close, descriptor)
        got_lock = system.try_lock(descriptor, True)
        if got_lock is False or not os.path.samestat(os.fstat(descriptor), lock.stat()):
            return None
        if got_lock is None and not _become_the_owner(lock, held):
            return None
    except FileNotFoundError:  # The previous holder has just removed the file.
        return None
    if sys.platform != "win32":  # Windows cannot remove a file that is open.
        held.callback(lock.unlink, missing_ok=True)
    return descriptor


def _remove_if_empty(lock: Path) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            lock.unlink()
        lock.parent.rmdir()


def _become_the_owner(lock: Path, held: ExitStack) -> bool:
    """Tries to create the owner file, which replaces the lock on a file system with no locks, as on some clusters."""
    owner = _owner_file(lock)
    if not _has_a_living_owner(lock):
        owner.unlink(missing_ok=True)
    try:
        with owner.open("x") as file:
            file.write(f"{os.getpid()} {socket.gethostname()}")
    except FileExistsError:
        return False
    held.callback(owner.unlink, missing_ok=True)
    return True


def _has_a_living_owner(lock: Path) -> bool:
    """Returns whether the process in the owner file is still running.

    A process on another machine cannot be checked, and is assumed to be running.
    """
    try:
        process, _, host = _owner_file(lock).read_text().partition(" ")
    except FileNotFoundError:
        return False
    return host != socket.gethostname() or not process.isdecimal() or system.is_running(int(process))


def _owner_file(lock: Path) -> Path:
    return lock.with_name("owner")
