"""Reads ELF libraries as the loader does, through their program headers.

pyelftools is not used: it fails on published builds whose section headers are damaged but that load,
and its import alone takes longer than reading the largest engine.
"""

from collections.abc import Callable, Iterator
from itertools import takewhile
from struct import Struct

from flavorman._ground.base.cpp_library import glibcxx_of_symbols
from flavorman._ground.base.versions import is_dotted, newest
from flavorman._ground.binary.reader import ByteReader, Library, Malformed

MAGIC = b"\x7fELF"

_HEADER = Struct("<16xHH12xQQ6xHHHHH")
_SEGMENT = Struct("<I4xQQ8xQ16x")
_SEGMENT_FLAGS = Struct("<II48x")
_SECTION = Struct("<II16xQQ24x")
_DYNAMIC = Struct("<qQ")
_VERSION_NEED = Struct("<2xH4xII")
_VERSION_NEED_NAME = Struct("<8xII")
_VERSION_DEFINITION = Struct("<12xII")
_WORD = Struct("<I")

_MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le", 243: "riscv64", 258: "loongarch64"}
_SHARED_OBJECT, _LOAD, _DYNAMIC_SEGMENT, _NO_BITS = 3, 1, 2, 8
_STACK_SEGMENT, _EXECUTABLE = 0x6474E551, 1
_END, _NEEDED, _STRINGS, _SONAME, _RPATH, _RUNPATH = 0, 1, 5, 14, 15, 29
_VERSION_DEFINITIONS, _VERSION_NEEDS = 0x6FFFFFFC, 0x6FFFFFFE
_MOST_RECORDS = 4096
_LONGEST_SECTION_NAME = 64


def read(reader: ByteReader) -> Library:
    if reader.read(4, 2, "the ELF header") != b"\x02\x01":
        raise Malformed("it is a 32-bit or big-endian ELF file; engines are 64-bit and little-endian")
    kind, machine, segments_at, sections_at, _, segment_count, _, section_count, names_index = reader.unpack(
        _HEADER, 0, "the ELF header"
    )
    if kind != _SHARED_OBJECT:
        raise Malformed("it is an ELF file, but not a shared library")
    table = reader.read(segments_at, segment_count * _SEGMENT.size, "the table of segments")
    segments = list(_SEGMENT.iter_unpack(table))
    loaded = [(offset, address, size) for segment_kind, offset, address, size in segments if segment_kind == _LOAD]
    for offset, _, size in loaded:
        reader.require(offset, size, "a segment")

    def offset_of(address: int) -> int:
        for offset, start, size in loaded:
            if start <= address < start + size:
                return int(offset + address - start)
        raise Malformed("it is damaged: its dynamic section points outside the file")

    entries = _dynamic_entries(reader, segments)
    tags = dict(entries)
    strings_at = offset_of(tags.get(_STRINGS, -1))

    def text(index: int) -> str:
        return reader.string(strings_at + index, "a name")

    def versions(tag: int, walk: Callable[[ByteReader, int], Iterator[int]]) -> list[str]:
        return [text(index) for index in walk(reader, offset_of(tags[tag]))] if tag in tags else []

    wanted = versions(_VERSION_NEEDS, _needed_versions)
    # If a library has no stack segment, the loader on x86-64 assumes that it needs an executable stack.
    stack_flags = dict(_SEGMENT_FLAGS.iter_unpack(table)).get(_STACK_SEGMENT, _MACHINES.get(machine) == "x86_64")
    search_path = tags.get(_RUNPATH, tags.get(_RPATH))
    soname = text(tags[_SONAME]) if _SONAME in tags else None
    may_be_libstdcxx = not soname or "stdc++" in soname
    defined = versions(_VERSION_DEFINITIONS, _defined_versions) if may_be_libstdcxx else []
    return Library(
        os="linux",
        arch=_MACHINES.get(machine, f"processor type {machine}"),
        soname=soname,
        needed=[text(value) for tag, value in entries if tag == _NEEDED],
        search_path=[] if search_path is None else text(search_path).replace("${ORIGIN}", "$ORIGIN").split(":"),
        sections=_sections(reader, sections_at, section_count, names_index),
        glibc=_newest_version(wanted, "GLIBC_"),
        glibcxx=glibcxx_of_symbols(wanted),
        defines_glibcxx=glibcxx_of_symbols(defined),
        loader_path_comes_first=_RUNPATH in tags,
        executable_stack=bool(stack_flags & _EXECUTABLE),
    )


def _dynamic_entries(reader: ByteReader, segments: list[tuple[int, ...]]) -> list[tuple[int, int]]:
    for kind, offset, _, size in segments:
        if kind == _DYNAMIC_SEGMENT:
            length = min(size // _DYNAMIC.size, _MOST_RECORDS) * _DYNAMIC.size
            entries = list(_DYNAMIC.iter_unpack(reader.read(offset, length, "the dynamic section")))
            return list(takewhile(lambda entry: entry[0] != _END, entries))
    raise Malformed("it has no dynamic section, so it cannot be loaded")


def _needed_versions(reader: ByteReader, offset: int) -> Iterator[int]:
    """Yields the string table index of each symbol version that the library needs."""
    total = 0
    for _ in range(_MOST_RECORDS):
        count, first, following = reader.unpack(_VERSION_NEED, offset, "a needed version")
        total += count
        if total > _MOST_RECORDS:
            raise Malformed("it is damaged: its list of needed versions has no end")
        name_at = offset + first
        for _ in range(count):
            name, step = reader.unpack(_VERSION_NEED_NAME, name_at, "a needed version")
            yield name
            name_at += step
        if not following:
            return
        offset += following


def _defined_versions(reader: ByteReader, offset: int) -> Iterator[int]:
    """Yields the string table index of each symbol version that the library defines."""
    for _ in range(_MOST_RECORDS):
        first, following = reader.unpack(_VERSION_DEFINITION, offset, "a version")
        yield reader.unpack(_WORD, offset + first, "a version")[0]
        if not following:
            return
        offset += following


def _newest_version(names: list[str], prefix: str) -> str | None:
    return newest(*filter(is_dotted, (name.removeprefix(prefix) for name in names if name.startswith(prefix))))


def _sections(reader: ByteReader, table_at: int, count: int, names_index: int) -> dict[str, tuple[int, int]]:
    if not table_at or names_index >= count:
        return {}
    headers = list(_SECTION.iter_unpack(reader.read(table_at, count * _SECTION.size, "the table of sections")))
    _, _, names_at, names_size = headers[names_index]
    names = reader.read(names_at, min(names_size, 1 << 22), "the names of the sections")
    sections: dict[str, tuple[int, int]] = {}
    for name_at, kind, offset, size in headers:
        if kind != _NO_BITS:
            name = names[name_at : name_at + _LONGEST_SECTION_NAME].partition(b"\0")[0]
            sections.setdefault(name.decode(errors="replace"), (offset, size))
    return sections
