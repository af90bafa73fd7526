"""Reads and edits the tables that cffi's backend opens a library with: the keyword arguments of a precompiled FFI."""

from typing import Any, NamedTuple

Tables = dict[str, Any]

_FUNCTION, _VARIABLE, _CONSTANT = 35, 33, 37  # cffi's opcodes for what is looked up in the library


class BoundApi(NamedTuple):
    """The result of compiling an engine's C API."""

    tables: Tables
    signatures: str  # as calls/signatures.py writes them
    unbound: dict[str, str]  # the headers' functions that are left out, and why
    doubts: list[str]  # clauses on why a compiler might read the headers differently
    looked_at: list[str]  # the paths that were tried, whether or not a file was there


def functions_in(tables: Tables) -> list[str]:
    return [_name_in(key) for key, _ in _globals_in(tables) if _opcode_in(key) == _FUNCTION]


def symbols_in(tables: Tables) -> list[str]:
    """Lists the functions and the variables."""
    return [_name_in(key) for key, _ in _globals_in(tables) if _opcode_in(key) in (_FUNCTION, _VARIABLE, _CONSTANT)]


def without(tables: Tables, symbols: set[str]) -> Tables:
    """Returns the tables without these symbols.

    A symbol that is declared but missing from the library would raise an error even from `hasattr`.
    """
    kept = [(key, value) for key, value in _globals_in(tables) if _name_in(key) not in symbols]
    return tables | {"_globals": tuple(item for pair in kept for item in pair)}


def _globals_in(tables: Tables) -> list[tuple[bytes, int]]:
    items = tables.get("_globals", ())
    return list(zip(items[::2], items[1::2], strict=True))


def _opcode_in(key: bytes) -> int:
    """Returns the opcode in a global's key, which is three bytes of argument, the opcode and the name."""
    return key[3]


def _name_in(key: bytes) -> str:
    """Returns the name in a global's key, which follows the opcode."""
    return key[4:].decode()
