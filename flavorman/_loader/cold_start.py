"""What `load` does when no receipt serves."""

import os
from typing import Any

from flavorman import Engine, _warm
from flavorman._base import settings
from flavorman._base.errors import FlavormanError
from flavorman._binding.bindings import CSource, bindings_for
from flavorman._binding.tables import functions_in, without
from flavorman._catalogue.find import Offer, find_engine
from flavorman._loader import receipt_writer
from flavorman._loader.ask import Ask, gather
from flavorman._loader.custom import is_the_override, unmet_wish
from flavorman._loader.prepare import prepare
from flavorman._loader.recipe import Grounds, Wishes
from flavorman._loader.situation import situation_of
from flavorman._store.cache.cache import Cache
from flavorman._system import system


def start(name: str, arguments: Wishes, flags: Wishes, request: object, download: bool) -> bool:
    """Leaves a build that meets the request in `_warm.engines`. True if this call opened it."""
    ask = gather(name, arguments, flags)
    # Outside the lock, since finding an engine may import a package that calls `load` itself.
    offer = None if name in _warm.engines else find_engine(ask.name, ask.manifest)
    with _warm.lock:
        if offer and name not in _warm.engines:
            _warm.engines[name] = _load(ask, offer, request, download)
            return True
        _require_to_meet(_warm.engines[name], ask)
        return False


def _load(ask: Ask, offer: Offer, request: object, download: bool) -> Engine:
    key = _warm.key_for(ask.name, request, system.mapped_libraries())
    others = [engine.path for engine in _warm.engines.values()]
    recipe, grounds = prepare(situation_of(ask, offer), download, not_copies=others)
    try:
        engine = _warm.open_engine(recipe)
    except OSError as error:
        raise FlavormanError(
            "load-failed",
            f"{ask.name} {recipe['version']} {recipe['flavor']} loads in a fresh process, but not in this one: "
            f"{error}. A library that is already loaded here is in its way; load {ask.name} earlier.",
        ) from None
    if grounds:
        receipt_writer.write(key, recipe, recipe["entries"], grounds)
    return engine


def _require_to_meet(engine: Engine, ask: Ask) -> None:
    variable = settings.override_variable(engine.name)
    unmet = unmet_wish(engine._recipe, ask.request, with_flavor=not ask.override)
    if ask.override and not is_the_override(engine.path, ask.override) and engine.source != variable:
        unmet = f"{variable} now names another"
    if unmet:
        raise FlavormanError(
            "already-loaded",
            f"{engine.name} {engine.version} {engine.flavor} is already loaded in this process, but {unmet}. A "
            "process can hold only one build of an engine, so make the stricter request first.",
        )


def extend(engine: Engine, declarations: str, key: bytes) -> dict[str, Any]:
    try:
        if not isinstance(declarations, str):
            raise ValueError("they must be text")
        tables = bindings_for(engine.name, CSource(*engine._recipe["c_source"]), Cache(), declarations).tables
    except (ValueError, OSError) as error:
        raise FlavormanError(
            "bad-setting", f"The declarations given for {engine.name} cannot be bound: {error}"
        ) from None
    draft = _warm.bind(engine._recipe, tables)
    absent = set()
    for function in functions_in(tables):
        try:
            getattr(draft.lib, function)
        except (draft.ffi.error, NotImplementedError):
            absent.add(function)
    tables = without(tables, absent)
    witnesses = [receipt_writer.witness(os.path.realpath(engine.path))]
    receipt_writer.write(
        key, tables, [], Grounds(witnesses=witnesses, variables={}, library_stems=[], loaded_copies=[])
    )
    return tables
