"""Reads, writes and checks the index of one cache entry."""

import hashlib
import json
import os
import re
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.base import heartbeat
from flavorman._ground.base.paths import on_disk
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.archives.selection import MemberFilter, selection_of
from flavorman._ground.store.archives.zlib_choice import zlib_module
from flavorman._ground.store.cache import layout

if TYPE_CHECKING:
    from flavorman._ground.store.archives.unpack import Unpacked

ID = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{8}|-api)?")

_CHUNK = 1 << 18


def id_of(artifact: Artifact) -> str:
    """Returns the name of an artifact's entry: its hash, with a suffix if the selection of files is unusual."""
    selection = selection_of(artifact)
    patterns = json.dumps([selection.keep, selection.ignore]).encode()
    suffix = "" if selection == MemberFilter() else "-" + hashlib.sha256(patterns).hexdigest()[:8]
    return artifact.sha256[:32] + suffix


class Entry(NamedTuple):
    """One published entry of a cache, as its index describes it."""

    folder: str
    about: dict[str, str]  # kind (build, runtime, bindings or headers), engine, version, flavor, file, sha256
    files: dict[str, tuple[int, int]]  # by path: the size and CRC-32
    links: dict[str, str]  # by path: the target, relative to the link

    @property
    def root(self) -> str:
        return os.path.join(self.folder, layout.FILES)

    def path(self, inner: str) -> str:
        return on_disk(self.root, inner)

    def damage(self, thorough: bool = False) -> list[str]:
        """Lists what is wrong with the entry. Only a thorough check reads the files' content."""
        found = []
        for inner, (size, crc32) in self.files.items():
            try:
                if (actual := os.stat(self.path(inner)).st_size) != size:
                    found.append(f"{inner} has {actual} bytes in place of {size}")
                elif thorough and _crc32_of(self.path(inner)) != crc32:
                    found.append(f"{inner} has changed")
            except FileNotFoundError:
                found.append(f"{inner} is missing")
            except OSError as error:
                found.append(f"{inner} cannot be read ({error.strerror})")
        for inner, target in self.links.items():
            # Some ways of copying a cache turn a link into the file that it led to.
            path, end = self.path(inner), on_disk(os.path.dirname(self.path(inner)), target)
            if not (os.path.exists(path) and os.path.exists(end) and _is_same(path, end, thorough)):
                found.append(f"the link {inner} is missing or has changed")
        return found


def write_index(folder: str, about: dict[str, str], content: "Unpacked") -> None:
    body = {"about": about, "files": content.files, "links": content.links}
    with open(os.path.join(folder, layout.INDEX), "wb") as file:
        file.write(_with_checksum(body))
    open(os.path.join(folder, layout.USED), "wb").close()


def read_entry(folder: str) -> Entry | None:
    """Returns the entry in this folder; None if there is none, or its index is damaged."""
    try:
        with open(os.path.join(folder, layout.INDEX), "rb") as file:
            data = file.read()
        body = json.loads(data)["entry"]
        return Entry(folder, body["about"], body["files"], body["links"]) if data == _with_checksum(body) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _with_checksum(body: object) -> bytes:
    return json.dumps({"sha256": hashlib.sha256(json.dumps(body).encode()).hexdigest(), "entry": body}).encode()


def _is_same(path: str, other: str, thorough: bool) -> bool:
    if os.path.islink(path):
        return os.path.samefile(path, other)
    if os.path.isdir(path):
        return True
    return os.path.getsize(path) == os.path.getsize(other) and (not thorough or _crc32_of(path) == _crc32_of(other))


def _crc32_of(path: str) -> int:
    crc32, checksum = zlib_module(os.path.getsize(path)).crc32, 0
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            checksum = crc32(chunk, checksum)
            heartbeat.beat()
    return checksum
