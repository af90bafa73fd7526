"""Inflates a zip's large members while the archive is still arriving.

Nothing here is trusted: the files get numbers for names, and the unpacker adopts one only after the
archive's hash is good and its central directory agrees.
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
_WORTH_IT = 1 << 20
_LARGE = 256 << 20
_long_steps = threading.Lock()  # they are faster, but memory allows them to one large member at a time


class Written(NamedTuple):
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
    """Stops once it is past `most` bytes, which the caller sees from the size."""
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
    """The members that it got through, by the offset of their header. It stops at anything unusual."""
    done: dict[int, Written] = {}
    with Follower(transfer) as archive:
        try:
            while (member := _next_member(archive)) and not transfer.cancel.is_set():
                offset, name, method, packed, size = member
                end = archive.tell() + packed
                if method == _DEFLATED and _WORTH_IT <= size <= budget and selection.wants(name):
                    budget -= size
                    path = os.path.join(folder, f"member-{offset}")
                    with _step_for(size) as step:
                        done[offset] = _write_behind(path, inflated(_until(archive, end, step, beat), step), size)
                archive.seek(end)
        except Exception:  # the unpacker will meet the same fault, and tell it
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
    """Writes in another thread, so that inflating, the longest step, never waits for the disk."""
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
            if (size := size + len(chunk)) > most:
                break
    finally:
        waiting.put(b"")
        writer.wait()
    return writer.result()
