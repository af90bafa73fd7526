"""Reads where uv would look for packages, and translates that into pip's options."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import tomli

from flavorman._ground.base import words
from flavorman._ground.store.faults import Unavailable
from flavorman._ground.store.transports.uv_workspace import start_of_search, working_folder

_Table = dict[str, Any]


class _Index(NamedTuple):
    url: str
    name: str = ""
    is_default: bool = False
    is_flat: bool = False  # a plain list of files


def pip_options() -> list[str]:
    """Returns pip's options for uv's indexes; none if uv names no place for packages."""
    indexes = list(_indexes_in_variables())
    tables = []
    for path, table in _configuration():
        try:
            for each in (table.get("pip", {}), table):
                indexes += _indexes_in_table(each, path.parent)
                tables.append(each)
        except (AttributeError, KeyError, TypeError):
            raise Unavailable(f"uv's index settings in {path} are not in the form that uv asks for") from None
    if not indexes:
        return []

    default = next((index for index in indexes if index.is_default), None)
    options = [f"--find-links={_with_credentials(index)}" for index in indexes if index.is_flat]
    others = [index for index in indexes if not index.is_flat and not index.is_default]
    if _first(tables, "no-index"):
        return [*options, "--no-index"]
    if default and not default.is_flat:
        others.insert(0, default)
    if default and not others:
        return [*options, "--no-index"]
    if default:
        options.append(f"--index-url={_with_credentials(others.pop(0))}")
    options += [f"--extra-index-url={_with_credentials(index)}" for index in others]
    if (os.environ.get("UV_KEYRING_PROVIDER") or _first(tables, "keyring-provider")) == "subprocess":
        options.append("--keyring-provider=subprocess")
    return options


def index_urls(project: Path) -> list[str]:
    """Returns the address of every index that uv knows for a project, with the credentials that uv has for it."""
    indexes = list(_indexes_in_variables())
    with suppress(Unavailable, AttributeError, KeyError, TypeError):  # these settings are only a source of passwords
        own = _first_with_settings([project / "uv.toml", project / "pyproject.toml"])
        for _, table in filter(None, [own, *_configuration()]):
            indexes += [_Index(index["url"], str(index.get("name", ""))) for index in table.get("index", [])]
            indexes += _indexes_in_table(table, project)
    return list(map(_with_credentials, indexes))


def _first(tables: list[_Table], key: str) -> object:
    return next((table[key] for table in tables if key in table), None)


def _indexes_in_variables() -> Iterator[_Index]:
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
        for value in os.environ.get(variable, "").split():
            named = re.fullmatch(r"([\w.-]+)=(.+)", value)
            name, url = named.groups() if named else ("", value)
            yield _Index(
                _located(url, working_folder()), name, is_default=variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
            )
    for value in filter(None, os.environ.get("UV_FIND_LINKS", "").split(",")):
        yield _Index(_located(value.strip(), working_folder()), is_flat=True)


def _indexes_in_table(table: _Table, folder: Path) -> Iterator[_Index]:
    for index in table.get("index", []):
        if not index.get("explicit"):  # such an index serves only the packages that a project ties to it
            is_default, is_flat = bool(index.get("default")), index.get("format") == "flat"
            yield _Index(_located(index["url"], folder), str(index.get("name", "")), is_default, is_flat)
    if "index-url" in table:
        yield _Index(_located(table["index-url"], folder), is_default=True)
    for url in _as_list(table.get("extra-index-url", [])):
        yield _Index(_located(url, folder))
    for url in _as_list(table.get("find-links", [])):
        yield _Index(_located(url, folder), is_flat=True)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _located(location: str, folder: Path) -> str:
    return location if "://" in location else (folder / location).absolute().as_uri()


def _with_credentials(index: _Index) -> str:
    prefix = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', index.name.upper())}_"
    user, password = (quote(os.environ.get(prefix + part, ""), safe="") for part in ("USERNAME", "PASSWORD"))
    if not index.name or not (user or password):
        return index.url
    return re.sub(r"://([^/]*@)?", f"://{user}:{password}@" if password else f"://{user}@", index.url, count=1)


def _configuration() -> list[tuple[Path, _Table]]:
    """Returns uv's settings with their files: the project's, then the user's, then the system's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [(working_folder() / named, _read(working_folder() / named))]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    found = (_first_with_settings(files) for files in (_project_files(), _user_files(), _system_files()))
    return [each for each in found if each]


def _first_with_settings(files: list[Path]) -> tuple[Path, _Table] | None:
    for path in filter(os.path.isfile, files):
        if path.name == "uv.toml":
            return path, _read(path)
        try:
            return path, _read(path)["tool"]["uv"]
        except (KeyError, TypeError, Unavailable):  # uv too skips a pyproject.toml that it cannot read
            continue
    return None


def _project_files() -> list[Path]:
    try:
        here = start_of_search()
    except OSError:
        return []
    return [folder / name for folder in (here, *here.parents) for name in ("uv.toml", "pyproject.toml")]


def _user_files() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("APPDATA", ""), "uv", "uv.toml")]
    return [Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "uv", "uv.toml")]


def _system_files() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", ""), "uv", "uv.toml")]
    folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [Path(folder, "uv", "uv.toml") for folder in (*folders, "/etc")]


def _read(path: Path) -> _Table:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise Unavailable(f"uv's settings in {path} cannot be read ({words.cause(error)})") from None
