"""Converts a Python value to what one parameter of a C function takes.

A pointer that is not `const` may be an output. A writable array is passed as it is, and a list gets the values that the
engine wrote. Text and tuples are passed as copies, and are refused if the engine then writes to the copies. A read-only
array is refused at once, since the engine may keep its address, and a copy would not stay in step with it.
"""

import os
import sys

from flavorman._engines.calls.c_types import CHARACTER_TYPES, FLOAT_TYPES, buffer_formats_of, has_size
from flavorman._engines.calls.memory import CallMemory, Shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"
_PASS_ENOUGH_ROOM = "Pass a list or a writable array that has room for all of its values"


class Parameter:
    """One parameter of a C function, with the rules for converting arguments to it."""

    def __init__(
        self,
        ffi: "Any",
        ctype: "Any",
        *,
        label: str,  # the parameter's name in messages
        is_const: bool,
        is_only_read: bool,  # the parameter is known to be an input, though it is not declared const
        is_wide_path: bool,  # the parameter is declared as `char *`, but takes a path in UTF-16
        may_be_kept: bool,  # the function can return a handle, which may keep pointing at the argument
    ) -> None:
        self._is_only_read, self._may_be_kept = is_only_read, may_be_kept
        self._ffi, self.ctype, self.label = ffi, ctype, label
        self.is_const, self._is_wide_path = is_const, is_wide_path
        self._item: Any = ctype.item if ctype.kind == "pointer" else None
        self._is_text = ctype is ffi.typeof("char *")
        self.takes_text_as_it_is = self._is_text and is_const and not is_wide_path
        self._buffer_formats = buffer_formats_of(self._item, ffi) if self._item else ""
        self.known_output: Shape | None = None  # the cached result of `output_shape`
        self.points_to_a_number = ctype.kind == "pointer" and ctype.item.kind in ("primitive", "enum")

    def output_shape(self) -> Shape:
        """Returns the shape of the value that `OUT` stands for.

        Raises TypeError if this parameter cannot take `OUT`.
        """
        if not self._item or self._item.kind == "array" or not has_size(self._item, self._ffi):
            raise TypeError(f"{self.label} does not point to one value of a known type, so OUT cannot be used for it")
        if self.is_const:
            raise TypeError(f"{self.label} points to a const input, so OUT cannot be used for it")
        if self._item.cname in CHARACTER_TYPES:
            raise TypeError(
                f"{self.label} is a buffer for the engine to fill, and OUT has room for one character. Pass a buffer "
                f'that is large enough, such as ffi.new("{self._item.cname}[]", size)'
            )
        overrun = f"{self.label} is an array, and the engine wrote more than the one value that OUT stands for"
        self.known_output = Shape(self.ctype, self._ffi.sizeof(self._item), f"{overrun}. {_PASS_ENOUGH_ROOM}")
        return self.known_output

    def converted(self, value: "Any", memory: CallMemory) -> "Any":
        """Returns an argument in a form that cffi can pass. Any copy that this needs is made in `memory`."""
        kind = self.ctype.kind
        if isinstance(value, self._ffi.CData):
            return value
        if kind == "struct":  # cffi itself would leave the fields that are not given as garbage
            return self._new(self._ffi.getctype(self.ctype, "*"), value)[0]
        if kind not in ("pointer", "function"):
            is_a_fraction = hasattr(value, "__float__") and not hasattr(value, "__index__")
            if is_a_fraction and self.ctype.cname not in FLOAT_TYPES:
                raise self._cannot_take(value)
            return value
        if value is None:
            return self._ffi.NULL
        if kind == "function":
            return value
        if isinstance(value, str | os.PathLike):
            text = self._encoded(value, self.ctype)
            return text if self.is_const else self._read_only_copy(value, self._nul_terminated(text), memory, not text)
        if isinstance(value, list | tuple):
            return self._from_items(value, value, memory)
        if isinstance(value, dict) and self._item.kind in ("struct", "union"):
            return self._from_items([value], value, memory)
        return self._from_buffer(value, memory)

    def accepts(self, value: "Any") -> bool:
        """Returns whether cffi accepts a converted value for this parameter.

        When a call fails, cffi does not say which argument it refused, so each is tried alone.
        """
        if self._item and isinstance(value, bytes):
            return True
        is_array = self._item and isinstance(value, list | tuple | str)
        try:
            self._new(self._ffi.getctype(self._item, "[]") if is_array else self._ffi.getctype(self.ctype, "*"), value)
        except (TypeError, OverflowError):
            return False
        return True

    def _encoded(self, value: "str | os.PathLike[Any]", ctype: "Any") -> "bytes | str":
        """Returns bytes for `char *`, and `str` for `wchar_t *`."""
        text = value if isinstance(value, str) else os.fsdecode(value)
        if "\0" in text:
            raise ValueError(f"{self.label}: C would stop at the NUL in this text")
        if self._is_wide_path:
            return text.encode("utf-16-le", "surrogatepass") + b"\0\0"
        if ctype.item.cname == "char" or (ctype.item.kind == "void" and self.is_const and ctype is self.ctype):
            return text.encode("utf-8", "surrogateescape") if isinstance(value, str) else os.fsencode(text)
        if ctype.item.cname == "wchar_t":
            return text
        raise TypeError(f"{self.label} cannot take text")

    def _nul_terminated(self, text: "bytes | str") -> "Any":
        """Returns the bytes of a text with a terminating NUL."""
        return text + b"\0" if isinstance(text, bytes) else self._ffi.buffer(self._ffi.new("wchar_t[]", text))

    def _from_items(self, items: "Any", given: "Any", memory: CallMemory) -> "Any":
        """Converts a sequence to a C array. `given` is the caller's argument. If it is a list, it gets the outputs."""
        if self._item.kind == "pointer":
            items = [self._pointer_to(item, index, given, memory) for index, item in enumerate(items)]
        if self.is_const:
            return items
        array = self._new(self._ffi.getctype(self._item, "[]"), items)
        before = self._ffi.buffer(array)
        if not isinstance(given, list):
            return self._read_only_copy(given, before, memory, is_empty=not items)
        pointer = self._copy(before, self.ctype, memory, is_empty=not items)
        memory.afterwards.append(lambda: self._copy_back(pointer, before, given))
        return pointer

    def _pointer_to(self, item: "Any", index: int, given: "Any", memory: CallMemory) -> "Any":
        """Converts one item of an array of pointers. An item that is text may be a buffer for the engine to fill."""
        if item is None:
            return self._ffi.NULL
        text = self._encoded(item, self._item) if isinstance(item, str | os.PathLike) else item
        if not isinstance(text, bytes | str) or self._item.item.kind != "primitive":
            return item
        before = self._ffi.buffer(self._new(self._ffi.getctype(self._item.item, "[]"), text))
        pointer = self._copy(before, self._item, memory, is_empty=not text)

        def copy_back() -> None:
            if self._ffi.buffer(pointer, len(before)) == before:
                return
            if not isinstance(given, list):
                raise self._cannot_change(given)
            written = self._ffi.string(pointer, len(before))
            is_decoded = isinstance(written, bytes) and not isinstance(item, bytes)
            given[index] = written.decode("utf-8", "surrogateescape") if is_decoded else written

        memory.afterwards.append(copy_back)
        return pointer

    def _copy_back(self, pointer: "Any", before: "Any", given: "list[Any]") -> None:
        """Copies into the caller's list the items that the engine changed.

        The other items are left alone, so that an input keeps its precision and its objects.
        """
        after, size = self._ffi.buffer(pointer, len(before)), self._ffi.sizeof(self._item)
        if after == before:
            return
        for index, start in enumerate(range(0, len(before), size)):
            if after[start : start + size] != before[start : start + size]:
                given[index] = value_at(pointer + index, self._ffi)

    def _from_buffer(self, value: "Any", memory: CallMemory) -> "Any":
        try:
            view = memoryview(value)
        except (TypeError, ValueError):
            raise self._cannot_take(value) from None
        if not view.c_contiguous:
            raise TypeError(f"{self.label}: the array is not contiguous in C order; pass a copy that is")
        if not self._takes_elements_of(view):
            elements = getattr(value, "dtype", f"'{view.format}'")
            raise TypeError(f"{self.label} cannot take elements of {elements}")
        if self._is_text and not isinstance(value, bytes | bytearray) and view.nbytes and 0 not in view.cast("B"):
            raise TypeError(f"{self.label}: the array has no NUL to end it as text; pass it as bytes")
        if self.is_const:
            return self._ffi.from_buffer(self.ctype, view)
        is_like_text = isinstance(value, bytes) and (self._is_text or not self._may_be_kept)
        if is_like_text or not view.nbytes:
            return self._read_only_copy(value, view.tobytes() + b"\0", memory, is_empty=not view.nbytes)
        if view.readonly and not self._is_only_read:
            raise TypeError(
                f"{self.label} is not const, so it may be an output, and this {type(value).__name__} cannot be written "
                "to. Pass a writable array; or, if the engine only reads it, ffi.from_buffer(...) of this one"
            )
        memory.kept.append(value)
        return self._ffi.from_buffer(self.ctype, view)

    def _takes_elements_of(self, view: memoryview) -> bool:
        letter = view.format.lstrip(_NATIVE_ORDER)
        if self._item.kind == "void":
            return "O" not in letter and not letter.startswith(("<", ">", "!"))
        return len(letter) == 1 and letter in self._buffer_formats and view.itemsize == self._ffi.sizeof(self._item)

    def _read_only_copy(self, given: object, content: "Any", memory: CallMemory, is_empty: bool) -> "Any":
        """Returns a pointer to a copy, and makes the call fail afterwards if the engine has written to the copy."""
        pointer = self._copy(content, self.ctype, memory, is_empty)

        def require_unchanged() -> None:
            if self._ffi.buffer(pointer, len(content)) != content:
                raise self._cannot_change(given)

        memory.afterwards.append(require_unchanged)
        return pointer

    def _copy(self, content: "Any", ctype: "Any", memory: CallMemory, is_empty: bool) -> "Any":
        overrun = f"{self.label} is an output, and the engine wrote past the end of what was given"
        return memory.copy_of(content, Shape(ctype, len(content), f"{overrun}. {_PASS_ENOUGH_ROOM}"), is_empty)

    def _new(self, ctype: str, value: "Any") -> "Any":
        try:
            return self._ffi.new(ctype, value)
        except OverflowError as error:
            raise OverflowError(f"{self.label}: {error}") from None
        except KeyError as error:
            raise TypeError(f"{self.label} has no field {error}") from None
        except (TypeError, ValueError, IndexError, self._ffi.error) as error:
            raise TypeError(f"{self.label}: {error}") from None

    def _cannot_take(self, value: object) -> TypeError:
        return TypeError(f"{self.label} cannot take this {type(value).__name__}")

    def _cannot_change(self, given: object) -> TypeError:
        return TypeError(
            f"{self.label} is an output, and this {type(given).__name__} cannot be written to, so the engine's values "
            "are lost. Pass a list, a bytearray or another writable array"
        )


def value_at(pointer: "Any", ffi: "Any") -> "Any":
    """Reads the value at a pointer. A struct is copied, since cffi would only refer to the memory that holds it."""
    value = pointer[0]
    if isinstance(value, ffi.CData) and ffi.typeof(value).kind in ("struct", "union", "array"):
        return ffi.new(ffi.typeof(pointer), value)[0]
    return value
