"""Reaches an engine's hooks. All are optional."""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman import Engine


def import_hooks(reference: str) -> "Any":
    module, _, attributes = reference.partition(":")
    found = importlib.import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        found = getattr(found, attribute)
    return found


def hook(reference: "str | None", name: str, default: "Any" = None) -> "Any":
    return getattr(import_hooks(reference), name, default) if reference else default


def nonzero_is_failure(engine: "Engine", status: "Any") -> "str | None":
    """The error convention of an engine with no `error` hook."""
    if not status:
        return None
    function = engine._recipe["last_error"]
    text = getattr(engine.lib, function)() if function else None
    message = engine.ffi.string(text).decode(errors="replace").strip() if text else ""
    return message or f"{engine.name} failed with status {status}"
