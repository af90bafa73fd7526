"""Reads manifests and profiles as people save them. Errors give the file, the key and the cause."""

import json
import os
import stat
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from flavorman._ground.base import recorded, words
from flavorman._ground.base.codes import ErrorCode
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import is_dotted

T = TypeVar("T")

SCHEMA = 1
LARGEST_DOCUMENT = 16 << 20

handed_over: dict[str, bytes] = {}  # in a helper: the files that the caller has read for it, by path


class BareNumber(str):
    """An unquoted number with a decimal point, kept as it was written. As a float, 11.10 would turn into 11.1."""


def names_a_descriptor(path: str) -> bool:
    """Returns whether the path names an open descriptor, and so would mean another file in a child process."""
    return path.startswith(("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/"))


def read_bytes(path: str, code: ErrorCode) -> bytes:
    """Reads a document, and records the read. Raises FlavormanError with `code` if it is unreadable or too large."""
    if path in handed_over:
        recorded.forbid_receipt()
        return handed_over[path]
    recorded.stamp(path)
    try:
        # Without O_NONBLOCK, a named pipe that nobody writes to would be waited on for ever.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        with open(descriptor, "rb") as file:
            if sys.platform != "win32" and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.set_blocking(descriptor, True)
                recorded.forbid_receipt()
            data = b""
            while len(data) <= LARGEST_DOCUMENT and (chunk := file.read(max(len(data), 1 << 16))):
                data += chunk
    except (OSError, ValueError) as error:
        raise FlavormanError(code, f"Cannot read {path}: {words.cause(error)}.") from None
    if len(data) > LARGEST_DOCUMENT:
        raise FlavormanError(code, f"{path} is larger than the limit of {LARGEST_DOCUMENT >> 20} MiB.")
    return data


def read_text(path: str, code: ErrorCode) -> str:
    return decoded(read_bytes(path, code), path, code)


def decoded(data: bytes, path: str, code: ErrorCode) -> str:
    """Decodes a document from UTF-8, UTF-16 or UTF-32, and normalises its line endings."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise FlavormanError(code, f"{path}: line {line} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Table:
    """One table of a document, whose methods read its keys and raise FlavormanError for a bad value.

    A `read` argument is a function that converts one value, or raises ValueError with the cause. The functions at the
    end of this module are such readers.
    """

    def __init__(self, data: object, file: str, code: ErrorCode, where: str = "") -> None:
        self._file, self._where = file, where
        self._code: ErrorCode = code
        if not isinstance(data, dict):
            self.refuse("", f"expected a table of keys and values, found {_described(data)}")
        self.data: dict[str, Any] = data

    def refuse(self, key: str, cause: str) -> NoReturn:
        """Raises an error that names the file, the key and the cause."""
        place = [part for part in (self._file, self._path(key)) if part]
        sentence = cause if cause[-1] in ".?" else cause + "."
        raise FlavormanError(self._code, ": ".join([*place, sentence]))

    def check_schema(self, required: bool) -> None:
        schema = self.require("schema", whole_number) if required else (self.get("schema", whole_number) or SCHEMA)
        if schema > SCHEMA:
            self.refuse(
                "schema", f"this file has schema {schema}, and this flavorman reads {SCHEMA}. Upgrade flavorman"
            )
        if schema < 1:
            self.refuse("schema", f"expected {SCHEMA}, found {schema}")

    def allow(self, keys: Iterable[str]) -> None:
        """Raises an error if the table has any key other than these."""
        for key in self.data:
            if key not in keys:
                self.refuse(
                    key, "unknown key." + (words.suggestion(key, keys) or f" The known engines are {', '.join(keys)}")
                )

    def has(self, key: str) -> bool:
        return self.data.get(key) is not None

    def get(self, key: str, read: Callable[[Any], T]) -> T | None:
        return self._read(key, self.data[key], read) if self.has(key) else None

    def require(self, key: str, read: Callable[[Any], T]) -> T:
        if not self.has(key):
            self.refuse(key, "this key is required")
        return self._read(key, self.data[key], read)

    def each(self, key: str, read: Callable[[Any], T]) -> list[T]:
        """Reads each item of the list under `key`. A missing key gives an empty list."""
        return [self._read(f"{key}[{index}]", value, read) for index, value in enumerate(self._list(key))]

    def table(self, key: str) -> "Table | None":
        return Table(self.data[key], self._file, self._code, self._path(key)) if self.has(key) else None

    def tables(self, key: str) -> list["Table"]:
        path = self._path(key)
        return [Table(item, self._file, self._code, f"{path}[{i}]") for i, item in enumerate(self._list(key))]

    def peek(self, key: str) -> object:
        """Returns a value without validating it, for an entry that a later flavorman may define differently."""
        return self.data.get(key)

    def keys(self) -> list[str]:
        return list(self.data)

    def _list(self, key: str) -> list[Any]:
        value = self.data[key] if self.has(key) else []
        if not isinstance(value, list):
            self.refuse(key, f"expected a list, found {_described(value)}")
        return value

    def _read(self, key: str, value: Any, read: Callable[[Any], T]) -> T:
        try:
            return read(value)
        except ValueError as error:
            self.refuse(key, str(error))

    def _path(self, key: str) -> str:
        return ".".join(part for part in (self._where, key) if part)


def _described(value: object) -> str:
    kinds = {dict: "a table", list: "a list", type(None): "null", BareNumber: f"the number {value}"}
    return kinds.get(type(value)) or words.shortened(repr(value), 80)


def any_string(value: object) -> str:
    """Reads text as it is, even if it is empty."""
    if not isinstance(value, str) or isinstance(value, BareNumber):
        raise ValueError(f"expected text in quotes, found {_described(value)}")
    if "\0" in value:
        raise ValueError("text cannot hold a NUL character")
    return value


def string(value: object) -> str:
    """Reads text that must not be empty, and strips its whitespace."""
    text = any_string(value).strip()
    if not text:
        raise ValueError("it is empty")
    return text


def lower_string(value: object) -> str:
    return string(value).lower()


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, found {_described(value)}")
    return value


def whole_number(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"expected a whole number, found {_described(value)}")
    if value >= 1 << 63:
        raise ValueError("the number is too large")
    return value


def version_text(value: object) -> str:
    """Reads a version that is in quotes, or is a number with only one meaning."""
    if isinstance(value, BareNumber):
        if repr(float(value)) != value:
            raise ValueError(f'as a number, {value} is the same as {float(value)}. Put it in quotes: "{value}"')
        return str(value)
    return str(value) if type(value) is int else string(value)


def dotted(value: object) -> str:
    """Reads a version that is made of numbers and dots."""
    text = version_text(value)
    if not is_dotted(text):
        raise ValueError(f"'{text}' is not a version made of numbers and dots, such as 11.2")
    return text


def one_of(spellings: dict[str, str]) -> Callable[[Any], str]:
    """Returns a reader that accepts the keys of `spellings`, in any case, and converts each to its value."""

    def read(value: object) -> str:
        text = lower_string(value)
        if text not in spellings:
            known = list(dict.fromkeys(spellings.values()))
            raise ValueError(f"'{text}' is not one of {words.join(known, 'or')}.{words.suggestion(text, known)}")
        return spellings[text]

    return read


def cpu_feature(value: object) -> str:
    """Reads a processor feature's name, and spells it as /proc/cpuinfo does, except that its `pni` becomes `sse3`."""
    name = lower_string(value).replace(".", "_").replace("-", "")
    return "sse3" if name == "pni" else name
