"""Finds the length that a function reports beside a `char *`, so that binary data is not cut at its first NUL.

C does not tie the two together, so this goes by their places and names. It must not take a number for a length that
is none, as that many bytes are then read.
"""

from flavorman._calls.c_types import is_integer, is_size_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LENGTH_WORDS = {"len", "length", "size", "bytes", "nbytes", "n", "count"}
_NEUTRAL_WORDS = {"out", "output", "p", "ptr", "num", "buf", "buffer", "data", "result", "str", "text"}
_LABEL_WORDS = {"name", "path", "key"}  # a size beside one of these is the size of what it names


def length_position(position: int, outputs: "list[tuple[str, Any]]", ffi: "Any") -> "int | None":
    """Returns the position of the length of the text at `position`; None if the function reports none.

    `outputs` has the name of each parameter and the type that the function writes through it, or None. The last item
    stands for the function's result.
    """
    text_words = _words_in(outputs[position][0])
    if text_words & _LABEL_WORDS:
        return None
    for neighbour in (position - 1, position + 1):
        name, ctype = outputs[neighbour] if 0 <= neighbour < len(outputs) else ("", None)
        if ctype is None or not is_integer(ctype):
            continue
        own_words = _words_in(name) - text_words - _NEUTRAL_WORDS
        is_named_a_length = bool(own_words) and own_words <= _LENGTH_WORDS
        if is_named_a_length or (not name and is_size_type(ctype, ffi)):
            return neighbour
    return None


def text_or_data(pointer: "Any", length: "int | None", ffi: "Any") -> "str | bytes | None":
    """Reads a `char *`. It comes as bytes only where its length shows that it is not text."""
    if not pointer:
        return None
    if length is None or length < 0:
        return str(ffi.string(pointer).decode("utf-8", "surrogateescape"))
    data: bytes = ffi.unpack(pointer, length)
    text = data.removesuffix(b"\0")  # some engines count the NUL that ends a text
    try:
        return data if b"\0" in text else text.decode()
    except UnicodeDecodeError:
        return data


def _words_in(name: str) -> set[str]:
    """Splits `out_len`, `outLen` and `OUT_LEN` alike."""
    spaced = name if name.isupper() else "".join([f"_{letter}" if letter.isupper() else letter for letter in name])
    return set(spaced.lower().split("_")) - {""}
