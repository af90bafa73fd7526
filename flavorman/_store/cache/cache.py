"""Finds and publishes entries. An entry appears by one rename, so it is either whole or absent."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flavorman import _receipt
from flavorman._base import log, recorded, settings, words
from flavorman._base.errors import FlavormanError
from flavorman._store.archives.selection import is_header, is_licence
from flavorman._store.cache import layout
from flavorman._store.cache.entry import Entry, read_entry
from flavorman._store.cache.workspace import clear_abandoned, workspace

_MOVE_IT = "set FLAVORMAN_CACHE_DIR to another folder"


class Cache:
    def __init__(self) -> None:
        self.own = settings.cache_dir()
        self.shared = [folder for folder in settings.shared_caches() if folder != self.own]
        self.suspect: set[str] = set()  # entries whose every byte is to be checked

    def is_own(self, entry: Entry) -> bool:
        return bool(self.own) and os.path.dirname(entry.folder) == layout.part(self.own or "", "entries")

    def find(self, entry_id: str) -> Entry | None:
        for cache in filter(None, [self.own, *self.shared]):
            folder = os.path.join(layout.part(cache, "entries"), entry_id)
            _receipt.take_lease(folder, mark_used=cache == self.own)  # first, so that a prune cannot come between
            if entry := self._whole(folder):
                return entry
            _receipt.release_lease(folder)
        return None

    def watch(self, entry: Entry) -> None:
        """Makes a receipt depend on an entry's files, and on no cache before its own gaining it."""
        for cache in filter(None, [self.own, *self.shared]):
            folder = os.path.join(layout.part(cache, "entries"), os.path.basename(entry.folder))
            recorded.stamp(os.path.join(folder, layout.INDEX))
            if folder == entry.folder:
                break
        recorded.stamp(os.path.join(entry.folder, layout.DAMAGED))
        for inner in [*entry.files, *entry.links]:
            if not is_header(inner) and not is_licence(inner):  # which no warm start uses
                recorded.stamp(entry.path(inner))

    def _whole(self, folder: str) -> Entry | None:
        entry = read_entry(folder)
        is_suspect = folder in self.suspect or os.path.exists(os.path.join(folder, layout.DAMAGED))
        damage = entry and entry.damage(thorough=is_suspect or entry.about["kind"] == "bindings")
        if damage:
            log.info("the cache entry %s is damaged: %s", folder, damage[0])
            return None
        return entry

    def part(self, name: str) -> str:
        if not self.own:
            raise FlavormanError(
                "cache-error", "There is no home folder to keep the cache in; set FLAVORMAN_CACHE_DIR to a folder."
            )
        return layout.part(self.own, name)

    @contextmanager
    def workspace(self) -> Iterator[str]:
        try:
            with workspace(self.part("tmp")) as folder:
                yield folder
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            fix = (
                f"Free some room (`flavorman cache prune`), or {_MOVE_IT}"
                if full
                else f"Make it writable, or {_MOVE_IT}"
            )
            raise FlavormanError(
                "cache-error", f"Cannot write to the cache at {self.own}: {words.cause(error)}. {fix}."
            ) from None

    def require_room(self, needed: int) -> None:
        import shutil

        clear_abandoned(self.part("tmp"))
        with self.workspace() as folder:
            free = shutil.disk_usage(folder)
        if free.total and free.free < needed:  # some network file systems report no size at all
            raise FlavormanError(
                "cache-error",
                f"The cache at {self.own} has {words.size(free.free)} of disk space free, and this needs about "
                f"{words.size(needed)}. Free some room (`flavorman cache prune`), or {_MOVE_IT}.",
            )

    def publish(self, staged: str, entry_id: str) -> Entry:
        """`staged` is inside a workspace, which also takes any damaged entry that is in the way."""
        os.makedirs(self.part("entries"), exist_ok=True)
        folder = os.path.join(self.part("entries"), entry_id)
        failure = OSError(errno.EIO, "a new entry did not stay whole")
        for attempt in range(5):
            try:
                os.rename(staged, folder)
                self.suspect.discard(folder)
            except OSError as error:
                failure = error
            if entry := self._whole(folder):  # ours, or that of a process that was quicker
                _receipt.release_lease(folder)
                _receipt.take_lease(folder)
                return entry
            _receipt.release_lease(folder)
            if os.path.exists(os.path.join(folder, layout.PINNED)):
                mark(staged, layout.PINNED)
            with suppress(FileNotFoundError):
                os.rename(folder, f"{staged}-damaged-{attempt}")
        raise failure


def mark(entry_folder: str, marker: str) -> None:
    with suppress(OSError):
        open(os.path.join(entry_folder, marker), "ab").close()


def require_executable(folder: str) -> None:
    if sys.platform == "linux" and os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise FlavormanError(
            "cache-error",
            f"{folder} is on a file system mounted noexec, so no library can be loaded "
            "from it. Set FLAVORMAN_CACHE_DIR to a folder on another.",
        )
