"""Reaches an engine's hooks. All are optional."""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def import_hooks(reference: str) -> "Any":
    module, _, attributes = reference.partition(":")
    found = importlib.import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        found = getattr(found, attribute)
    return found


def hook(reference: "str | None", name: str, default: "Any" = None) -> "Any":
    return getattr(import_hooks(reference), name, default) if reference else default
