"""Lists the GPU code in a library by walking its fatbin headers, which are never compressed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct
from typing import NamedTuple

from flavorman._ground.accelerators.cuda.drivers import cuda_of_ptx
from flavorman._ground.accelerators.cuda.targets import CudaTarget
from flavorman._ground.base.versions import newest
from flavorman._ground.base.zstd import zstd_module
from flavorman._ground.binary.reader import ByteReader, Library, Malformed

_CONTAINER = Struct("<4s2xHQ")  # magic, header size, size of the entries
_ENTRY = Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, code minor and major, capability, flags
_MAGIC = b"\x50\xed\x55\xba"
SECTIONS = (".nv_fatbin", ".nv_fatb")  # Windows cuts a section's name at eight letters
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 1 << 20, 1 << 21
_CUBINS_SAMPLED = 256  # how many cubins are read for the toolkit's version; reading them all would triple the time
_SAMPLE_SIZE = 4096
_START = _MAGIC + b"\1\0\x10\0"  # the magic, followed by the format's version and the header's size
# Prefixes of the names of the sections that hold data.
_DATA_SECTIONS = (".rodata", ".lrodata", ".data", ".ldata", ".rdata")
_STEP = 1 << 20


class Fatbin(NamedTuple):
    """The code of one source file, or of one generated kernel."""

    sass: frozenset[CudaTarget]
    ptx: frozenset[CudaTarget]
    cuda: str | None
    size: int
    is_stub: bool = False  # nvcc adds a stub, with no kernel and no PTX, to each library that it links itself


def read(reader: ByteReader, library: Library, search_data: bool) -> list[Fatbin]:
    """Lists the fatbins in a library, optionally searching its data sections too.

    nvcc puts fatbins in a section of their own. Other generators, such as TensorFlow's, embed them as plain data.
    """
    walk = _Walk(reader)
    for name, (start, size) in (library.sections or {".data": (0, reader.size)}).items():
        if name in SECTIONS:
            reader.require(start, size, "its GPU code")
            walk.read_section(start, start + size)
        elif search_data and library.os != "macos" and name.startswith(_DATA_SECTIONS):
            walk.search_for_fatbins(start, min(start + size, reader.size))
    return [fatbin for fatbin in walk.fatbins if fatbin.sass or fatbin.ptx]


class _Walk:
    """Collects the fatbins of one library."""

    def __init__(self, reader: ByteReader) -> None:
        self._reader, self._samples_left = reader, _CUBINS_SAMPLED
        self.fatbins: list[Fatbin] = []

    def read_section(self, start: int, end: int) -> None:
        while (start := _skip_padding(self._reader, start, end)) < end:
            start = self._read_fatbin(start, end)

    def search_for_fatbins(self, start: int, end: int) -> None:
        for offset in _places_of_magic(self._reader, start, end):
            if offset >= start:
                with suppress(Malformed):  # other data may begin with the same bytes
                    start = self._read_fatbin(offset, end)

    def _read_fatbin(self, start: int, limit: int) -> int:
        """Reads the fatbin at `start`, and returns where it ends."""
        reader = self._reader
        magic, header_size, length = reader.unpack(_CONTAINER, start, "a fatbin")
        offset, end = start + header_size, start + header_size + length
        if magic != _MAGIC or header_size < _CONTAINER.size or end > limit:
            raise Malformed(f"its GPU code is damaged: no complete fatbin at byte {start}")
        sass, ptx, toolkits, empty = set(), set(), set(), set()
        while offset < end:
            kind, header_size, length, minor, major, capability, flags = reader.unpack(_ENTRY, offset, "a fatbin entry")
            payload, following = offset + header_size, offset + header_size + length
            known_kind = kind in (_PTX, _CUBIN)
            if header_size < _ENTRY.size or following > end or (known_kind and not 20 <= capability < 1000):
                raise Malformed(f"its GPU code is damaged: a bad fatbin entry at byte {offset}")
            target = CudaTarget(capability, _suffix_in(flags))
            if kind == _PTX:
                ptx.add(target)
                toolkits.add(cuda_of_ptx(major, minor))
            elif kind == _CUBIN:
                sass.add(target)
                if self._samples_left:
                    self._samples_left -= 1
                    cubin = reader.read(payload, min(length, _SAMPLE_SIZE), "a cubin")
                    toolkits.add(_toolkit_of(cubin, flags))
                    if length < _SAMPLE_SIZE and _has_no_function(cubin, flags):
                        empty.add(target)
            offset = following
        is_stub = not ptx and empty == sass
        self.fatbins.append(Fatbin(frozenset(sass), frozenset(ptx), newest(*toolkits), end - start, is_stub))
        return int(end)


def _suffix_in(flags: int) -> str:
    if flags & _SUFFIX_A:
        return "a"
    return "f" if flags & _SUFFIX_F else ""


def _places_of_magic(reader: ByteReader, start: int, end: int) -> Iterator[int]:
    for offset in range(start, end, _STEP):
        chunk = reader.read(offset, min(_STEP + len(_START) - 1, end - offset), "its data")
        place = chunk.find(_START)
        while place >= 0:
            yield offset + place
            place = chunk.find(_START, place + 1)


def _skip_padding(reader: ByteReader, offset: int, end: int) -> int:
    step = 8
    while offset < end:
        chunk = reader.read(offset, min(step, end - offset), "a fatbin")
        rest = chunk.lstrip(b"\0")
        offset += len(chunk) - len(rest)
        if rest:
            break
        step = min(step * 8, 1 << 20)
    return offset


def _has_no_function(cubin: bytes, flags: int) -> bool:
    """Returns whether a cubin holds no function, given its first bytes.

    Each function has a section of its own, and the names of the sections come first in a cubin.
    """
    if flags & _LZ4:
        cubin = _lz4_start(cubin, _SAMPLE_SIZE)
    elif flags & _ZSTD:
        zstd = zstd_module()
        with suppress(zstd.ZstdError):
            cubin = zstd.ZstdDecompressor().decompress(cubin, _SAMPLE_SIZE)
    return b".shstrtab" in cubin and b".text." not in cubin


def _toolkit_of(cubin: bytes, flags: int) -> str | None:
    """Returns the version of the toolkit that built a cubin, if it shows one.

    Up to CUDA 12, a cubin's ELF version is the toolkit's (112 for 11.2). Later cubins carry a note instead.
    """
    header = _lz4_start(cubin, 24) if flags & _LZ4 else cubin
    version = int.from_bytes(header[20:24], "little")
    if header.startswith(b"\x7fELF") and 80 <= version < 130:
        return f"{version // 10}.{version % 10}"
    note = re.search(rb"Cuda compilation tools, release ([0-9]{2}\.[0-9]{1,2}),", cubin)
    return note[1].decode() if note else None


def _lz4_start(block: bytes, length: int) -> bytes:
    """Decompresses the first bytes of an LZ4 block. LZ4 libraries take only whole blocks, which run to megabytes."""
    out = bytearray()
    at = 0
    while at < len(block):
        literals, copies = block[at] >> 4, (block[at] & 15) + 4
        at += 1
        if literals == 15:
            while block[at : at + 1] == b"\xff":
                literals, at = literals + 255, at + 1
            literals, at = literals + sum(block[at : at + 1]), at + 1
        out += block[at : at + literals]
        at += literals
        distance = int.from_bytes(block[at : at + 2], "little")
        at += 2
        if len(out) >= length or not 0 < distance <= len(out):
            break
        if copies == 19:
            copies, at = copies + sum(block[at : at + 1]), at + 1
        for _ in range(copies):
            out.append(out[-distance])
    return bytes(out[:length])
