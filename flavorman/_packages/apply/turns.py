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
def turn_at(site: str, tell: Callable[[str], None]) -> Iterator[int]:
    """Yields the lock's descriptor. A child that inherits it keeps the turn for as long as it runs."""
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


def is_taken(site: str) -> bool:
    """Writes nothing."""
    lock = Path(site, FOLDER_NAME, "lock")
    try:
        with lock.open("rb") as file:
            has_it = system.try_lock(file.fileno(), False)
    except OSError:
        return False
    return _has_a_living_owner(lock) if has_it is None else not has_it


def _take(lock: Path, held: ExitStack) -> int | None:
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
        held.callback(_remove_if_empty, lock)
        held.callback(os.close, descriptor)
        has_it = system.try_lock(descriptor, True)
        if has_it is False or not os.path.samestat(os.fstat(descriptor), lock.stat()):
            return None
        if has_it is None and not _become_the_owner(lock, held):
            return None
    except FileNotFoundError:  # the process before us has just removed it
        return None
    if sys.platform != "win32":  # which removes no file that is open
        held.callback(lock.unlink, missing_ok=True)
    return descriptor


def _remove_if_empty(lock: Path) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            lock.unlink()
        lock.parent.rmdir()


def _become_the_owner(lock: Path, held: ExitStack) -> bool:
    """Stands in for a lock on a file system that has none, as on some clusters."""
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
    """One on another machine cannot be asked, and is taken to be alive."""
    try:
        process, _, host = _owner_file(lock).read_text().partition(" ")
    except FileNotFoundError:
        return False
    return host != socket.gethostname() or not process.isdecimal() or system.is_running(int(process))


def _owner_file(lock: Path) -> Path:
    return lock.with_name("owner")
