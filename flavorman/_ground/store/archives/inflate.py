"""Inflates a zip's large members while the archive is still arriving.

Nothing here is trusted. The files are named by numbers, and the unpacker adopts a file only after the archive's hash is
verified and its central directory agrees.
"""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from struct import Struct
from typing import NamedTuple

from flavorman._ground.store.archives.selection import MemberFilter
from flavorman._ground.store.archives.zlib_choice import raw_inflater, zlib_module
from flavorman._ground.store.background import Background
from flavorman._ground.store.transfer import CHUNK, Follower, Transfer

LOCAL_HEADER = Struct("<4s2xHH8xIIHH")  # magic, flags, method, packed and full size, lengths of name and extra
_ZIP64_SIZES = Struct("<4xQQ")
_MAGIC, _DEFLATED, _ENCRYPTED_OR_SIZES_FOLLOW = b"PK\3\4", 8, 0b1001
_SMALLEST_INFLATED_EARLY = 1 << 20
_LARGE = 256 << 20
# Long steps are faster, but use so much memory that only one large member at a time gets them.
_long_steps = threading.Lock()


class Written(NamedTuple):
    """A file that has been written, with its size and checksum."""

    path: str
    size: int
    crc32: int


def inflated(chunks: Iterable[bytes], step: int = CHUNK) -> Iterator[bytes]:
    inflater = raw_inflater()
    for chunk in chunks:
        while not inflater.eof and (data := inflater.decompress(chunk, 2 * step)):
            yield data
            chunk = getattr(inflater, "unconsumed_tail", b"")
        if inflater.eof:
            return


def write_file(path: str, chunks: Iterable[bytes], most: int, executable: bool = False) -> Written:
    """Writes chunks to a new file. Stops once it has more than `most` bytes, which the returned size then shows."""
    crc32, size, checksum = zlib_module().crc32, 0, 0
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    with open(os.open(path, flags, 0o777 if executable else 0o666), "wb") as file:
        for chunk in chunks:
            size += file.write(chunk)
            checksum = crc32(chunk, checksum)
            if size > most:
                break
    return Written(path, size, checksum)


def inflate_early(
    transfer: Transfer, folder: str, selection: MemberFilter, budget: int, beat: Callable[[], None]
) -> dict[int, Written]:
    """Inflates the wanted large members as they arrive, and returns them by the offsets of their headers.

    It writes at most `budget` bytes, and stops at anything unusual.
    """
    done: dict[int, Written] = {}
    with Follower(transfer) as archive:
        try:
            while (member := _next_member(archive)) and not transfer.cancel.is_set():
                offset, name, method, packed, size = member
                end = archive.tell() + packed
                if method == _DEFLATED and _SMALLEST_INFLATED_EARLY <= size <= budget and selection.wants(name):
                    budget -= size
                    path = os.path.join(folder, f"member-{offset}")
                    with _step_for(size) as step:
                        done[offset] = _write_behind(path, inflated(_until(archive, end, step, beat), step), size)
                archive.seek(end)
        except Exception:  # the unpacker will hit the same fault, and report it
            pass
    return done


@contextmanager
def _step_for(size: int) -> Iterator[int]:
    is_long = size > _LARGE and _long_steps.acquire(blocking=False)
    try:
        yield 4 * CHUNK if is_long else CHUNK
    finally:
        if is_long:
            _long_steps.release()


def _next_member(archive: Follower) -> tuple[int, str, int, int, int] | None:
    """Reads a local header. Returns its offset, and the member's name, method, packed size and full size."""
    offset = archive.tell()
    magic, flags, method, packed, size, name_length, extra_length = LOCAL_HEADER.unpack(
        archive.exactly(LOCAL_HEADER.size)
    )
    if magic != _MAGIC or flags & _ENCRYPTED_OR_SIZES_FOLLOW:
        return None
    name, extra = archive.exactly(name_length), archive.exactly(extra_length)
    if 0xFFFFFFFF in (packed, size):
        size, packed = _ZIP64_SIZES.unpack_from(extra, extra.index(b"\1\0\x10\0"))
    return offset, name.decode(errors="replace"), method, packed, size


def _until(archive: Follower, end: int, step: int, beat: Callable[[], None]) -> Iterator[bytes]:
    while (left := end - archive.tell()) > 0 and (chunk := archive.next_bytes(min(left, step))):
        beat()
        yield chunk


def _write_behind(path: str, chunks: Iterable[bytes], most: int) -> Written:
    """Writes a file in another thread, so that inflating, the slowest step, never waits for the disk."""
    waiting: queue.Queue[bytes] = queue.Queue(2)
    arriving = iter(waiting.get, b"")

    def write() -> Written:
        try:
            return write_file(path, arriving, most, executable=True)
        finally:
            for _ in arriving:
                pass

    writer = Background(write)
    size = 0
    try:
        for chunk in chunks:
            waiting.put(chunk)
            size += len(chunk)
            if size > most:
                break
    finally:
        waiting.put(b"")
        writer.wait()
    return writer.result()
