"""The symbols that an ELF library takes from others, and those that it offers. Other formats have none here."""

from collections.abc import Iterator
from struct import Struct

from flavorman._ground.binary.library import reading
from flavorman._ground.binary.reader import Library

_SYMBOL = Struct("<IBxH16x")  # name, binding and type, section
_GLOBAL, _UNDEFINED = 1, 0


def undefined_symbols(path: str, library: Library) -> set[bytes]:
    """Leaves out weak ones, which may stay undefined."""
    return {name for name, binding in _symbols(path, library, defined=False) if binding == _GLOBAL}


def defined_symbols(path: str, library: Library) -> set[bytes]:
    return {name for name, _ in _symbols(path, library, defined=True)}


def lacking(wanted: set[bytes], path: str, library: Library) -> set[bytes]:
    """Returns those that the library does not define; none if its symbols cannot be read."""
    if not wanted or ".dynsym" not in library.sections:
        return set()
    return wanted - defined_symbols(path, library)


def _symbols(path: str, library: Library, defined: bool) -> Iterator[tuple[bytes, int]]:
    if ".dynsym" not in library.sections or ".dynstr" not in library.sections:
        return
    with reading(path) as reader:
        start, size = library.sections[".dynsym"]
        table = reader.read(start, size - size % _SYMBOL.size, "the table of symbols")
        names = reader.read(*library.sections[".dynstr"], "the names of the symbols")
    for name_at, kind, section in _SYMBOL.iter_unpack(table):
        if name_at and (section != _UNDEFINED) == defined:
            yield names[name_at : names.find(b"\0", name_at)], kind >> 4
