"""Lists the GPU code in a library by walking its fatbin headers, which are never compressed."""

import re
from struct import Struct
from typing import NamedTuple

from flavorman._accelerators.cuda.drivers import cuda_of_ptx
from flavorman._accelerators.cuda.targets import Target
from flavorman._base.versions import newest
from flavorman._binary.reader import Library, Malformed, Reader

_CONTAINER = Struct("<4s2xHQ")  # magic, header size, size of the entries
_ENTRY = Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, code minor and major, capability, flags
_MAGIC = b"\x50\xed\x55\xba"
_SECTIONS = (".nv_fatbin", ".nv_fatb")  # Windows cuts a section's name at eight letters
_PTX, _CUBIN = 1, 2
_LZ4, _SUFFIX_A, _SUFFIX_F = 0x2000, 1 << 20, 1 << 21
_CUBINS_SAMPLED = 256  # for the toolkit's version; reading them all would triple the time


class Fatbins(NamedTuple):
    sass: set[Target]
    ptx: set[Target]
    cuda: str | None


def read(reader: Reader, library: Library) -> Fatbins:
    sections = [library.sections[name] for name in _SECTIONS if name in library.sections]
    sass: set[Target] = set()
    ptx: set[Target] = set()
    toolkits: set[str | None] = set()
    samples_left = _CUBINS_SAMPLED
    for start, size in sections:
        reader.require(start, size, "its GPU code")
        section_end = start + size
        while (start := _skip_padding(reader, start, section_end)) < section_end:
            magic, header_size, length = reader.unpack(_CONTAINER, start, "a fatbin")
            offset, end = start + header_size, start + header_size + length
            if magic != _MAGIC or header_size < _CONTAINER.size or end > section_end:
                raise Malformed(f"its GPU code is damaged: no whole fatbin at byte {start}")
            while offset < end:
                kind, header_size, length, minor, major, capability, flags = reader.unpack(
                    _ENTRY, offset, "a fatbin entry"
                )
                payload, following = offset + header_size, offset + header_size + length
                known_kind = kind in (_PTX, _CUBIN)
                if header_size < _ENTRY.size or following > end or (known_kind and not 20 <= capability < 1000):
                    raise Malformed(f"its GPU code is damaged: a bad fatbin entry at byte {offset}")
                target = Target(capability, "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else "")
                if kind == _PTX:
                    ptx.add(target)
                    toolkits.add(cuda_of_ptx(major, minor))
                elif kind == _CUBIN:
                    sass.add(target)
                    if samples_left:
                        samples_left -= 1
                        toolkits.add(_toolkit_of(reader.read(payload, min(length, 4096), "a cubin"), flags))
                offset = following
            start = end
    return Fatbins(sass, ptx, newest(*toolkits))


def _skip_padding(reader: Reader, offset: int, end: int) -> int:
    step = 8
    while offset < end:
        chunk = reader.read(offset, min(step, end - offset), "a fatbin")
        rest = chunk.lstrip(b"\0")
        offset += len(chunk) - len(rest)
        if rest:
            break
        step = min(step * 8, 1 << 20)
    return offset


def _toolkit_of(cubin: bytes, flags: int) -> str | None:
    """Up to CUDA 12 a cubin's ELF version is the toolkit's (112 for 11.2); later ones carry a note."""
    header = _lz4_start(cubin, 24) if flags & _LZ4 else cubin
    version = int.from_bytes(header[20:24], "little")
    if header.startswith(b"\x7fELF") and 80 <= version < 130:
        return f"{version // 10}.{version % 10}"
    note = re.search(rb"Cuda compilation tools, release ([0-9]{2}\.[0-9]{1,2}),", cubin)
    return note[1].decode() if note else None


def _lz4_start(block: bytes, length: int) -> bytes:
    """The first bytes of an LZ4 block. Libraries decompress only whole blocks, which run to megabytes."""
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
