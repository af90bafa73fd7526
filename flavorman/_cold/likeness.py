"""Tells whether the files that one machine showed are the same on another, where no stamp can be trusted to be.

A new mount gives every file another device, and each node's copy of an image has inodes and times of its own.
"""

import os
import stat

from flavorman import _stamps
from flavorman._base import recorded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from flavorman._base.recorded import NameFilter, Observations
    from flavorman._stamps import FileStamp, Listing

    class Files(TypedDict):
        stamps: dict[str, FileStamp]
        likenesses: dict[str, object]
        folders: dict[str, FileStamp]
        listings: dict[str, dict[NameFilter, Listing]]


_READ_WHOLE = 1 << 19  # which takes in ld.so.cache, that NVIDIA's runtime writes anew for each container
_READ_AT_EACH_END = 1 << 14  # a library has its build ID at the one, and its sections' sizes at the other
_SECOND = 10**9


def describe(seen: "Observations") -> "Files | None":
    """Returns None if a file has changed since it was observed."""
    likenesses = {}
    for path, stamp in seen.stamps.items():
        likenesses[path] = _likeness_of(path, stamp)
        if stamp and (_stamps.stamp_of(path) or ())[: len(stamp)] != stamp:
            return None
    return {"stamps": seen.stamps, "likenesses": likenesses, "folders": seen.folders, "listings": seen.listings}


def holds_here(files: "Files", seen: "Observations") -> bool:
    """Takes each look again, and records it in `seen`."""
    with recorded.recording(seen):
        for path, there in files["stamps"].items():
            (recorded.stamp if _is_whole(there) else recorded.note_identity)(path)
            here = seen.stamps[path]
            if not _is_same_file(there, here) and _likeness_of(path, here) != files["likenesses"][path]:
                return False
        # These have been compared, or will be, by more than a listing shows.
        stamps = [*files["stamps"].values(), *files["folders"].values()]
        compared = {(stamp[2], stamp[-1]) for stamp in stamps if stamp and _is_whole(stamp)}
        return all(_folder_holds(folder, files, compared, seen) for folder in files["folders"])


def _folder_holds(folder: str, files: "Files", compared: set[tuple[int, int]], seen: "Observations") -> bool:
    there, listings = files["folders"][folder], files["listings"][folder]
    here = recorded.stamp_folder(folder)
    if _is_same_file(there, here) or there is here is None:
        seen.listings[folder] = listings
        return True
    for name_filter, theirs in listings.items():
        recorded.names_in(folder, *name_filter)
        ours = seen.listings[folder][name_filter]
        if ours.keys() != theirs.keys():
            return False
        for name, (inode, changed, likeness) in theirs.items():
            if ours[name][2] != likeness and (inode, changed) not in compared:
                return False
    return True


def _is_whole(stamp: "FileStamp") -> bool:
    return len(stamp or ()) > _stamps.IDENTITY_LENGTH


def _is_same_file(there: "FileStamp", here: "FileStamp") -> bool:
    """A file on a shared file system differs only in its device, and so need not be opened."""
    if not there or not here or not _is_whole(there):
        return False
    modified, changed = there[-2:]
    is_made_up = changed == modified and changed % _SECOND == 0  # squashfs keeps no time of change
    return there[2:] == here[2:] and not is_made_up


def _likeness_of(path: str, stamp: "FileStamp") -> object:
    """Returns what every copy of a file shares."""
    if not stamp:
        return None
    kind, place = stamp[0], os.path.realpath(path)
    if not _is_whole(stamp):
        return kind, place
    size, modified, _ = stamp[_stamps.IDENTITY_LENGTH :]
    if kind != stat.S_IFREG:
        return kind, place, modified
    if size <= _READ_WHOLE:
        return kind, place, _checksums(path, [0], size + 1)
    return kind, place, size, modified, _checksums(path, [0, size - _READ_AT_EACH_END], _READ_AT_EACH_END)


def _checksums(path: str, offsets: list[int], length: int) -> list[bytes] | None:
    checksums = []
    try:
        with open(path, "rb") as file:
            for offset in offsets:
                file.seek(offset)
                checksums.append(_stamps.checksum(file.read(length)))
    except OSError:
        return None
    return checksums
