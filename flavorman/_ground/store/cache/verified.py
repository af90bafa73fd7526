"""Records that every byte of an entry was verified. The record is valid until one of the files is written to.

The record is a digest of the files' sizes and times. It includes the time of the last change, which no program can set
back, so a copy of an entry counts as written to. The record is kept in the entry, or with the user's receipts if this
user may not write to the entry.
"""

import hashlib
import json
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from flavorman._ground import receipts, stamping
from flavorman._ground.base import recorded
from flavorman._ground.store import receipt_files
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.entry import Entry

if TYPE_CHECKING:
    from flavorman._ground.stamping import FileStamp

Stamps = dict[str, "FileStamp"]  # by the path inside the entry


def stamps_of(entry: Entry) -> Stamps:
    """Returns the stamps of an entry's files. Call this before the files are read."""
    return {inner: recorded.settled_stamp(entry.path(inner)) for inner in [*entry.files, *entry.links]}


def is_recorded(entry: Entry, stamps: Stamps) -> bool:
    """Returns whether the entry was verified when its files had these stamps."""
    digest = _digest_of(entry, stamps)
    with suppress(OSError), open(os.path.join(entry.folder, layout.VERIFIED), "rb") as file:
        if file.read() == digest:
            return True
    return any(receipts.read(folder, digest) for folder in receipts.folders(receipt_files.ANY_NODE))


def record(entry: Entry, stamps: Stamps, may_write_to_it: bool) -> None:
    """Records that the entry is verified. A lost or half-written record only makes a later start verify it again."""
    digest = _digest_of(entry, stamps)
    if may_write_to_it:
        with suppress(OSError), open(os.path.join(entry.folder, layout.VERIFIED), "wb") as file:
            file.write(digest)
            return
    receipt_files.save_in_first(receipts.folders(receipt_files.ANY_NODE), lambda folder: {digest: True})


def _digest_of(entry: Entry, stamps: Stamps) -> bytes:
    """Returns the digest for the record. It omits devices and inodes, which differ between mounts of the same files."""
    sizes_and_times = {inner: stamp[stamping.IDENTITY_LENGTH :] if stamp else None for inner, stamp in stamps.items()}
    digest = hashlib.sha256(json.dumps([entry.files, entry.links, sizes_and_times]).encode()).digest()
    return digest[: stamping.CHECKSUM_SIZE]
