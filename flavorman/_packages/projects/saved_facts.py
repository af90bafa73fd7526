"""Keeps the facts about a wheel in the cache, under the wheel's hash, so that it is downloaded and read only once."""

import json
import os
from contextlib import suppress
from dataclasses import fields
from typing import Any

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._ground.binary.reader import Library
from flavorman._ground.binary.symbols import DllSymbols, ListedSymbols
from flavorman._ground.model.requirements import GpuCode
from flavorman._ground.store.cache.cache import Cache
from flavorman._packages.model.distribution import Binary, Distribution

# Raise this number when a wheel would give different facts. Files that were saved under another number are ignored.
_READER_VERSION = 1


def save(sha256: str, distribution: Distribution) -> None:
    """Saves a wheel's facts. Failures are ignored, since a cache that cannot be written only costs another download."""
    document = _plain(distribution) | {"binaries": list(map(_binary_as_json, distribution.binaries))}
    with suppress(OSError, ValueError, FlavormanError):
        os.makedirs(os.path.dirname(_path_for(sha256)), exist_ok=True)
        save_file(_path_for(sha256), json.dumps(document))


def load(sha256: str) -> Distribution | None:
    """Returns the saved facts about a wheel, or None if there are none or they cannot be read."""
    try:
        with open(_path_for(sha256), encoding="utf-8") as file:
            document = json.load(file)
        document["binaries"] = list(map(_binary_in, document["binaries"]))
        return Distribution(**_with_tuples(document))
    except (OSError, FlavormanError, ValueError, TypeError, KeyError, AttributeError):
        return None


def _path_for(sha256: str) -> str:
    return os.path.join(Cache().part("facts"), f"{bytes.fromhex(sha256).hex()}-{_READER_VERSION}.json")


def _binary_as_json(binary: Binary) -> dict[str, Any]:
    document = _plain(binary) | {"names": sorted(binary.names), "apis": sorted(binary.apis)}
    document |= {"library": binary.library and binary.library._asdict(), "code": binary.code and binary.code._asdict()}
    if symbols := binary.symbols:
        called_in = symbols.called_in if isinstance(symbols, DllSymbols) else {"": symbols.called}
        called = {name: _as_text(each) for name, each in called_in.items()}
        document["symbols"] = {"called": called, "defined": _as_text(symbols.defined)}
    return document


def _binary_in(document: dict[str, Any]) -> Binary:
    library, code, symbols = document["library"], document["code"], document["symbols"]
    if symbols:
        called = {name: _from_text(each) for name, each in symbols["called"].items()}
        defined = _from_text(symbols["defined"])
        symbols = ListedSymbols(called[""], defined) if "" in called else DllSymbols(called, defined)
    document.update(names=frozenset(document["names"]), apis=frozenset(document["apis"]), symbols=symbols)
    document.update(library=library and Library(**library), code=code and GpuCode(**_with_tuples(code)))
    return Binary(**document)


def _plain(value: Distribution | Binary) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _with_tuples(document: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in document.items()}


def _as_text(names: frozenset[bytes]) -> list[str]:
    return [name.decode("latin-1") for name in names]


def _from_text(names: list[str]) -> frozenset[bytes]:
    return frozenset(name.encode("latin-1") for name in names)
