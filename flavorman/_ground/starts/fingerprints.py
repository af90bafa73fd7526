"""Checks whether the files that one machine observed are the same on another, by their fingerprints.

Stamps cannot show that. A new mount gives every file another device number, and each node's copy of an image has inodes
and times of its own.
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
        """The files and folders that a portable receipt depends on."""

        stamps: dict[str, FileStamp]
        likenesses: dict[str, object]  # by path, the file's fingerprint
        folders: dict[str, FileStamp]
        listings: dict[str, dict[NameFilter, Listing]]
        listed: dict[str, dict[str, object]]  # by folder, the fingerprint of each name in its listings
        cached: tuple[str, ...]  # the prefixes of the paths inside the cache's entries


_READ_WHOLE = 1 << 19  # enough for ld.so.cache, which NVIDIA's runtime writes anew for each container
_READ_AT_EACH_END = 1 << 14  # a library has its build ID at the start, and its sections' sizes at the end
_SECOND = 10**9
_NO_STAMP = ()  # no folder matches this stamp, so the folder is always listed


def describe(seen: "Observations", cached: tuple[str, ...]) -> "Files | None":
    """Returns the stamps and fingerprints of all that was observed; None if a file has changed since."""
    fingerprints = {}
    for path, stamp in seen.stamps.items():
        fingerprints[path] = _fingerprint_of(path, stamp, cached)
        if stamp and (stamping.stamp_of(path) or ())[: len(stamp)] != stamp:
            return None
    listed = {}
    for folder in seen.folders:
        entries = {name: entry for listing in seen.listings[folder].values() for name, entry in listing.items()}
        listed[folder] = {name: _fingerprint_of_name(folder, name) for name in sorted(entries)}
        if any(_entry_of(folder, name) != entry for name, entry in entries.items()):
            return None
    return {
        "stamps": seen.stamps,
        "likenesses": fingerprints,
        "folders": seen.folders | dict.fromkeys(layered_folders(seen), _NO_STAMP),
        "listings": seen.listings,
        "listed": listed,
        "cached": cached,
    }


def match_here(files: "Files", seen: "Observations") -> bool:
    """Returns whether the files are the same on this machine. Each observation is repeated, and recorded in `seen`."""
    with recorded.recording(seen):
        for path, there in files["stamps"].items():
            if _is_full_stamp(there):
                recorded.stamp(path)
            else:
                recorded.note_identity(path)
            here = seen.stamps[path]
            if _is_same_file(there, here):
                continue
            if _is_written_to(there, here) or _fingerprint_of(path, here, files["cached"]) != files["likenesses"][path]:
                return False
        layered = layered_devices()
        return all(_folder_matches(folder, files, layered, seen) for folder in files["folders"])


def _folder_matches(folder: str, files: "Files", layered: set[int], seen: "Observations") -> bool:
    there, listings = files["folders"][folder], files["listings"][folder]
    here = recorded.stamp_folder(folder)
    is_missing_on_both = there is None and here is None
    if is_missing_on_both or (here and here[stamping.DEVICE] not in layered and _is_same_file(there, here)):
        seen.listings[folder] = listings
        return True
    names = {name for name_filter in listings for name in _listing_here(folder, name_filter, seen)}
    return {name: _fingerprint_of_name(folder, name) for name in names} == files["listed"][folder]


def _listing_here(folder: str, name_filter: "NameFilter", seen: "Observations") -> "Listing":
    recorded.names_in(folder, *name_filter)
    return seen.listings[folder][name_filter]


def _entry_of(folder: str, name: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(os.path.join(folder, name)) if name else os.stat(folder)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _fingerprint_of_name(folder: str, name: str) -> object:
    """Returns the fingerprint of one name in a folder's listing.

    The content is mostly left out, since a file that was read has a stamp of its own. Packages' metadata is the
    exception: there may be hundreds of packages, so those files have no stamps, and are covered here.
    """
    path = os.path.join(folder, name)
    if not name:  # the folder is a zip file
        return _fingerprint_of(folder, stamping.stamp_of(folder))
    if name.lower().endswith(("dist-info", "egg-info")):
        entry_points = os.path.join(path, "entry_points.txt")
        metadata = stamping.stamp_of(
            os.path.join(path, "METADATA" if name.lower().endswith("dist-info") else "PKG-INFO")
        )
        checksums = _checksums(entry_points, [0], _READ_WHOLE) if os.path.isfile(entry_points) else False
        return checksums, metadata[stamping.SIZE] if metadata else None
    try:
        return os.readlink(path)
    except OSError:
        return os.path.isdir(path)


def _is_full_stamp(stamp: "FileStamp") -> bool:
    return len(stamp or ()) > stamping.IDENTITY_LENGTH


def _is_same_file(there: "FileStamp", here: "FileStamp") -> bool:
    """Returns whether two stamps are of the same unchanged file, which then need not be opened.

    On a shared file system, the stamps differ only in their device numbers.
    """
    if not there or not here or not _is_full_stamp(there):
        return False
    modified, changed = there[-2:]
    is_made_up = changed == modified and changed % _SECOND == 0  # squashfs keeps no time of change
    return there[stamping.INODE :] == here[stamping.INODE :] and not is_made_up


def _is_written_to(there: "FileStamp", here: "FileStamp") -> bool:
    """Returns whether a file that is too large to compare in full has the same inode, but has changed since."""
    if not there or not here or not _is_full_stamp(there):
        return False
    _, _, inode, size, _, changed = there
    return size > _READ_WHOLE and inode == here[stamping.INODE] and changed != here[-1]


def _fingerprint_of(path: str, stamp: "FileStamp", cached: tuple[str, ...] = ()) -> object:
    """Returns a file's fingerprint: the facts that every true copy of it shares.

    A copy of a large file in the cache gets another fingerprint, so that a cold start verifies all of its bytes.
    """
    if not stamp:
        return None
    kind, *_ = stamp
    place = os.path.realpath(path)
    if not _is_full_stamp(stamp):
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
