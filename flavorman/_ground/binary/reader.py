"""Bounds-checked access to a binary file, and the facts that every format yields."""

import os
import struct
from typing import Any, BinaryIO, NamedTuple

from flavorman._ground.base import heartbeat


class Malformed(Exception):
    """The file is truncated, damaged or of another kind."""


class Library(NamedTuple):
    """The facts in a library's headers, in the same form for every file format."""

    os: str
    arch: str
    soname: str | None
    needed: list[str]
    search_path: list[str]  # as written, with $ORIGIN for the library's own folder
    sections: dict[str, tuple[int, int]]  # by name: offset and size
    glibc: str | None = None
    glibcxx: str | None = None
    defines_glibcxx: str | None = None
    os_version: str | None = None
    # The loader path is searched before `search_path`, as with RUNPATH but not RPATH.
    loader_path_comes_first: bool = False
    executable_stack: bool = False
    frameworks: tuple[str, ...] = ()  # the macOS frameworks that it links to
    delayed: tuple[str, ...] = ()  # DLLs that Windows loads at the first call into them


class ByteReader:
    """Reads a file by offset, and raises Malformed for a read past its end.

    The file is not mapped, since a mapping would count as resident memory, and would crash the process if the file
    shrank. In each method, `what` names the data for the error message.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def require(self, offset: int, length: int, what: str) -> None:
        """Raises Malformed unless these bytes lie inside the file."""
        if offset < 0 or length < 0 or offset + length > self.size:
            raise Malformed(f"it is truncated or damaged: {what} lies past its end ({self.size} bytes)")

    def read(self, offset: int, length: int, what: str) -> bytes:
        self.require(offset, length, what)
        heartbeat.beat()
        self._file.seek(offset)
        data = self._file.read(length)
        if len(data) != length:
            raise Malformed("it shrank while it was being read")
        return data

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def string(self, offset: int, what: str) -> str:
        for most in (256, 1 << 16):  # names are short, but Bazel writes search paths of many kilobytes
            text, end, _ = self.read(offset, max(1, min(most, self.size - offset)), what).partition(b"\0")
            if end:
                return text.decode(errors="replace")
        raise Malformed(f"it is damaged: {what} has no end")
