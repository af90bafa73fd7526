"""Names the files and folders of a cache.

v1/entries/<id>/entry.json   the index of its files; an entry never changes once it is published
                files/       the unpacked artifact
                used         its time is the last use; processes that use the entry hold a shared lock on it
                pinned       exists if the entry was fetched on purpose
                verified     a digest of the files' sizes and times when every byte was last verified
                damaged      exists if `cache verify` found a changed byte
                for-<engine> exists for each other engine that has used it
v1/tmp/<name>/               work in progress, private to one process
                publishing-<id>   exists from just before an entry appears until its process has a lease on it
v1/links/<hash>/             links to libraries and programs, under the names that `env` and `run` need
v1/locks/<id>.<n>            locks that only prevent duplicate downloads; the cache is correct without them
v1/facts/<sha256>-<n>.json   what `check --download` has read of a wheel
v1/receipts/<user>-<node>/   what a warm start reads
"""

import os

from flavorman._ground import receipts

INDEX, FILES, USED = "entry.json", "files", receipts.USED
PINNED, VERIFIED, DAMAGED, USER = "pinned", "verified", "damaged", "for-"
PUBLISHING = "publishing-"


def part(cache: str, name: str) -> str:
    return os.path.join(cache, receipts.CACHE_FORMAT, name)
