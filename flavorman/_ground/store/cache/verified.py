"""Remembers that every byte of an entry was right, for as long as none of its files is written to.

The record is a digest of the files' sizes and times. It includes the time of the last change, which no program can
set back, so a copy of an entry counts as written to. It is kept in the entry. For an entry that this user may not
write to, it is kept with the user's receipts.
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
    """Call it before the files are read."""
    return {inner: recorded.settled_stamp(entry.path(inner)) for inner in [*entry.files, *entry.links]}


def is_on_record(entry: Entry, stamps: Stamps) -> bool:
    digest = _digest_of(entry, stamps)
    with suppress(OSError), open(os.path.join(entry.folder, layout.VERIFIED), "rb") as file:
        if file.read() == digest:
            return True
    return any(receipts.read(folder, digest) for folder in receipts.folders(receipt_files.ANY_NODE))


def put_on_record(entry: Entry, stamps: Stamps, may_write_to_it: bool) -> None:
    """A record that is lost or torn only makes a later start read the files again."""
    digest = _digest_of(entry, stamps)
    if may_write_to_it:
        with suppress(OSError), open(os.path.join(entry.folder, layout.VERIFIED), "wb") as file:
            file.write(digest)
            return
    receipt_files.save_in_first(receipts.folders(receipt_files.ANY_NODE), lambda folder: {digest: True})


def _digest_of(entry: Entry, stamps: Stamps) -> bytes:
    """Leaves out devices and inodes, which differ from one mount of the same files to the next."""
    sizes_and_times = {inner: stamp and stamp[stamping.IDENTITY_LENGTH :] for inner, stamp in stamps.items()}
    return hashlib.sha256(json.dumps([entry.files, entry.links, sizes_and_times]).encode()).digest()[
        : stamping.CHECKSUM_SIZE
    ]
