"""Decides whether a function's result reports success or failure, or is an ordinary value."""

from flavorman._engines.calls.c_types import is_integer, words_in
from flavorman._engines.hooks.reading import hooks_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Words in the name of a type, or of an enum's first member.
_OF_A_STATUS = {"status", "error", "err", "errno", "errcode", "result", "success", "ok", "rc", "ret", "retcode"}
_OF_A_VALUE = {"bool", "boolean", "size", "count", "len", "length", "index", "id"}


def returns_status(function: str, result: "Any", spelt: str, binding: "dict[str, Any]", ffi: "Any") -> bool:
    """Returns whether a function's result is a status. `spelt` is the result's type as it was declared."""
    hooks = hooks_of(binding["hooks"])
    if hooks.status_type:
        return result is ffi.typeof(hooks.status_type) and not hooks.new_status
    if function in hooks.functions_without_status or not (hooks.error or binding["last_error"]):
        return False
    if result.kind in ("pointer", "struct"):
        return bool(hooks.error)
    if result.kind == "enum":
        return _mentions(f"{spelt} {result.cname} {result.elements.get(0, '')}", _OF_A_STATUS)
    if result.cname in ("int", "int32_t"):
        return not _mentions(spelt, _OF_A_VALUE)
    return is_integer(result) and _mentions(spelt, _OF_A_STATUS)


def _mentions(name: str, words: set[str]) -> bool:
    """Returns whether a name has one of these words. A long word also counts at the end of another, as in CUresult."""
    return any(own in words or own.endswith(tuple(word for word in words if len(word) > 5)) for own in words_in(name))
