"""Finds the receipt of an earlier start, and checks that nothing that the start observed has changed.

A lookup reads two files. The index is named after the request, the Python and the boot. It lists what starts for that
request have watched: variables, device nodes and loaded libraries. The receipt is named after the present state of
those watches. So each rank and each kind of process keeps a receipt of its own, and no file's name shows the value of a
watched variable.
"""

import marshal
import os
import sys
import time

from flavorman._ground import defer_forks, opening_lock, stamping
from flavorman._ground.stamping import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypedDict

    from flavorman._ground.model.steps import Lease
    from flavorman._ground.stamping import FileStamp, ProcessView, Watches

    Keys = tuple[bytes, bytes]

    class Receipt(TypedDict):
        content: Any
        leases: list[Lease]
        watches: Watches
        stamps: dict[str, FileStamp]
        folders: dict[str, FileStamp]  # the folders that were listed
        layered: set[str]  # the listed folders whose stamps are valid only within one container
        witness: tuple[int, bytes] | None  # the number and start time of a process of that container
        listings: bytes  # the listings' digests by folder and filter; marshalled, since they are seldom needed
        mapped: set[str]  # the libraries that the process had loaded
        not_loaded: set[str]
        time_asleep: float


CACHE_FORMAT, USED = "v1", "used"  # store/cache/layout.py has the rest of the layout

_SHORTEST_SUSPEND = 0.5  # seconds
_LONGEST_PRUNE = 5  # seconds to wait while `cache prune` has an entry locked, which lasts for one rename
_MARK_USE_EVERY = 600  # seconds, so that a thousand ranks write once

leases: "dict[str, int]" = {}  # the descriptors that lock cache entries, by folder


def start_warm(request: object, use: "Callable[[Any], bool]") -> "tuple[Keys, ProcessView] | None":
    """Finds a valid receipt for the request, and passes its content to `use`.

    Returns None if `use` returned True. Otherwise returns what a slower start needs: the request's keys and a view of
    the process.
    """
    with defer_forks, opening_lock():
        keys, process = keys_for(request), stamping.view_of_process()
        try:
            content = find(keys, process)
        except OSError:  # a cold start will find the cause
            content = None
        if content is not None and use(content):
            return None
        return keys, process


def keys_for(request: object) -> "Keys":
    """Returns the names of a request's two indexes: of this node's receipts, and of portable receipts."""
    has_relative_entries = not all(map(os.path.isabs, map(str, sys.path)))
    python = sys.version, sys.executable, sys.path, has_relative_entries and system.working_folder()
    # Another installation of flavorman may lay out its receipts differently, so it must not even find these.
    installation = stamping.stamp_of(__file__) or stamping.stamp_of(sys.executable or "") or ()
    size_and_mtime = installation[stamping.IDENTITY_LENGTH : -1]
    flags = sys.flags.isolated, sys.flags.ignore_environment, sys.flags.no_user_site, sys.flags.no_site
    portable = stamping.digest_of(size_and_mtime, request, python, flags, system.loader_variables_at_start())
    return stamping.digest_of(portable, installation, system.node_name(), system.boot_and_container()), portable


def name_for(key: bytes, watches: "Watches", process: "ProcessView") -> bytes:
    """Returns the name of the receipt for a process and a machine in this state."""
    return stamping.digest_of(key, stamping.process_state(watches, process), stamping.hardware_state(watches))


def find(keys: "Keys", process: "ProcessView") -> "Any":
    """Returns the content of a receipt that is still valid, and takes its leases. Returns None if there is none."""
    key, _ = keys
    _, mapped, _ = process
    for folder in folders():
        watches = read(folder, key)
        receipt = watches and read(folder, name_for(key, watches, process))
        if not receipt or not _covers(watches, receipt["watches"]):
            continue
        new_leases = take_leases(receipt["leases"])  # before the check, so that a prune cannot come in between
        if _is_still_valid(receipt, mapped):
            return receipt["content"]
        release_leases(new_leases)
    return None


def _covers(index: "Watches", own: "Watches") -> bool:
    """Returns whether the index lists all of a receipt's watches.

    Two starts may write the index at once, and the watches of one are then lost.
    """
    return index == own or all(set(names) <= set(index.get(kind, ())) for kind, names in own.items())


