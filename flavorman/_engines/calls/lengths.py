"""Finds the length that a function reports beside a `char *`, so that binary data is not cut at its first NUL.

C does not tie the two together, so this goes by their names and types. Where those leave it in doubt, and the answer
depends on it, the call is refused: a wrong guess would cut the data short, or read past its end.
"""

from flavorman._engines.calls.c_types import is_integer, is_size_type, words_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LENGTH_WORDS = {"len", "length"}
_SIZE_WORDS = {*_LENGTH_WORDS, "size", "sz", "bytes", "nbytes", "written"}
_NEUTRAL_WORDS = {"out", "output", "p", "ptr", "dptr", "num", "n", "buf", "buffer", "data", "blob", "result", "str"}
_LABEL_WORDS = {"name", "label", "path", "key"}  # a size beside one of these is the size of what it names


class Length:
    """The position of an output that holds the length of a text, or that may."""

    def __init__(self, position: int, is_certain: bool) -> None:
        self.position, self.is_certain = position, is_certain


def length_of(position: int, outputs: "list[tuple[str, Any]]", ffi: "Any") -> "Length | None":
    """Returns the length of the text at `position`; None if the function reports none.

    `outputs` has the name of each parameter and the type that the function writes through it, or None. The last item
    stands for the function's result.
    """
    is_the_only_text = sum(ctype is outputs[position][1] for _, ctype in outputs) == 1
    found = []
    for other, (name, ctype) in enumerate(outputs):
        is_beside = abs(other - position) == 1
        if ctype is None or not is_integer(ctype) or not (is_beside or is_the_only_text):
            continue
        if name:
            is_certain = _is_named_its_length(name, outputs[position][0], is_size_type(ctype, ffi))
        else:
            is_certain = is_beside if is_size_type(ctype, ffi) else None
        if is_certain is not None:
            found.append(Length(other, is_certain))
    return max(found, key=lambda length: length.is_certain, default=None)


def _is_named_its_length(name: str, name_of_text: str, has_a_size_type: bool) -> "bool | None":
    """Returns True if it is certainly the text's length, False if it may be, and None if it is not."""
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
    """Reads a `char *` with a length. It comes as bytes only if it is not text. Raises ValueError in case of doubt."""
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
