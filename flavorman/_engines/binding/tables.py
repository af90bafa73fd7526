"""The tables that cffi's backend opens a library with: the keyword arguments of a precompiled FFI."""

from typing import Any, NamedTuple

Tables = dict[str, Any]

_FUNCTION, _VARIABLE, _CONSTANT = 35, 33, 37  # cffi's opcodes for what is looked up in the library


class BoundApi(NamedTuple):
    tables: Tables
    signatures: str  # as calls/signatures.py writes them
    unbound: dict[str, str]  # the headers' functions that are left out, and why
    doubts: list[str]  # clauses on why a compiler might have read them otherwise
    looked_at: list[str]  # the files that were read, and the places where there was none


def functions_in(tables: Tables) -> list[str]:
    return [_name_in(key) for key, _ in _globals_in(tables) if key[3] == _FUNCTION]


def symbols_in(tables: Tables) -> list[str]:
    """Lists the functions and the variables."""
    return [_name_in(key) for key, _ in _globals_in(tables) if key[3] in (_FUNCTION, _VARIABLE, _CONSTANT)]


def without(tables: Tables, symbols: set[str]) -> Tables:
    """Drops these. One that is declared and that the library lacks would raise even from hasattr."""
    kept = [pair for pair in _globals_in(tables) if _name_in(pair[0]) not in symbols]
    return tables | {"_globals": tuple(item for pair in kept for item in pair)}


def _globals_in(tables: Tables) -> list[tuple[bytes, int]]:
    items = tables.get("_globals", ())
    return list(zip(items[::2], items[1::2], strict=True))


def _name_in(key: bytes) -> str:
    """A global's key is three bytes of argument, an opcode and its name."""
    return key[4:].decode()
