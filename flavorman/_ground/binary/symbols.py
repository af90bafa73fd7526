"""The symbols that an ELF library or a DLL takes from others, and those that it offers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from struct import Struct

from flavorman._ground.binary import pe
from flavorman._ground.binary.library import reading
from flavorman._ground.binary.reader import Library

_SYMBOL = Struct("<IBxH16x")  # where its name starts, its binding and type, and its section
_GLOBAL, _UNDEFINED = 1, 0


@dataclass(frozen=True, repr=False)
class ElfSymbols:
    """A library's two tables. Most are never looked into, so their names are listed only when they are asked for."""

    table: bytes
    names: bytes

    @cached_property
    def called(self) -> frozenset[bytes]:
        """Leaves out the weak ones, which may stay undefined."""
        entries = _SYMBOL.iter_unpack(self.table)
        return self._named([at for at, kind, section in entries if section == _UNDEFINED and kind >> 4 == _GLOBAL])

    @cached_property
    def defined(self) -> frozenset[bytes]:
        return self._named([at for at, _, section in _SYMBOL.iter_unpack(self.table) if section != _UNDEFINED])

    def _named(self, starts: list[int]) -> frozenset[bytes]:
        names = self.names
        return frozenset([names[start : names.find(0, start)] for start in starts])


@dataclass(frozen=True, repr=False)
class DllSymbols:
    """Unlike an ELF library, a DLL says which other one it takes each symbol from."""

    called_in: Mapping[str, frozenset[bytes]]
    defined: frozenset[bytes]

    @cached_property
    def called(self) -> frozenset[bytes]:
        return frozenset().union(*self.called_in.values())


@dataclass(frozen=True, repr=False)
class ListedSymbols:
    """An ELF library's, as they were saved."""

    called: frozenset[bytes]
    defined: frozenset[bytes]


Symbols = ElfSymbols | DllSymbols | ListedSymbols


def symbols_of(path: str, library: Library) -> Symbols | None:
    """Returns None if it has no table of them that can be found."""
    if library.os == "windows":
        with reading(path) as reader:
            return DllSymbols(pe.imported_names(path), pe.exported_names(reader, path))
    if ".dynsym" not in library.sections or ".dynstr" not in library.sections:
        return None
    with reading(path) as reader:
        start, size = library.sections[".dynsym"]
        table = reader.read(start, size - size % _SYMBOL.size, "the table of symbols")
        names = reader.read(*library.sections[".dynstr"], "the names of the symbols")
    return ElfSymbols(table, names)


def defined_symbols(path: str, library: Library) -> set[bytes]:
    symbols = symbols_of(path, library)
    return set(symbols.defined) - {b""} if symbols else set()
