"""Runs in a child: opens a library as the caller would, and makes it do a little work."""

import os

import _cffi_backend

from flavorman import Engine
from flavorman._engines.hooks import hook
from flavorman._system import system
from flavorman._warm import bind, on_trial, open_library, set_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def main(payload: "dict[str, Any]", send: "Callable[[dict[str, Any]], None]") -> None:
    def answer(**facts: object) -> None:
        send(facts)

    recipe = payload["recipe"]
    set_variables(recipe["variables"])
    try:
        first = payload["held"] + recipe["by_name"] + recipe["preload"]
        for path in [*first, recipe["path"], *payload["opened_later"]]:
            answer(doing=f"opening {path}", culprit=path)
            open_library(path)
        answer(doing="opening the system's libraries", culprit=None)
        for soname in payload["on_demand"]:
            open_library(soname)
    except OSError as error:
        answer(failed=f"The loader says: {_loaders_words(error)}", missing=_missing(payload["from_system"]))
        return

    engine = on_trial[recipe["name"]] = bind(recipe, recipe["tables"])
    library = _cffi_backend.load_library(recipe["path"], system.OPEN_FLAGS)
    absent = [name for name in payload["functions"] if not _has(library, name)]
    doing = "telling its version"
    try:
        answer(doing=doing)
        if payload["version"]:
            version = engine.ffi.string(getattr(engine.lib, payload["version"])()).decode(errors="replace")
        else:
            version = hook(recipe["hooks"], "version", lambda engine: None)(engine)
        if check := payload["check"]:
            answer(doing=(doing := f"calling {check}"))
            if status := getattr(engine.lib, check)():
                raise RuntimeError(f"it returned {status}{_last_error(engine, status)}")
        if self_test := hook(recipe["hooks"], "self_test"):
            answer(doing=(doing := "running a small operation"))
            self_test(engine, payload["gpu"])
    except Exception as error:  # the engine's hooks may raise anything
        answer(failed=f"It failed while {doing}: {' '.join(str(error).split())[:600] or type(error).__name__}")
        return
    answer(passed=True, version=version and str(version), absent=absent, has_self_test=bool(self_test))


def _missing(sonames: "list[str]") -> "list[str]":
    """The loader stops at the first; a user wants them all at once."""
    missing = []
    for soname in sonames:
        try:
            open_library(soname)
        except OSError:
            missing.append(soname)
    return missing


def _loaders_words(error: OSError) -> str:
    text = str(error)
    return text.partition("': ")[2] if text.startswith("cannot load library") and os.name == "posix" else text


def _has(library: "Any", function: str) -> bool:
    try:
        library.load_function(_cffi_backend.FFI().typeof("void(*)(void)"), function)
    except AttributeError:
        return False
    return True


def _last_error(engine: Engine, status: int) -> str:
    try:
        if engine._recipe["last_error"]:
            engine.check(status)
    except Exception as error:
        return f" ({error})"
    return ""
