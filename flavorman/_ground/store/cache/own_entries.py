"""Makes cache entries for files that flavorman writes itself: compiled bindings, and the headers in a lock."""

import hashlib
import os
from contextlib import suppress

from flavorman._ground import receipts
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.paths import on_disk
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import Cache, stage_entry
from flavorman._ground.store.cache.entry import Entry
from flavorman._ground.system import system


def publish_files(files: dict[str, bytes], about: dict[str, str], cache: Cache, entry_id: str) -> Entry:
    """Writes the files as a new entry, and returns it. Raises `cache-error` if the cache cannot be written."""
    from flavorman._ground.store.archives.inflate import write_file
    from flavorman._ground.store.archives.unpack import Unpacked

    with cache.workspace() as scratch:
        staged, content = os.path.join(scratch, "entry"), Unpacked({}, {})
        for inner, data in files.items():
            path = on_disk(os.path.join(staged, layout.FILES), inner)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            written = write_file(path, [data], len(data))
            content.files[inner] = written.size, written.crc32
        stage_entry(staged, about, content)
        return cache.publish(staged, entry_id)


def entry_of_headers(engine: str, headers: dict[str, str]) -> Entry:
    """Puts a lock's headers where a preprocessor can read them: in the cache, or else in a temporary folder."""
    entry_id = f"{hashlib.sha256(ascii((engine, headers)).encode()).hexdigest()[:32]}-api"
    files, about = {inner: text.encode() for inner, text in headers.items()}, {"kind": "headers", "engine": engine}

    def entry_in(cache: Cache) -> Entry:
        return cache.find(entry_id) or publish_files(files, about, cache, entry_id)

    try:
        return entry_in(Cache())
    except FlavormanError:
        with suppress(OSError, FlavormanError):
            private = Cache()
            private.own = system.private_dir()
            os.makedirs(private.own, 0o700, exist_ok=True)
            if receipts.is_ours(os.lstat(private.own)):
                return entry_in(private)
        raise
