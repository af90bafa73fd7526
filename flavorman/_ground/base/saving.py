"""Saves a user's file so that nothing is lost in a crash, or when another run saves it at the same time."""

import errno
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from flavorman._ground.base.documents import names_a_descriptor

_SECONDS_UNTIL_ABANDONED = 10  # the lock is held for one comparison and one rename


def save_file(path: str, content: str | bytes | Callable[[], str]) -> None:
    """Replaces a file in one step. Text keeps the encoding and line endings that the file had. Raises OSError.

    Where the new content depends on the old, pass a function that reads the file and returns the new text. It is
    called again if anyone else has changed the file meanwhile. A device or a pipe is written to, and never replaced.
    """
    if is_stream(path):
        _write_to_stream(path, _encoded(content() if callable(content) else content, existing=None))
        return
    path = os.path.realpath(path)
    while True:
        before = _content_of(path)
        data = _encoded(content() if callable(content) else content, existing=before)
        if data == before:
            return
        with _draft_of(path, data) as draft, _lock_for(path):
            if _content_of(path) == before:
                os.replace(draft, path)
                return


def is_stream(path: str) -> bool:
    """Returns whether the path names a device, a pipe or an open descriptor, and so has no content of its own."""
    is_special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_special or names_a_descriptor(path)


def _write_to_stream(path: str, data: bytes) -> None:
    if stat.S_ISBLK(os.stat(path).st_mode):
        raise OSError(errno.EINVAL, "It is a disk")
    with open(path, "ab") as stream:  # a pipe waits for its reader, as it does in a shell
        stream.write(data)


def _content_of(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _encoded(content: str | bytes, existing: bytes | None) -> bytes:
    """Encodes text with the encoding and line endings of the existing content."""
    if isinstance(content, bytes):
        return content
    encoding = json.detect_encoding(existing) if existing else "utf-8"
    first_line = (existing or b"").decode(encoding, "replace").partition("\n")[0]
    if first_line.endswith("\r"):
        content = content.replace("\n", "\r\n")
    return content.encode(encoding)


@contextmanager
def _draft_of(path: str, data: bytes) -> Iterator[str]:
    """Writes the data to a temporary file beside `path`, with the same owner and permissions, and yields its path."""
    if os.path.exists(path) and not os.access(path, os.W_OK):  # a rename would ignore the file's permissions
        raise PermissionError(errno.EACCES, "It is read-only")
    draft = os.path.join(os.path.dirname(path), f".flavorman-{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):  # there may be no file yet, and only root can change a file's owner
                status = os.stat(path)
                os.chmod(draft, stat.S_IMODE(status.st_mode))
                if sys.platform != "win32":
                    os.chown(draft, -1, status.st_gid)
                    os.chown(draft, status.st_uid, -1)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(OSError):
            os.remove(draft)


@contextmanager
def _lock_for(path: str) -> Iterator[None]:
    """Holds the lock that lets one process at a time replace the file.

    A folder serves as the lock, since flock fails on many clusters.
    """
    lock = os.path.join(os.path.dirname(path), f".{os.path.basename(path)[:64]}.saving")
    last_made_at, since = None, time.monotonic()
    while True:
        with suppress(FileExistsError):
            os.mkdir(lock)
            break
        with suppress(FileNotFoundError):
            if (made_at := os.stat(lock).st_ctime_ns) != last_made_at:
                last_made_at, since = made_at, time.monotonic()
            elif time.monotonic() - since > _SECONDS_UNTIL_ABANDONED:
                os.rmdir(lock)
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(OSError):
            os.rmdir(lock)
