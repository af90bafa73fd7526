"""Tells a result that reports success or failure from one that is a value."""

from flavorman._base.hooks import function_hook, own_hook
from flavorman._calls.c_types import is_integer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Parts of the name of a type, or of an enum's first member.
_OF_A_STATUS = ("status", "err", "result", "success", "code", "_ok", "_rc", "_ret")
_OF_A_VALUE = ("bool", "size", "count", "len")


def returns_status(function: str, result: "Any", spelt: str, binding: "dict[str, Any]", ffi: "Any") -> bool:
    """Returns whether a function's result is a status. `spelt` is the result's type as it was declared."""
    hooks = binding["hooks"]
    if status_type := own_hook(hooks, "_status_type"):
        return result is ffi.typeof(status_type()) and not own_hook(hooks, "_new_status")
    has_error_hook = bool(function_hook(hooks, "error"))
    if not has_error_hook and not binding["last_error"]:
        return False
    if (counting := own_hook(hooks, "_functions_without_status")) and function in counting():
        return False
    if result.kind in ("pointer", "struct"):
        return has_error_hook
    if result.kind == "enum":
        return _mentions(f"{spelt} {result.cname} _{result.elements.get(0, '')}", _OF_A_STATUS)
    if result.cname in ("int", "int32_t"):
        return not _mentions(spelt, _OF_A_VALUE)
    return is_integer(result) and _mentions(spelt, _OF_A_STATUS)


def _mentions(name: str, parts: tuple[str, ...]) -> bool:
    return any(part in name.lower() for part in parts)
