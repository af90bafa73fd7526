"""Reads one library file of any system."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from flavorman._accelerators.cuda import fatbin
from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._binary import elf, macho, pe
from flavorman._binary.reader import Library, Malformed, Reader


def read_library(path: str) -> Library:
    with _reading(path) as reader:
        start = reader.read(0, min(4, reader.size), "the header")
        if start == elf.MAGIC:
            return elf.read(reader)
        if start.startswith(pe.MAGIC):
            return pe.read(reader, path)
        if start in macho.MAGICS:
            return macho.read(reader)
        raise Malformed("it is not a shared library (ELF, DLL or dylib)" if start else "it is empty")


def read_gpu_code(path: str, library: Library) -> fatbin.GpuCode:
    with _reading(path) as reader:
        return fatbin.read(reader, library.gpu_sections)


@contextmanager
def _reading(path: str) -> Iterator[Reader]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise Malformed("it is not a regular file")
        with open(path, "rb", buffering=0) as file:
            yield Reader(file)
    except (Malformed, OSError) as error:
        raise FlavormanError("bad-binary", f"Cannot read {path}: {words.cause(error)}.") from None
