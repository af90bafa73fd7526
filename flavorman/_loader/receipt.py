"""Reads the receipt of an earlier start, if all that its choice rested on still holds.

A receipt's name is a hash of the request, the settings and the machine's state, so no setting (a mirror's
password, say) is stored. Its content is a keyed checksum, then the recipe and its grounds in marshal format.
"""

import marshal
import os
import sys

try:
    from _blake2 import blake2b  # hashlib would load OpenSSL
except ImportError:
    from hashlib import blake2b

from flavorman import __version__, _settings
from flavorman._os import system
from flavorman._store import layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._loader.recipe import Grounds, Witness

CHECKSUM_SIZE = 16

_NAMES_THAT_MATTER = (".so", ".dll", ".dylib", ".toml", "-info", ".egg", ".pth", "nvidia")
_NVIDIAS = ("libcu", "libnv", "libnccl", "cu", "nv")
_NAME_PLACES = ("PATH", "DIR", "HOME", "CACHE", "PREFIX")


def key_of(*facts: object) -> bytes:
    return blake2b(ascii((__version__, sys.version, facts)).encode(), digest_size=20).digest()


def key_for(name: str, request: object, mapped: "list[str]") -> bytes:
    variables = _settings.in_effect(name)
    places = [value for variable, value in variables if value and variable.endswith(_NAME_PLACES)]
    is_relative = not all(os.path.isabs(entry) for value in places for entry in value.split(os.pathsep))
    return key_of(
        name,
        request,
        variables,
        is_relative and (_settings.working_folder(), os.path.expanduser("~")),
        sys.executable,
        _settings.import_folders(),
        __file__,
        system.machine_state(),
        [path for path in mapped if path.rpartition(os.sep)[2].startswith(_NVIDIAS)],
    )


def folders() -> "list[str]":
    """Where this user's receipts for this node are; the second is for when the cache cannot be written."""
    cache = _settings.cache_dir()
    node = "".join(letter if letter.isalnum() else "_" for letter in system.node_name())
    in_cache = [os.path.join(layout.part(cache, "receipts"), f"{system.user_id()}-{node}")] if cache else []
    return [*in_cache, system.private_dir()]


def checksum(key: bytes, body: bytes) -> bytes:
    return blake2b(body, key=key, digest_size=CHECKSUM_SIZE).digest()


def is_ours(status: os.stat_result) -> bool:
    return status.st_uid == system.user_id() and (system.NAME == "windows" or not status.st_mode & 0o022)


def read(key: bytes, mapped: "list[str]") -> "Any":
    for folder in folders():
        try:
            with open(os.open(os.path.join(folder, key.hex()), system.READ_OWN_FILE), "rb", buffering=0) as file:
                data = file.read() if is_ours(os.fstat(file.fileno())) and is_ours(os.lstat(folder)) else b""
        except OSError:
            continue
        if data and data[:CHECKSUM_SIZE] == checksum(key, body := data[CHECKSUM_SIZE:]):
            content, entries, grounds = marshal.loads(body)
            for entry, is_own in entries:
                layout.hold(entry, is_own)  # first, so that a prune cannot come between
            if _still_hold(grounds, mapped):
                return content
            for entry, _ in entries:
                layout.release(entry)
    return None


def _still_hold(grounds: "Grounds", mapped: "list[str]") -> bool:
    return (
        copies_among(mapped, grounds["library_stems"]) == grounds["loaded_copies"]
        and all(os.environ.get(variable) == value for variable, value in grounds["variables"].items())
        and all(
            _signature(path) == signature or (names is not None and _names_in(path) == names)
            for path, signature, names in grounds["witnesses"]
        )
    )


def copies_among(mapped: "list[str]", library_stems: "list[str]") -> "list[str]":
    return [path for path in mapped if path.rpartition(os.sep)[2].partition(".")[0] in library_stems]


def witness(path: str) -> "Witness":
    """A folder's names are kept too, so that a log file written beside a script is no change."""
    return path, _signature(path), _names_in(path)


def _signature(path: str) -> "tuple[int, ...] | None":
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _names_in(folder: str) -> "bytes | None":
    try:
        with os.scandir(folder) as entries:
            names = [(e.name, e.inode()) for e in entries if any(part in e.name.lower() for part in _NAMES_THAT_MATTER)]
    except OSError:
        return None
    return key_of(sorted(names))
