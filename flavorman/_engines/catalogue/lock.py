"""Reads and writes lock files. docs/reference/formats.md has the format.

For each engine, a lock holds a manifest of one version with all of its runtimes.
"""

import hashlib
import json
import os
import re
from functools import lru_cache
from typing import Any

from flavorman._engines.catalogue.write import toml_text
from flavorman._ground.base import documents, recorded, words
from flavorman._ground.base.documents import SCHEMA, Table
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.paths import inner_path
from flavorman._ground.manifests.read import engine_name, manifest_from, parse_toml, read_api
from flavorman._ground.model.manifest import CApi, Manifest

_HEADING = "# Written by `flavorman lock`. Run that again to change it: an edited lock is refused.\n"
_STRING_OR_COMMENT = re.compile(r'(?s)"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|(?P<comment>#[^\n]*)')
_HOW_TO_RESTORE = "Restore it, or delete it and run `flavorman lock` again."


class Lock:
    """A parsed lock file whose digest has been verified."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        try:
            data = parse_toml(self.text, path, "bad-lock")
        except FlavormanError as error:
            raise FlavormanError("bad-lock", f"{error} {_HOW_TO_RESTORE}") from None
        table = Table(data, path, "bad-lock")
        if table.has("schema"):
            table.check_schema(required=True)
        if not table.has("digest"):
            why = (
                "is a manifest, not a lock; give it with --manifest."
                if table.has("name")
                else f"is not a flavorman lock. {_HOW_TO_RESTORE}"
            )
            raise FlavormanError("bad-lock", f"{path} {why}")
        if data.pop("digest") != _digest_of(data):
            raise FlavormanError(
                "bad-lock", f"{path} has been edited or damaged since it was written. {_HOW_TO_RESTORE}"
            )
        self._tables = {each.require("name", engine_name): each for each in table.tables("engine")}

    @property
    def engines(self) -> dict[str, dict[str, Any]]:
        """Returns each engine's table as plain data, by name."""
        return {name: table.data for name, table in self._tables.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def headers(self, name: str) -> dict[str, str]:
        """Returns the text, by path, of the headers that the lock copied from beside the engine's manifest."""
        table = self._tables[name].table("headers") if name in self._tables else None
        if not table:
            return {}
        try:
            return {inner_path(path): table.require(path, documents.any_string) for path in table.data}
        except ValueError as error:
            table.refuse("", str(error))

    def manifest(self, name: str, default_api: CApi | None, headers_folder: str | None = None) -> Manifest:
        """Returns the locked builds and runtimes of one engine as a manifest. Raises `not-locked` if it is absent."""
        if name not in self._tables:
            raise FlavormanError(
                "not-locked",
                f"The lock {self.path} has no {name}, only {words.join(self._tables) or 'nothing'}. Add it with "
                f"`{words.command(['flavorman', 'lock', name, '-o', self.path])}`.",
            )
        table = self._tables[name]
        table.allow(("name", "version", "hosts", "api", "package_api", "headers", "build", "runtime"))
        base = headers_folder or os.path.dirname(self.path)
        default_api = default_api or read_api(table.table("package_api"), CApi(), base)
        return manifest_from(table, self.path, default_api, base, is_lock=True)


def read_lock(path: str) -> Lock:
    """Reads a lock.

    The result is cached while the file is unchanged, since a command asks for the lock again for each of its engines.
    """
    if documents.names_a_descriptor(path) or not os.path.isfile(path):
        return Lock(path, documents.read_text(path, "bad-lock"))
    recorded.stamp(path)
    return _read_once(path, recorded.settled_stamp(path))


@lru_cache(maxsize=1)
def _read_once(path: str, stamp: object) -> Lock:
    """Reads a lock. `stamp` only serves as part of the cache's key."""
    return Lock(path, documents.read_text(path, "bad-lock"))


def require_readable(text: str, path: str) -> None:
    """Raises `bad-lock` unless every engine of a lock that is about to be saved can be read back."""
    try:
        if len(text.encode()) + text.count("\n") > documents.LARGEST_DOCUMENT:  # its lines may get Windows' endings
            raise FlavormanError("bad-lock", f"It is larger than the limit of {documents.LARGEST_DOCUMENT >> 20} MiB.")
        lock = Lock(path, text)
        for name in lock.engines:
            lock.headers(name)
            lock.manifest(name, None)
    except FlavormanError as error:
        raise FlavormanError("bad-lock", f"{path} is not changed, as the new lock could not be read. {error}") from None


def lock_text(engines: dict[str, dict[str, Any]], earlier: Lock | None = None) -> str:
    """Returns the text of a lock for these engines' tables.

    The comments of an earlier lock are kept. They all go at the top, since the lines beside them may be gone.
    """
    if earlier and engines == earlier.engines:
        return earlier.text
    data = {"schema": SCHEMA, "engine": [engines[name] for name in sorted(engines)]}
    comments = dict.fromkeys([_HEADING, *(_comments_in(earlier.text) if earlier else ())])
    return "".join(comments) + toml_text({"schema": SCHEMA, "digest": _digest_of(data)} | data)


def _comments_in(text: str) -> list[str]:
    return [f"{match['comment']}\n" for match in _STRING_OR_COMMENT.finditer(text) if match["comment"]]


def _digest_of(data: dict[str, Any]) -> str:
    """Hashes the values of a lock, so that line endings, encodings and comments do not count.

    The digest detects accidental edits. It is not a signature.
    """
    text = json.dumps(data, sort_keys=True, separators=(",", ":"), default=str)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
