"""Lists the names that a library exports, on any system."""

from struct import Struct

from flavorman._ground.binary.library import read_library, reading
from flavorman._ground.binary.macho import NAMES, SYMBOLS
from flavorman._ground.binary.reader import Library
from flavorman._ground.binary.symbols import defined_symbols

_MACOS_SYMBOL = Struct("<IB11x")  # name, kind
_KIND, _EXPORTED = 0xFF, 0x0F  # defined in a section, and visible outside


def exported_names(path: str) -> set[str] | None:
    """Returns the names that a library exports.

    Returns None if its symbol table cannot be found, as in a file whose section headers were stripped.
    """
    library = read_library(path)
    if SYMBOLS in library.sections:
        names = _dylib_exports(path, library)
    elif ".dynsym" in library.sections or library.os == "windows":
        names = defined_symbols(path, library)
    else:
        return None
    return {name.decode(errors="replace") for name in names}


def _dylib_exports(path: str, library: Library) -> set[bytes]:
    with reading(path) as reader:
        table = reader.read(*library.sections[SYMBOLS], "the table of symbols")
        names = reader.read(*library.sections[NAMES], "the names of the symbols")
    starts = [start for start, kind in _MACOS_SYMBOL.iter_unpack(table) if kind & _KIND == _EXPORTED]
    return {names[start : names.find(b"\0", start)].removeprefix(b"_") for start in starts}
