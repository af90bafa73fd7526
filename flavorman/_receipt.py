"""What a warm start does in the cache: it reads an earlier start's receipt, and holds the entries that it names.

A receipt's name is a hash of the request, the settings and the machine's state, so no setting (a mirror's
password, say) is stored. Its content is a checksum, then the recipe and its grounds in marshal format.
"""

import _imp
import marshal
import os
import sys
import time

from flavorman import __version__, _settings
from flavorman._settings import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flavorman._loader.recipe import Grounds, Witness

CACHE_FORMAT, USED = "v1", "used"  # _store/layout.py has the rest of the layout
_HASH_SIZE = 8

_NAMES_THAT_MATTER = (".so", ".dll", ".dylib", ".toml", "-info", ".egg", ".pth", "nvidia")
_NVIDIAS = ("libcu", "libnv", "libnccl", "cu", "nv")
_NAME_PLACES = ("PATH", "DIR", "HOME", "CACHE", "PREFIX")


_held: "dict[str, int]" = {}


def _hash(data: bytes) -> bytes:
    """The SipHash behind importlib.util.source_hash. Unlike hashlib, it costs no import."""
    return _imp.source_hash(0, data)


def key_of(*facts: object) -> bytes:
    return _hash(ascii((__version__, sys.version, facts)).encode())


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
    in_cache = [os.path.join(cache, CACHE_FORMAT, "receipts", f"{system.user_id()}-{node}")] if cache else []
    return [*in_cache, system.private_dir()]


def checksum(key: bytes, body: bytes) -> bytes:
    return _hash(key + body)


def is_ours(status: os.stat_result) -> bool:
    return status.st_uid == system.user_id() and (system.NAME == "windows" or not status.st_mode & 0o022)


def read(key: bytes, mapped: "list[str]") -> "Any":
    for folder in folders():
        try:
            with open(os.open(os.path.join(folder, key.hex()), system.READ_OWN_FILE), "rb", buffering=0) as file:
                data = file.read() if is_ours(os.fstat(file.fileno())) and is_ours(os.lstat(folder)) else b""
        except OSError:
            continue
        if data and data[:_HASH_SIZE] == checksum(key, body := data[_HASH_SIZE:]):
            content, entries, grounds = marshal.loads(body)
            for entry, is_own in entries:
                hold(entry, is_own)  # first, so that a prune cannot come between
            if _still_hold(grounds, mapped):
                return content
            for entry, _ in entries:
                release(entry)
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


def hold(entry: str, mark_used: bool = True) -> None:
    """Keeps `cache prune` away from the entry until this process ends. Never fails."""
    if entry in _held:
        return
    try:
        descriptor = _held[entry] = os.open(marker := os.path.join(entry, USED), os.O_RDONLY)
        system.try_lock(descriptor, False)
        if mark_used and time.time() - os.fstat(descriptor).st_mtime > 600:  # so that a thousand ranks write once
            os.utime(marker)
    except OSError:
        pass


def release(entry: str) -> None:
    if entry in _held:
        os.close(_held.pop(entry))


def pass_holds_on() -> None:
    """Lets the program that replaces this process keep the entries."""
    for descriptor in _held.values():
        os.set_inheritable(descriptor, True)
