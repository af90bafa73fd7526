"""`Engine.call`: Python's values in, C's outputs back."""

import os
import sys

from flavorman._base.hooks import function_hook, own_hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Engine = Any  # which imports this module

# The struct module's letters for each kind of number, as buffers describe their elements.
_SIGNED, _UNSIGNED, _FLOATS = "bhilqn", "BHILQN", "fdg"
_FLOAT_TYPES = ("float", "double", "long double")
_NATIVE_ORDER = "@=<" if sys.byteorder == "little" else "@=>!"


class Out:
    """Stands for a pointer to one output value."""

    def __repr__(self) -> str:
        return "flavorman.OUT"


OUT = Out()


class Function:
    """What is known of one function. It is worked out once, so that each call is cheap."""

    def __init__(self, engine: "Engine", function: "Any") -> None:
        self._engine, self._ffi, hooks = engine, engine.ffi, engine._plan["binding"]["hooks"]
        tables_of = own_hook(hooks, "_function_tables")
        self.name, self._pointer = _look_up(function, [engine.lib, *(tables_of(engine) if tables_of else ())], engine)
        ctype = self._ffi.typeof(self._pointer)
        self._parameters, self._is_variadic, self._result = ctype.args, ctype.ellipsis, ctype.result
        self._text, self._text_output = self._ffi.typeof("char *"), self._ffi.typeof("char **")
        self._as_they_are = {int, float, bool, self._ffi.CData, type(self._ffi.new("int *"))}
        wide_paths_of = own_hook(hooks, "_wide_paths") if sys.platform == "win32" else None
        self._wide_paths = wide_paths_of(self.name) if wide_paths_of else ()
        self._texts = {at for at, each in enumerate(self._parameters) if each is self._text} - set(self._wide_paths)
        self._outputs: dict[int, Any] = {}  # these two by position, as they are first needed
        self._letters: dict[int, str] = {}

        status_type_of, self._new_status = own_hook(hooks, "_status_type"), own_hook(hooks, "_new_status")
        status_type = self._ffi.typeof(status_type_of()) if status_type_of else None
        self._takes_status = bool(self._new_status) and self._parameters[-1:] == (status_type,)
        if status_type:
            self._returns_status = self._result is status_type and not self._new_status
        else:  # with an `error` hook of the publisher's, a status may be of any type
            kinds = (
                ("primitive", "enum", "pointer", "struct") if function_hook(hooks, "error") else ("primitive", "enum")
            )
            self._returns_status = self._result.kind in kinds

    def __call__(self, arguments: "tuple[Any, ...]", check: bool) -> "Any":
        status = None
        if len(arguments) != len(self._parameters):
            status = self._missing_status(len(arguments))
            arguments = arguments if status is None else (*arguments, status)
        values = list(arguments)
        outputs: list[int] = []
        kept: list[Any] = []
        for position, value in enumerate(arguments):
            kind = type(value)
            if kind in self._as_they_are:
                continue
            if kind is str and position in self._texts and value.isascii() and "\0" not in value:
                values[position] = value.encode()
            elif value is OUT:
                values[position] = self._ffi.new(self._outputs.get(position) or self._output_type(position))
                outputs.append(position)
            else:
                values[position] = self._converted(position, value, kept)
        try:
            result = self._pointer(*values)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{self._describe(self._refused(values))}: {error}") from None

        if check and self._takes_status:
            self._engine._check(values[-1], self.name)
        if check and self._returns_status:
            self._engine._check(result, self.name)
            if not outputs:
                return None
            results = []
        else:
            results = [] if result is None else [self._as_str(result) if self._result is self._text else result]
        for position in outputs:
            output = values[position][0]
            results.append(self._as_str(output) if self._outputs[position] is self._text_output else output)
        return results[0] if len(results) == 1 else tuple(results) or None

    def _output_type(self, position: int) -> "Any":
        ctype = self._parameters[position] if position < len(self._parameters) else None
        if not ctype or ctype.kind != "pointer" or ctype.item.kind == "array" or not has_size(ctype.item, self._ffi):
            where = self._describe(position if ctype else None)
            raise TypeError(f"{where} does not point to one value of a known type; OUT cannot be it")
        return self._outputs.setdefault(position, ctype)

    def _missing_status(self, given: int) -> "Any":
        expected = len(self._parameters)
        if self._new_status and self._takes_status and given == expected - 1:
            return self._new_status(self._engine)
        if given < expected or not self._is_variadic:
            types = ", ".join(parameter.cname for parameter in self._parameters)
            raise TypeError(f"{self.name}({types}) takes {expected} arguments, and was given {given}")
        return None

    def _converted(self, position: int, value: "Any", kept: "list[Any]") -> "Any":
        if position >= len(self._parameters):
            return value
        ctype = self._parameters[position]
        if ctype.kind not in ("pointer", "function"):
            is_a_fraction = hasattr(value, "__float__") and not hasattr(value, "__index__")
            if is_a_fraction and not isinstance(value, self._ffi.CData) and ctype.cname not in _FLOAT_TYPES:
                raise TypeError(f"{self._describe(position)} cannot take this {type(value).__name__}")
            return value
        if value is None:
            return self._ffi.NULL
        if ctype.kind == "function" or isinstance(value, self._ffi.CData):
            return value
        if isinstance(value, str | os.PathLike):
            return self._as_text(position, value, ctype)
        if isinstance(value, list | tuple):
            return self._as_items(position, value, ctype.item, kept)
        return self._as_buffer(position, value, ctype)

    def _as_text(self, position: int, value: "str | os.PathLike[Any]", ctype: "Any") -> "bytes | str":
        text = value if isinstance(value, str) else os.fsdecode(value)
        if "\0" in text:
            raise ValueError(f"{self._describe(position)}: C would stop at the NUL in this text")
        if position in self._wide_paths:
            return text.encode("utf-16-le", "surrogatepass") + b"\0\0"
        if ctype is self._text:
            return text.encode("utf-8", "surrogateescape") if isinstance(value, str) else os.fsencode(text)
        if ctype.item.cname == "wchar_t":
            return text
        raise TypeError(f"{self._describe(position)} cannot take text")

    def _as_items(self, position: int, items: "Any", ctype: "Any", kept: "list[Any]") -> "Any":
        if ctype.kind != "pointer":
            return items
        pointers = []
        for item in items:
            if isinstance(item, str | os.PathLike):
                item = self._as_text(position, item, ctype)
            if isinstance(item, bytes | str) and ctype.item.kind == "primitive":
                item = self._ffi.new(f"{ctype.item.cname}[]", item)
                kept.append(item)
            pointers.append(self._ffi.NULL if item is None else item)
        return pointers

    def _as_buffer(self, position: int, value: "Any", ctype: "Any") -> "Any":
        try:
            view = memoryview(value)
        except (TypeError, ValueError):
            raise TypeError(f"{self._describe(position)} cannot take this {type(value).__name__}") from None
        if not view.c_contiguous:
            raise TypeError(f"{self._describe(position)}: the array is not contiguous in C order; pass a copy that is")
        item, letter = ctype.item, view.format.lstrip(_NATIVE_ORDER)
        if item.kind == "void":
            fits = "O" not in letter and not letter.startswith(("<", ">", "!"))
        else:
            if position not in self._letters:
                self._letters[position] = _letters_for(item, self._ffi)
            fits = len(letter) == 1 and letter in self._letters[position] and view.itemsize == self._ffi.sizeof(item)
        if not fits:
            elements = getattr(value, "dtype", f"'{view.format}'")
            raise TypeError(f"{self._describe(position)} cannot take elements of {elements}")
        if ctype is self._text and not isinstance(value, bytes | bytearray) and view.nbytes and 0 not in view.cast("B"):
            raise TypeError(f"{self._describe(position)}: the array has no NUL to end it as text; pass it as bytes")
        return value if type(value) is bytes and item.kind == "void" else self._ffi.from_buffer(ctype, view)

    def _as_str(self, text: "Any") -> "str | None":
        return str(self._ffi.string(text).decode("utf-8", "surrogateescape")) if text else None

    def _refused(self, values: "list[Any]") -> "int | None":
        """cffi does not say which argument it refused, so each is tried alone."""
        for position, (ctype, value) in enumerate(zip(self._parameters, values, strict=False)):
            is_array = ctype.kind == "pointer" and isinstance(value, list | tuple | bytes | str)
            try:
                if not (is_array and isinstance(value, bytes)):
                    self._ffi.new(
                        self._ffi.getctype(ctype.item, "[]") if is_array else self._ffi.getctype(ctype, "*"), value
                    )
            except (TypeError, OverflowError, ValueError, self._ffi.error):
                return position
        return None

    def _describe(self, position: "int | None") -> str:
        if position is None:
            return self.name
        return f"argument {position + 1} of {self.name} ({self._parameters[position].cname})"


