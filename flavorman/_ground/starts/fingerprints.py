"""Tells whether the files that one machine showed are the same on another, where no stamp can be trusted to be.

A new mount gives every file another device, and each node's copy of an image has inodes and times of its own.
"""

import os
import stat

from flavorman._ground import stamping
from flavorman._ground.base import recorded
from flavorman._ground.starts.containers import layered_devices, layered_folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from flavorman._ground.base.recorded import NameFilter, Observations
    from flavorman._ground.stamping import FileStamp, Listing

    class Files(TypedDict):
        stamps: dict[str, FileStamp]
        likenesses: dict[str, object]
        folders: dict[str, FileStamp]
        listings: dict[str, dict[NameFilter, Listing]]
        listed: dict[str, dict[str, object]]  # by folder, the likeness of each name in its listings
        cached: tuple[str, ...]  # how the paths in the cache's entries start


_READ_WHOLE = 1 << 19  # which takes in ld.so.cache, that NVIDIA's runtime writes anew for each container
_READ_AT_EACH_END = 1 << 14  # a library has its build ID at the one, and its sections' sizes at the other
_SECOND = 10**9
_NO_STAMP = ()  # which no folder matches, so that it is listed


def describe(seen: "Observations", cached: tuple[str, ...]) -> "Files | None":
    """Returns None if a file has changed since it was observed."""
    likenesses = {}
    for path, stamp in seen.stamps.items():
        likenesses[path] = _likeness_of(path, stamp, cached)
        if stamp and (stamping.stamp_of(path) or ())[: len(stamp)] != stamp:
            return None
    listed = {}
    for folder in seen.folders:
        entries = {name: entry for listing in seen.listings[folder].values() for name, entry in listing.items()}
        listed[folder] = {name: _likeness_of_name(folder, name) for name in sorted(entries)}
        if any(_entry_of(folder, name) != entry for name, entry in entries.items()):
            return None
    return {
        "stamps": seen.stamps,
        "likenesses": likenesses,
        "folders": seen.folders | dict.fromkeys(layered_folders(seen), _NO_STAMP),
        "listings": seen.listings,
        "listed": listed,
        "cached": cached,
    }


def holds_here(files: "Files", seen: "Observations") -> bool:
    """Takes each look again, and records it in `seen`."""
    with recorded.recording(seen):
        for path, there in files["stamps"].items():
            (recorded.stamp if _is_whole(there) else recorded.note_identity)(path)
            here = seen.stamps[path]
            if _is_same_file(there, here):
                continue
            if _is_written_to(there, here) or _likeness_of(path, here, files["cached"]) != files["likenesses"][path]:
                return False
        layered = layered_devices()
        return all(_folder_holds(folder, files, layered, seen) for folder in files["folders"])


def _folder_holds(folder: str, files: "Files", layered: set[int], seen: "Observations") -> bool:
    there, listings = files["folders"][folder], files["listings"][folder]
    here = recorded.stamp_folder(folder)
    if there is here is None or (here and here[1] not in layered and _is_same_file(there, here)):
        seen.listings[folder] = listings
        return True
    names = {name for name_filter in listings for name in _listing_here(folder, name_filter, seen)}
    return {name: _likeness_of_name(folder, name) for name in names} == files["listed"][folder]


def _listing_here(folder: str, name_filter: "NameFilter", seen: "Observations") -> "Listing":
    recorded.names_in(folder, *name_filter)
    return seen.listings[folder][name_filter]


def _entry_of(folder: str, name: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(os.path.join(folder, name)) if name else os.stat(folder)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _likeness_of_name(folder: str, name: str) -> object:
    """What was read of it has a stamp of its own, but for a package's metadata, as there may be hundreds."""
    path = os.path.join(folder, name)
    if not name:  # the folder is a zip file
        return _likeness_of(folder, stamping.stamp_of(folder))
    if name.lower().endswith(("dist-info", "egg-info")):
        entry_points, about = os.path.join(path, "entry_points.txt"), stamping.stamp_of(os.path.join(path, "METADATA"))
        return os.path.isfile(entry_points) and _checksums(entry_points, [0], _READ_WHOLE), about and about[3]
    try:
        return os.readlink(path)
    except OSError:
        return os.path.isdir(path)


def _is_whole(stamp: "FileStamp") -> bool:
    return len(stamp or ()) > stamping.IDENTITY_LENGTH


def _is_same_file(there: "FileStamp", here: "FileStamp") -> bool:
    """A file on a shared file system differs only in its device, and so need not be opened."""
    if not there or not here or not _is_whole(there):
        return False
    modified, changed = there[-2:]
    is_made_up = changed == modified and changed % _SECOND == 0  # squashfs keeps no time of change
    return there[2:] == here[2:] and not is_made_up


def _is_written_to(there: "FileStamp", here: "FileStamp") -> bool:
    """Returns whether a file that is too large to compare whole is the same one, and has changed since."""
    if not there or not here or not _is_whole(there):
        return False
    _, _, inode, size, _, changed = there
    return size > _READ_WHOLE and inode == here[2] and changed != here[-1]


def _likeness_of(path: str, stamp: "FileStamp", cached: tuple[str, ...] = ()) -> object:
    """Returns what every copy of a file shares.

    A copy of a large file of the cache does not count as the same, so that a cold start verifies all of its bytes.
    """
    if not stamp:
        return None
    kind, place = stamp[0], os.path.realpath(path)
    if not _is_whole(stamp):
        return kind, place
    size, modified, changed = stamp[stamping.IDENTITY_LENGTH :]
    if kind != stat.S_IFREG:
        return kind, place, modified
    if size <= _READ_WHOLE:
        return kind, place, _checksums(path, [0], size + 1)
    ends = _checksums(path, [0, size - _READ_AT_EACH_END], _READ_AT_EACH_END)
    return kind, place, size, modified, ends, changed if path.startswith(cached) else None


def _checksums(path: str, offsets: list[int], length: int) -> list[bytes] | None:
    checksums = []
    try:
        with open(path, "rb") as file:
            for offset in offsets:
                file.seek(offset)
                checksums.append(stamping.checksum(file.read(length)))
    except OSError:
        return None
    return checksums
