"""Classifies cffi's types, and splits C names into words."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FLOAT_TYPES = ("float", "double", "long double")
CHARACTER_TYPES = ("char", "signed char", "unsigned char", "wchar_t", "char16_t", "char32_t")

# The struct module's letters for each kind of number, as buffers describe their elements.
_SIGNED, _UNSIGNED, _FLOATS = "bhilqn", "BHILQN", "fdg"


def has_size(ctype: "Any", ffi: "Any") -> bool:
    """Returns whether cffi knows the size of a type.

    Check this before reading a struct's `fields`. For an opaque struct, reading them aborts some builds of cffi.
    """
    try:
        return bool(ffi.sizeof(ctype))
    except (ValueError, ffi.error):
        return False


def is_integer(ctype: "Any") -> bool:
    """Returns whether a type is an integer. Characters, bools and enums do not count."""
    if ctype.kind != "primitive" or "complex" in ctype.cname.lower():
        return False
    return ctype.cname not in (*FLOAT_TYPES, *CHARACTER_TYPES, "_Bool")


def is_size_type(ctype: "Any", ffi: "Any") -> bool:
    """Returns whether a type is an unsigned integer of 64 bits, as `size_t` is."""
    return is_integer(ctype) and ffi.sizeof(ctype) == 8 and int(ffi.cast(ctype, -1)) > 0


def buffer_formats_of(ctype: "Any", ffi: "Any") -> str:
    """Returns the buffer format letters for the same kind of number as this type, whatever their size."""
    if ctype.kind not in ("primitive", "enum") or "complex" in ctype.cname.lower():
        return ""
    if ctype.cname in FLOAT_TYPES:
        return _FLOATS
    if ctype.cname == "char":
        return "cbB"
    if ctype.cname == "_Bool":
        return "?"
    return _SIGNED if int(ffi.cast(ctype, -1)) < 0 else _UNSIGNED


def words_in(name: str) -> set[str]:
    """Returns the words of a name in lower case. `out_len`, `outLen` and `OUT_LEN` all give the same words."""
    after_lower_case = zip(f"_{name}", name, strict=False)
    spaced = "".join(
        [f"_{letter}" if letter.isupper() and last.islower() else letter for last, letter in after_lower_case]
    )
    return set(spaced.lower().replace(" ", "_").split("_")) - {""}
