"""Holds what the readers of locks share: the file's text, and errors that name a line of it."""

import os
import re
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import tomli

from flavorman._ground.base import documents
from flavorman._ground.base.errors import FlavormanError

_Value = TypeVar("_Value")
_KINDS: dict[type, str] = {dict: "a table", list: "a list", str: "a string"}


class LockFile:
    """A parsed TOML file whose errors name the line at fault."""

    def __init__(self, path: str) -> None:
        self.path, self.text = path, documents.read_text(path, "bad-lock")
        try:
            self.data: dict[str, Any] = tomli.loads(self.text)
        except (tomli.TOMLDecodeError, RecursionError) as error:
            raise FlavormanError("bad-lock", f"{path} is not valid TOML: {error}.") from None

    def value(self, kind: type[_Value], *keys: str) -> _Value:
        """Returns the value under a path of keys, or an empty value if it is absent. A wrong type is an error."""
        found: Any = self.value(dict, *keys[:-1]) if len(keys) > 1 else self.data
        found = found.get(keys[-1], kind())
        if not isinstance(found, kind):
            self.refuse(f"{'.'.join(keys)} must be {_KINDS[kind]}", rf"[\[\w.-]*\b{re.escape(keys[-1])}\b")
        return found

    def refuse(self, problem: str, line_like: str = "", number: int = 0) -> NoReturn:
        """Raises an error that names the line of match `number` (counted from 0) of the pattern `line_like`."""
        found = list(re.finditer(rf"(?m)^[ \t]*{line_like}", self.text))
        line = self.text.count("\n", 0, found[number].start()) + 1 if number < len(found) else 1
        raise FlavormanError("bad-lock", f"{self.path}: line {line}: {problem.rstrip('.')}.")

    def located(self, url: str | None, path: str | None) -> str:
        """Returns a URL, or an absolute path for a file of this machine."""
        return location_of(url) if url else os.path.abspath(os.path.join(os.path.dirname(self.path), path or ""))


def location_of(url: str) -> str:
    return url2pathname(urlsplit(url).path) if url.startswith("file:") else url
