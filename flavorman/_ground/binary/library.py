"""Reads one library file of any system."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flavorman._ground.base import recorded, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary import elf, macho, pe
from flavorman._ground.binary.reader import ByteReader, Library, Malformed
from flavorman._ground.stamping import stamp_of

if TYPE_CHECKING:
    from flavorman._ground.stamping import FileStamp

_read_before: "dict[tuple[str, FileStamp], Library]" = {}


def read_library(path: str) -> Library:
    """Reads a library's headers. Raises `bad-binary` if the file is not a library.

    A start needs the same library for several purposes, so the result is cached by the file's stamp. The cache is used
    only during a recording, since only a recording makes sure that stamps are reliable.
    """
    if not recorded.is_on():
        return _read(path)
    recorded.stamp(path)
    key = path, stamp_of(path)
    if key not in _read_before:
        _read_before[key] = _read(path)
    return _read_before[key]


def _read(path: str) -> Library:
    with reading(path) as reader:
        start = reader.read(0, min(4, reader.size), "the header")
        if start == elf.MAGIC:
            return elf.read(reader)
        if start.startswith(pe.MAGIC):
            return pe.read(reader, path)
        if start in macho.MAGICS:
            return macho.read(reader)
        raise Malformed("it is not a shared library (ELF, DLL or dylib)" if start else "it is empty")


def is_text(path: str) -> bool:
    """Returns whether a file is text, although it may be named like a library.

    A linker script is such a file, and so is a link that some tool has unpacked as a file that holds the target's name.
    """
    try:
        with reading(path) as reader:
            start = reader.read(0, min(512, reader.size), "the start")
    except FlavormanError:
        return False
    return bool(start) and b"\0" not in start


def is_program(path: str) -> bool:
    """Returns whether a file starts as a script or an executable does, whatever its permissions say."""
    try:
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            return False
        with open(path, "rb") as file:
            return file.read(4).startswith((b"#!", elf.MAGIC, pe.MAGIC, *macho.MAGICS))
    except OSError:
        return False


def on_search_path(soname: str, path: str, library: Library) -> str | None:
    """Returns the file that a library's own search path finds for a dependency.

    Only folders relative to the library count, since an absolute folder describes the machine that built it.
    """
    for entry in library.search_path:
        if entry.startswith("$ORIGIN"):
            folder = entry.replace("$ORIGIN", os.path.dirname(path))
            if os.path.isfile(os.path.join(folder, soname)):
                found = os.path.normpath(os.path.join(folder, soname))
                recorded.stamp(found)
                return found
    return None


@contextmanager
def reading(path: str) -> Iterator[ByteReader]:
    """Opens a binary for reading, and turns any fault in the file into a `bad-binary` error."""
    recorded.stamp(path)
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise Malformed("it is not a regular file")
        with open(path, "rb", buffering=0) as file:
            yield ByteReader(file)
    except (Malformed, OSError) as error:
        raise FlavormanError("bad-binary", f"Cannot read {path}: {words.cause(error)}.") from None
