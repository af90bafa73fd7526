"""Reads the Mach-O libraries of macOS."""

import posixpath
from struct import Struct

from flavorman._ground.base.system_libraries import PART_OF_MACOS
from flavorman._ground.binary.reader import ByteReader, Library, Malformed

_THIN, _UNIVERSAL = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
MAGICS = (_THIN, _UNIVERSAL)

SYMBOLS, NAMES = "symbols", "names of symbols"  # the keys of the symbol and string tables in `Library.sections`

_HEADER = Struct("<4sI4xII12x")
_COMMAND = Struct("<III")
_SEGMENT = Struct("<40xQQ")
_BUILD_VERSION = Struct("<12xI")
_SYMBOL_TABLE = Struct("<8xIIII")
_SLICE_COUNT = Struct(">4xI")
_SLICE = Struct(">8xI8x")

_MACHINES = {0x01000007: "x86_64", 0x0100000C: "aarch64"}
_DYLIB, _BUNDLE = 6, 8
_SEGMENT_64, _LOAD_DYLIB, _OWN_NAME, _RPATH, _OLD_MINIMUM, _MINIMUM = 0x19, 0xC, 0xD, 0x8000001C, 0x24, 0x32
_LOAD_IF_THERE, _SYMTAB, _SIZE_OF_A_SYMBOL = 0x80000018, 0x2, 16
_MOST_COMMANDS = 4096


def read(reader: ByteReader) -> Library:
    if reader.read(0, 4, "the header") == _THIN:
        return _read_slice(reader, 0)
    (count,) = reader.unpack(_SLICE_COUNT, 0, "the header")
    if not 1 <= count <= 8:
        raise Malformed("it is not a shared library")  # Java classes start with the same bytes
    starts = [reader.unpack(_SLICE, 8 + index * _SLICE.size, "a slice")[0] for index in range(count)]
    slices = [_read_slice(reader, start) for start in starts]
    first = slices[0]
    is_universal = len({each.arch for each in slices}) > 1
    return first._replace(arch="universal2") if is_universal else first


def _read_slice(reader: ByteReader, start: int) -> Library:
    magic, machine, kind, count = reader.unpack(_HEADER, start, "the header")
    if magic != _THIN or kind not in (_DYLIB, _BUNDLE) or count > _MOST_COMMANDS:
        raise Malformed("it is a macOS file, but not a 64-bit library")
    soname = minimum = None
    needed, search_path, frameworks = [], [], []
    sections = {}
    offset = start + _HEADER.size
    for _ in range(count):
        command, size, value = reader.unpack(_COMMAND, offset, "a load command")
        if command == _SEGMENT_64:
            segment_at, length = reader.unpack(_SEGMENT, offset, "a segment")
            reader.require(start + segment_at, length, "a segment")
        elif command == _SYMTAB:
            symbols_at, symbols, names_at, length = reader.unpack(_SYMBOL_TABLE, offset, "the table of symbols")
            sections = {SYMBOLS: (start + symbols_at, symbols * _SIZE_OF_A_SYMBOL), NAMES: (start + names_at, length)}
        elif command in (_OLD_MINIMUM, _MINIMUM):
            packed = value if command == _OLD_MINIMUM else reader.unpack(_BUILD_VERSION, offset, "a version")[0]
            minimum = f"{packed >> 16}.{packed >> 8 & 0xFF}"
        elif command == _LOAD_IF_THERE:
            text = reader.string(offset + value, "a name")
            if text.startswith(PART_OF_MACOS) and ".framework/" in text:
                frameworks.append(posixpath.basename(text))
        elif command in (_LOAD_DYLIB, _OWN_NAME, _RPATH):
            text = reader.string(offset + value, "a name").replace("@loader_path", "$ORIGIN")
            folder, name = posixpath.split(text)
            if command == _OWN_NAME:
                soname = name
            elif command == _RPATH:
                search_path.append(text)
            elif not text.startswith(PART_OF_MACOS):
                needed.append(name)
                if folder != "@rpath":
                    search_path.append(folder)
            elif ".framework/" in text:
                frameworks.append(name)
        offset += size
    arch = _MACHINES.get(machine, f"processor type {machine:#x}")
    return Library(
        "macos", arch, soname, needed, search_path, sections, os_version=minimum, frameworks=tuple(frameworks)
    )
