"""Reads the DLLs of Windows."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from struct import Struct
from typing import Any

from flavorman._ground.binary.reader import ByteReader, Library, Malformed

MAGIC = b"MZ"

_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "32-bit x86"}
_EXPORTS, _IMPORTS, _DELAYED_IMPORTS = 0, 1, 13  # indexes into the data directories
_EXPORTED_NAMES = Struct("<24xI4xI")  # how many there are, and the address of their table
_ADDRESS = Struct("<I")
_LONGEST_NAME = 1 << 13


def read(reader: ByteReader, path: str) -> Library:
    with _opened(path) as image:
        image.parse_data_directories([_IMPORTS, _DELAYED_IMPORTS], import_dllnames_only=True)
        machine, is_dll = image.FILE_HEADER.Machine, image.FILE_HEADER.IMAGE_FILE_DLL
        needed = [_name_of(entry) for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
        delayed = [_name_of(entry) for entry in getattr(image, "DIRECTORY_ENTRY_DELAY_IMPORT", ())]
        sections = [(s.Name, s.PointerToRawData, s.SizeOfRawData) for s in image.sections]
        promised_sections = image.FILE_HEADER.NumberOfSections
    if not is_dll:
        raise Malformed("it is a Windows program, not a DLL")
    if len(sections) != promised_sections:
        raise Malformed("it is truncated or damaged: some of its sections are missing")
    for _, offset, size in sections:
        reader.require(offset, size, "a section")
    return Library(
        os="windows",
        arch=_MACHINES.get(machine, f"processor type {machine:#x}"),
        soname=None,
        needed=needed,
        search_path=["$ORIGIN"],
        sections={name.rstrip(b"\0").decode(errors="replace"): (offset, size) for name, offset, size in sections},
        delayed=tuple(delayed),
    )


def imported_names(path: str) -> dict[str, frozenset[bytes]]:
    """Returns the names that a DLL imports, by the DLL that they come from."""
    with _opened(path) as image:
        image.parse_data_directories([_IMPORTS, _DELAYED_IMPORTS])
        entries = [*getattr(image, "DIRECTORY_ENTRY_IMPORT", ()), *getattr(image, "DIRECTORY_ENTRY_DELAY_IMPORT", ())]
        names: dict[str, frozenset[bytes]] = {}
        for entry in entries:
            # The names are read directly, since pefile truncates long ones, and invents some for imports by ordinal.
            full_names = (
                image.get_string_at_rva(each.hint_name_table_rva + 2, _LONGEST_NAME)
                for each in entry.imports
                if not each.import_by_ordinal
            )
            names[_name_of(entry)] = names.get(_name_of(entry), frozenset()) | set(full_names)
        return names


def exported_names(reader: ByteReader, path: str) -> frozenset[bytes]:
    """Returns the names that a DLL exports. The table is read directly, since pefile takes seconds over torch's."""
    with _opened(path) as image:
        address = image.OPTIONAL_HEADER.DATA_DIRECTORY[_EXPORTS].VirtualAddress
        count, table = _EXPORTED_NAMES.unpack(image.get_data(address, _EXPORTED_NAMES.size)) if address else (0, 0)
        if not count:
            return frozenset()
        addresses = reader.read(image.get_offset_from_rva(table), count * _ADDRESS.size, "the table of exports")
        starts = [start for (start,) in _ADDRESS.iter_unpack(addresses)]
        first = min(starts)
        names = image.get_data(first, max(starts) - first + _LONGEST_NAME)
    return frozenset(names[start - first : names.find(0, start - first)] for start in starts)


def _name_of(entry: Any) -> str:
    return str(entry.dll.decode(errors="replace").lower())


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    import pefile

    try:
        # Given a path, pefile runs the garbage collector whenever it closes the file, which takes longer than parsing.
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield pefile.PE(data=data, fast_load=True)
    except Exception as error:  # pefile raises struct and index errors on damaged files
        raise Malformed(f"it is a damaged Windows file ({error})") from None
