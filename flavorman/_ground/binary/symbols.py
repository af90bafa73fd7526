"""Lists the symbols that an ELF library or a DLL imports and exports."""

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
    """An ELF library's symbol table and string table.

    Most libraries' symbols are never needed, so the names are listed only on demand.
    """

    table: bytes
    names: bytes

    @cached_property
    def called(self) -> frozenset[bytes]:
        """The symbols that it imports, except the weak ones, which may stay undefined."""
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
    """A DLL's symbols. Unlike an ELF library, a DLL says which other DLL each imported symbol comes from."""

    called_in: Mapping[str, frozenset[bytes]]
    defined: frozenset[bytes]

    @cached_property
    def called(self) -> frozenset[bytes]:
        return frozenset().union(*self.called_in.values())


@dataclass(frozen=True, repr=False)
class ListedSymbols:
    """An ELF library's symbols, restored from a saved list."""

    called: frozenset[bytes]
    defined: frozenset[bytes]


Symbols = ElfSymbols | DllSymbols | ListedSymbols


def symbols_of(path: str, library: Library) -> Symbols | None:
    """Returns a library's symbols; None if no symbol table can be found."""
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
