"""The symbols that an ELF library takes from others, and those that it offers. Other formats have none here."""

from struct import Struct
from typing import NamedTuple

from flavorman._ground.binary.library import reading
from flavorman._ground.binary.reader import Library

_SYMBOL = Struct("<IBxH16x")  # where its name starts, its binding and type, and its section
_GLOBAL, _UNDEFINED = 1, 0


class Symbols(NamedTuple):
    called: frozenset[bytes]  # without the weak ones, which may stay undefined
    defined: frozenset[bytes]


def symbols_of(path: str, library: Library) -> Symbols | None:
    """Returns None if it has no table of them that can be found."""
    if ".dynsym" not in library.sections or ".dynstr" not in library.sections:
        return None
    with reading(path) as reader:
        start, size = library.sections[".dynsym"]
        table = reader.read(start, size - size % _SYMBOL.size, "the table of symbols")
        names = reader.read(*library.sections[".dynstr"], "the names of the symbols")
    called, defined, find = [], [], names.find
    for name_at, kind, section in _SYMBOL.iter_unpack(table):
        if section != _UNDEFINED:
            defined.append(names[name_at : find(0, name_at)])
        elif kind >> 4 == _GLOBAL:
            called.append(names[name_at : find(0, name_at)])
    return Symbols(frozenset(called), frozenset(defined))


def defined_symbols(path: str, library: Library) -> set[bytes]:
    symbols = symbols_of(path, library)
    return set(symbols.defined) - {b""} if symbols else set()
