"""Bindings, compiled once for a build and then kept in the cache."""

import ast
import hashlib
import logging
import os
from typing import Any, NamedTuple

from flavorman._base.errors import FlavormanError
from flavorman._model.manifest import Api
from flavorman._store.archives.inflate import write_file
from flavorman._store.archives.unpack import Unpacked
from flavorman._store.cache import layout
from flavorman._store.cache.cache import Cache
from flavorman._store.cache.entry import Entry, write_index

_log = logging.getLogger("flavorman")

_RECIPE = 1  # raise it when the same C would give other tables
_FILE = "tables.txt"
_FUNCTION = 35  # cffi's opcode for a function that is looked up in the library


class Source(NamedTuple):
    """The C of one binding."""

    declarations: str
    headers: list[str]
    named: str  # prototypes of the functions that the manifest names but may not declare
    identity: str = ""  # of the artifact, whose headers may include others


class Bindings(NamedTuple):
    tables: dict[str, Any]
    entry: Entry | None


def source_of(api: Api, headers: list[str], identity: str = "") -> Source:
    shapes = ((api.check, "int"), (api.last_error, "const char *"), (api.version, "const char *"))
    return Source(
        api.declarations, headers, "".join(f"{kind} {name}(void);" for name, kind in shapes if name), identity
    )


def bindings_for(engine: str, source: Source, cache: Cache, extra: str = "") -> Bindings:
    """Raises ValueError on C that is wrong."""
    digest = hashlib.sha256(ascii((_RECIPE, source.declarations, source.named, extra)).encode())
    for header in source.headers:
        with open(header, "rb") as file:
            digest.update(source.identity.encode() + file.read())
    entry_id = f"{digest.hexdigest()[:32]}-api"
    if entry := cache.find(entry_id):
        with open(entry.path(_FILE), encoding="ascii") as stored:
            return Bindings(ast.literal_eval(stored.read()), entry)

    from flavorman._binding.compile import compile_tables

    tables = compile_tables(source.declarations, source.headers, f"{source.named}\n{extra}")
    try:
        with cache.workspace() as scratch:
            os.makedirs(root := os.path.join(scratch, "entry", layout.FILES))
            text = ascii(tables).encode()
            written = write_file(os.path.join(root, _FILE), [text], len(text))
            about = {"kind": "bindings", "engine": engine}
            write_index(os.path.dirname(root), about, Unpacked({_FILE: (written.size, written.crc32)}, {}))
            return Bindings(tables, cache.publish(os.path.dirname(root), entry_id))
    except FlavormanError as error:
        _log.info("the bindings are not kept: %s", error)
        return Bindings(tables, None)


def functions_in(tables: dict[str, Any]) -> list[str]:
    return [key[4:].decode() for key in tables.get("_globals", ())[::2] if key[3] == _FUNCTION]


def without(tables: dict[str, Any], functions: set[str]) -> dict[str, Any]:
    """A declared function that the library lacks would raise even from hasattr and dir."""
    items = tables.get("_globals", ())
    pairs = [
        (key, value) for key, value in zip(items[::2], items[1::2], strict=True) if key[4:].decode() not in functions
    ]
    return tables | {"_globals": tuple(item for pair in pairs for item in pair)}