def _is_still_valid(receipt: "Receipt", mapped: "list[str]") -> bool:
    # After a suspend, NVIDIA's driver often fails until its kernel module is reloaded.
    if abs(system.time_asleep() - receipt["time_asleep"]) > _SHORTEST_SUSPEND:
        return False
    for path, expected in receipt["stamps"].items():
        if expected is None:
            if os.access(path, os.F_OK):  # cheaper than the exception from stat
                return False
        elif (stamping.stamp_of(path) or ())[: len(expected)] != expected:  # `expected` may be only an identity
            return False
    # Linux reuses a container's mount namespace number, but not while any process of that container lives.
    witness = receipt["witness"]
    is_same_container = witness and stamping.start_time_of(witness[0]) == witness[1]
    doubtful = () if is_same_container else receipt["layered"]
    for folder, stamp in receipt["folders"].items():
        has_changed = os.access(folder, os.F_OK) if stamp is None else stamping.stamp_of(folder) != stamp
        if has_changed or folder in doubtful:
            for name_filter, digest in marshal.loads(receipt["listings"])[folder].items():
                if stamping.digest_of(stamping.listing_of(folder, *name_filter)) != digest:
                    return False
    # Loaded libraries are watched by their files' names, but a file of any name may have a soname that matters.
    return receipt["mapped"].issuperset(mapped) or not any(map(system.is_loaded, receipt["not_loaded"]))


def folders(node: "str | None" = None) -> "list[str]":
    """Lists the folders that hold this user's receipts for a node, by default this node.

    The last folder is outside the cache.
    """
    cache = os.environ.get("FLAVORMAN_CACHE_DIR") or system.default_cache_dir()
    if cache and not (os.path.isabs(cache) and cache == cache.strip()):  # quoted, relative or with `~`
        from flavorman._ground.base import settings

        cache = settings.path("FLAVORMAN_CACHE_DIR") or system.default_cache_dir()
    if not cache:
        return [system.private_dir()]
    node = "".join([letter if letter.isalnum() else "_" for letter in node or system.node_name()])
    return [os.sep.join((cache, CACHE_FORMAT, "receipts", f"{system.user_id()}-{node}")), system.private_dir()]


def read(folder: str, name: bytes) -> "Any":
    """Reads an index or a receipt. Returns None if it is missing, damaged or not the user's own.

    The file holds a checksum, and then a value in marshal's format.
    """
    try:
        descriptor = os.open(folder + os.sep + name.hex(), system.READ_OWN_FILE)
        try:
            status = os.fstat(descriptor)
            if not is_ours(status) or not is_ours(os.lstat(folder)):
                return None
            data = memoryview(os.read(descriptor, status.st_size))
        finally:
            os.close(descriptor)
    except OSError:
        return None
    checksum, body = data[: stamping.CHECKSUM_SIZE], data[stamping.CHECKSUM_SIZE :]
    return marshal.loads(body) if checksum == stamping.checksum(body, name) else None


def is_ours(status: os.stat_result) -> bool:
    """Returns whether a file belongs to this user, and no other user may write to it."""
    return status.st_uid == system.user_id() and (system.NAME == "windows" or not status.st_mode & 0o022)


def take_leases(wanted: "list[Lease]") -> "list[str]":
    """Takes a lease on each cache entry, and returns the entries on which this process had none before."""
    new = [entry for entry, _ in wanted if entry not in leases]
    for entry, is_own in wanted:
        take_lease(entry, is_own)
    return new


def take_lease(entry: str, mark_used: bool = True) -> None:
    """Keeps `cache prune` away from a cache entry until this process ends, where possible. Never raises.

    A prune may have come first, so check afterwards that the entry is still there.
    """
    if entry in leases:
        return
    marker = entry + os.sep + USED
    try:
        leases[entry] = os.open(marker, os.O_RDONLY)
        deadline = time.monotonic() + _LONGEST_PRUNE
        while system.try_lock(leases[entry], False) is False and time.monotonic() < deadline:
            time.sleep(0.002)
        if mark_used and time.time() - os.fstat(leases[entry]).st_mtime > _MARK_USE_EVERY:
            os.utime(marker)
    except OSError:
        pass


def release_leases(entries: "list[str]") -> None:
    for entry in entries:
        if entry in leases:
            os.close(leases.pop(entry))
