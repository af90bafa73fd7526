"""Makes private folders for work in progress, and removes those whose process has died."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flavorman._ground.system import system

_NAME = re.compile(r"\.?flavorman-([0-9a-f]{8})-([0-9]+)-[0-9a-f]{8}")
_OWNER = "owner"
_IDLE_SECONDS = 3600  # a folder from another node counts as abandoned after this long without a change

_in_use: set[str] = set()


@contextmanager
def workspace(parent: str, hidden: bool = False) -> Iterator[str]:
    """Yields a new folder under `parent`, and removes it afterwards."""
    # mkdtemp is avoided, since its mode would ignore the umask, and shut other users out of what is published.
    name = f"{'.' if hidden else ''}flavorman-{_this_space()}-{os.getpid()}-{os.urandom(4).hex()}"
    folder = os.path.join(parent, name)
    os.makedirs(folder)
    _in_use.add(folder)
    try:
        with open(os.path.join(folder, _OWNER), "wb") as owner:
            system.try_lock(owner.fileno(), True)
            yield folder
    finally:
        _remove(folder)
        _in_use.discard(folder)


def clear_own() -> None:
    """Removes this process's folders. Call this when the process is about to end with a thread stalled in one."""
    for folder in list(_in_use):
        _remove(folder)


def abandoned_in(parent: str) -> list[str]:
    try:
        names = sorted(os.listdir(parent))
    except OSError:
        return []
    return [os.path.join(parent, name) for name in names if _is_abandoned(parent, name)]


def clear_abandoned(parent: str) -> None:
    for folder in abandoned_in(parent):
        _remove(folder)


def is_locked(path: str) -> bool:
    try:
        with open(path, "r+b") as file:
            return system.try_lock(file.fileno(), True) is False
    except OSError:
        return False


def _remove(folder: str) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)


def _is_abandoned(parent: str, name: str) -> bool:
    match = _NAME.fullmatch(name)
    if not match:
        return False
    folder = os.path.join(parent, name)
    space, process = match.groups()
    if space == _this_space():
        return not system.is_running(int(process))
    latest = 0.0
    for path, _, files in os.walk(folder):
        for each in (path, *(os.path.join(path, file) for file in files)):
            with suppress(OSError):
                latest = max(latest, os.lstat(each).st_mtime)
    return time.time() - latest > _IDLE_SECONDS and not is_locked(os.path.join(folder, _OWNER))


def _this_space() -> str:
    """Returns an id that is shared by the processes that can see each other's process numbers."""
    return hashlib.sha256(os.fsencode(system.node_name() + system.process_space())).hexdigest()[:8]
