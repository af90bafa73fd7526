"""Finds the length that a function reports beside a `char *`, so that binary data is not cut at its first NUL.

C does not tie a pointer to its length, so this module goes by the parameters' names and types. If they leave doubt, and
the result depends on it, the call is refused: a wrong guess would cut the data short, or read past its end.
"""

from flavorman._engines.calls.c_types import is_integer, is_size_type, words_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LENGTH_WORDS = {"len", "length"}
_SIZE_WORDS = {*_LENGTH_WORDS, "size", "sz", "bytes", "nbytes", "written"}
_NEUTRAL_WORDS = {"out", "output", "p", "ptr", "dptr", "num", "n", "buf", "buffer", "data", "blob", "result", "str"}
# Words for a text that names something else. A size beside such a text is the size of the thing named.
_LABEL_WORDS = {"name", "label", "path", "key"}


class Length:
    """The position of an output that holds, or may hold, the length of a text."""

    def __init__(self, position: int, is_certain: bool) -> None:
        self.position, self.is_certain = position, is_certain


def length_of(position: int, outputs: "list[tuple[str, Any]]", ffi: "Any") -> "Length | None":
    """Finds the output that holds the length of the text at `position`. Returns None if the function has none.

    `outputs` has the name of each parameter and the type that the function writes through it, or None. The last item
    stands for the function's result.
    """
    text_name, text_type = outputs[position]
    is_the_only_text = sum(ctype is text_type for _, ctype in outputs) == 1
    found = []
    for other, (name, ctype) in enumerate(outputs):
        is_beside = abs(other - position) == 1
        if ctype is None or not is_integer(ctype) or not (is_beside or is_the_only_text):
            continue
        if name:
            is_certain = _is_named_its_length(name, text_name, is_size_type(ctype, ffi))
        else:
            is_certain = is_beside if is_size_type(ctype, ffi) else None
        if is_certain is not None:
            found.append(Length(other, is_certain))
    return max(found, key=lambda length: length.is_certain, default=None)


def _is_named_its_length(name: str, name_of_text: str, has_a_size_type: bool) -> "bool | None":
    """Returns True if a parameter is certainly the text's length, False if it may be, and None if it is not."""
    text_words = words_in(name_of_text) - _NEUTRAL_WORDS
    own_words = words_in(name) - text_words - _NEUTRAL_WORDS
    if own_words and own_words <= _LENGTH_WORDS:
        return True
    if text_words & _LABEL_WORDS:
        return None
    if own_words & _SIZE_WORDS:
        return own_words <= _SIZE_WORDS or not text_words
    return False if has_a_size_type else None


def text_or_data(pointer: "Any", length: int, is_certain: bool, ffi: "Any") -> "str | bytes":
    """Reads a `char *` that has a length, as `str` if it is text and otherwise as `bytes`.

    Raises ValueError if the length is uncertain and would change the result.
    """
    if not is_certain or length < 0:
        if length > len(ffi.string(pointer)) + 1:
            raise ValueError(f"it ends at a NUL, and another output, {length}, may or may not be its length")
        return text_at(pointer, ffi)
    data: bytes = ffi.unpack(pointer, length)
    text = data.removesuffix(b"\0")  # some engines count the NUL that ends a text
    try:
        return data if b"\0" in text else text.decode()
    except UnicodeDecodeError:
        return data


def text_at(pointer: "Any", ffi: "Any") -> str:
    return str(ffi.string(pointer).decode("utf-8", "surrogateescape"))
