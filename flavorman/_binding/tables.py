"""The tables that cffi's backend opens a library with: the keyword arguments of a precompiled FFI."""

from typing import Any

Tables = dict[str, Any]

_FUNCTION = 35  # cffi's opcode for a function that is looked up in the library


def functions_in(tables: Tables) -> list[str]:
    return [_name_in(key) for key, _ in _globals_in(tables) if key[3] == _FUNCTION]


def without(tables: Tables, functions: set[str]) -> Tables:
    """Drops these functions. One that is declared and that the library lacks would raise even from hasattr."""
    kept = [pair for pair in _globals_in(tables) if _name_in(pair[0]) not in functions]
    return tables | {"_globals": tuple(item for pair in kept for item in pair)}


def _globals_in(tables: Tables) -> list[tuple[bytes, int]]:
    items = tables.get("_globals", ())
    return list(zip(items[::2], items[1::2], strict=True))


def _name_in(key: bytes) -> str:
    """A global's key is three bytes of argument, an opcode and its name."""
    return key[4:].decode()
