"""Imports an engine's hooks. It is light, since `Engine.check` uses it after a warm start."""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    FunctionHook = Literal[
        "version",
        "error",
        "self_test",
        "_settings",
        "_slow_on_the_cpu",
        "_function_tables",
        "_wide_paths",
        "_status_type",
        "_new_status",
        "_status_number",
        "_functions_without_status",
        "_inputs_without_const",
        "_macros",
    ]

# A variable's value, and the warning that goes with setting it.
Setting = tuple[str, "str | None"]


def import_hooks(reference: str) -> object:
    """Imports `module`, or `module:object`."""
    module, _, attributes = reference.partition(":")
    found = importlib.import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        found = getattr(found, attribute)
    return found


def function_hook(reference: "str | None", name: "FunctionHook") -> "Any":
    """Returns the function; None if the engine has no such hook."""
    return getattr(import_hooks(reference), name, None) if reference else None


def own_hook(reference: "str | None", name: "FunctionHook") -> "Any":
    """Only flavorman's own engines have these; another package's hooks are never imported in a helper."""
    return function_hook(reference, name) if reference and reference.startswith("flavorman.") else None