def _look_up(function: "Any", places: "list[Any]", engine: "Engine") -> "tuple[str, Any]":
    """Returns its name and its pointer. `places` are the library, and the engine's tables of functions."""
    is_named = isinstance(function, str)
    for place in places:
        for name in [function] if is_named else dir(place):
            found = getattr(place, name, None)
            if _is_function(found, engine.ffi) and (is_named or found == function):
                return name, found
    if is_named:
        from flavorman._base import words

        hint = words.suggestion(function, [name for place in places for name in dir(place)])
        raise AttributeError(f"{engine.name} {engine.version} has no function '{function}' bound.{hint}")
    if not _is_function(function, engine.ffi):
        raise TypeError(f"{function!r} is neither the name of a C function nor a pointer to one")
    return "the function", function


def _is_function(value: "Any", ffi: "Any") -> bool:
    return isinstance(value, ffi.CData) and ffi.typeof(value).kind == "function" and bool(value)


def has_size(ctype: "Any", ffi: "Any") -> bool:
    """Ask this before reading a struct's `fields`: for an opaque one, that aborts some builds of cffi."""
    try:
        return bool(ffi.sizeof(ctype))
    except (ValueError, ffi.error):
        return False


def _letters_for(item: "Any", ffi: "Any") -> str:
    if item.kind not in ("primitive", "enum") or "complex" in item.cname.lower():
        return ""
    if item.cname in _FLOAT_TYPES:
        return _FLOATS
    if item.cname in ("char", "_Bool"):
        return "cbB" if item.cname == "char" else "?"
    return _SIGNED if int(ffi.cast(item, -1)) < 0 else _UNSIGNED
