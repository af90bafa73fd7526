"""Holds and validates the options that a program's arguments, or a command's flags, give for one engine."""

import os
from typing import NamedTuple

from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.urls import is_web_url


class Options(NamedTuple):
    """The validated options for one engine."""

    version: str | None = None
    flavor: str | None = None
    require_gpu: bool = False
    manifest: str | None = None  # an absolute path or a URL
    lock: str | None = None  # an absolute path


NO_OPTIONS = Options()

# The fields of `Options` as a caller passed them. A warm start only compares them, and does not validate them.
GivenOptions = tuple[object, object, object, object, object]


def options_of(version: object, flavor: object, require_gpu: object, manifest: object, lock: object) -> Options:
    """Validates what a caller passed. Blank text counts as no value, except that a blank lock is an error."""
    if isinstance(lock, str) and not lock.strip():  # for example from a shell variable that is not set
        raise FlavormanError("bad-lock", "The lock's path is empty. Name one, or leave the option out.")
    is_url = isinstance(manifest, str) and is_web_url(manifest)
    location = _text("manifest", manifest) if is_url else _path("manifest", manifest)
    return Options(_text("version", version), _text("flavor", flavor), bool(require_gpu), location, _path("lock", lock))


def _path(argument: str, value: object) -> str | None:
    path = _text(argument, os.fspath(value) if isinstance(value, os.PathLike) else value)
    return path and recorded.absolute(path)


def _text(argument: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise FlavormanError("bad-setting", f"{argument} must be text, not {value!r}.")
    # `join` makes a plain `str`, since a child process cannot import the caller's enum class.
    return "".join(value) if value.strip() else None
