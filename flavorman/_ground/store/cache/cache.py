"""Finds and publishes cache entries. An entry appears by one rename, so it is either complete or absent."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flavorman._ground import receipts
from flavorman._ground.base import log, recorded, settings, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.store.archives.selection import is_header, is_licence
from flavorman._ground.store.cache import layout, verified
from flavorman._ground.store.cache.entry import Entry, read_entry, write_index
from flavorman._ground.store.cache.programs import make_programs_executable, programs_that_cannot_run
from flavorman._ground.store.cache.workspace import clear_abandoned, workspace

if TYPE_CHECKING:
    from flavorman._ground.store.archives.unpack import Unpacked

_MOVE_IT = "set FLAVORMAN_CACHE_DIR to another folder"


class Cache:
    """The user's own cache, and the shared caches that are only read.

    `runs_programs` means that the builds' own programs are needed, as they are by `env` and `run`.
    """

    def __init__(self, runs_programs: bool = False) -> None:
        self.own = settings.cache_dir()
        self.shared = [folder for folder in settings.shared_caches() if folder != self.own]
        self.suspect: set[str] = set()  # the entries whose every byte must be checked
        self._runs_programs = runs_programs
        self._verified: dict[str, verified.Stamps] = {}  # by the folder of each entry that was found intact

    def is_own(self, entry: Entry) -> bool:
        return self.owns(entry.folder)

    def owns(self, entry_folder: str) -> bool:
        return bool(self.own) and os.path.dirname(entry_folder) == layout.part(self.own or "", "entries")

    def find(self, entry_id: str) -> Entry | None:
        """Returns the entry, with a lease on it, if a cache has it and it is intact."""
        for cache in filter(None, [self.own, *self.shared]):
            if entry := self._leased(os.path.join(layout.part(cache, "entries"), entry_id), cache == self.own):
                return entry if cache == self.own else self._runnable(entry)
        return None

    def require_intact(self, path: str) -> None:
        """Raises `bad-binary` if a file that the user named lies in a cache entry that is damaged."""
        folder, is_in_entry, _ = os.path.realpath(path).partition(os.sep + layout.FILES + os.sep)
        entry = read_entry(folder) if is_in_entry else None
        if entry and not self._leased(folder, self.is_own(entry)):
            raise FlavormanError("bad-binary", f"The cache entry {folder} has changed since it was fetched.")

    def watch(self, entry: Entry) -> None:
        """Makes the receipt depend on an entry's files as verified, and on its absence from the earlier caches."""
        for cache in filter(None, [self.own, *self.shared]):
            folder = os.path.join(layout.part(cache, "entries"), os.path.basename(entry.folder))
            recorded.stamp(os.path.join(folder, layout.INDEX))
            if folder == entry.folder:
                break
        recorded.stamp(os.path.join(entry.folder, layout.DAMAGED))
        for inner, stamp in self._verified[entry.folder].items():
            if not is_header(inner) and not is_licence(inner):  # no warm start uses headers or licences
                recorded.stamp_as_it_was(entry.path(inner), stamp)

    def _leased(self, folder: str, is_own: bool) -> Entry | None:
        """Returns the entry in this folder, with a lease on it; None if it is missing or damaged."""
        # Some ways of copying a cache leave out empty files.
        if is_own and not os.path.exists(os.path.join(folder, layout.USED)):
            mark(folder, layout.USED)
        receipts.take_lease(folder, mark_used=is_own)  # before the check, so that a prune cannot come in between
        entry = read_entry(folder)
        if entry and self._is_intact(entry, is_own):
            return entry
        receipts.release_leases([folder])
        return None

    def _is_intact(self, entry: Entry, is_own: bool) -> bool:
        """Returns whether an entry is undamaged.

        Every byte is read, unless that has been done since the files were last written to.
        """
        stamps = verified.stamps_of(entry)
        is_suspect = entry.folder in self.suspect or os.path.exists(os.path.join(entry.folder, layout.DAMAGED))
        if is_suspect or not verified.is_recorded(entry, stamps):
            if is_own:
                make_programs_executable(entry)
                stamps = verified.stamps_of(entry)
            log.info("verifying the cache entry %s", entry.folder)
            if damage := entry.damage(thorough=True):
                log.info("the cache entry %s is damaged: %s", entry.folder, damage[0])
                return False
            verified.record(entry, stamps, may_write_to_it=is_own)
        self._verified[entry.folder] = stamps
        return True

    def _runnable(self, shared: Entry) -> Entry:
        """Copies a shared entry into the user's own cache if its programs are needed and are not executable."""
        # A runtime's programs, such as ptxas, are always needed.
        are_needed = self._runs_programs or shared.about["kind"] == "runtime"
        if not are_needed or not programs_that_cannot_run(shared):
            return shared
        import shutil

        with suppress(FlavormanError), self.workspace() as scratch:
            staged = os.path.join(scratch, "entry")
            for folder, _, _ in os.walk(shutil.copytree(shared.folder, staged, symlinks=True)):
                os.chmod(folder, os.stat(scratch).st_mode)
            return self.publish(staged, os.path.basename(shared.folder))
        return shared

    def part(self, name: str) -> str:
        """Returns the path of a folder in the user's own cache, such as `entries`."""
        if not self.own:
            raise FlavormanError(
                "cache-error", "There is no home folder to keep the cache in; set FLAVORMAN_CACHE_DIR to a folder."
            )
        return layout.part(self.own, name)

    @contextmanager
    def workspace(self) -> Iterator[str]:
        with self.writing(), workspace(self.part("tmp")) as folder:
            yield folder

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turns a failure to write to the cache into `cache-error`."""
        try:
            yield
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            remedy = "Free some space (`flavorman cache prune`)" if full else "Make it writable"
            fix = f"{remedy}, or {_MOVE_IT}"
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
                f"{words.size(needed)}. Free some space (`flavorman cache prune`), or {_MOVE_IT}.",
            )

    def publish(self, staged: str, entry_id: str) -> Entry:
        """Moves a staged folder into the cache, and returns its entry with a lease on it.

        `staged` must be directly inside a workspace. A damaged entry that is in the way is moved into that workspace.
        """
        os.makedirs(self.part("entries"), exist_ok=True)
        folder = os.path.join(self.part("entries"), entry_id)
        mark(os.path.dirname(staged), layout.PUBLISHING + entry_id)  # keeps a prune away until the lease is taken
        failure = OSError(errno.EIO, "a new entry was damaged as soon as it was written")
        for attempt in range(5):
            receipts.release_leases([folder])  # the lease may be on an earlier entry of this name
            try:
                os.rename(staged, folder)
                self.suspect.discard(folder)
            except OSError as error:
                failure = error
            # This process's entry, or that of a process that was quicker.
            if entry := self._leased(folder, is_own=True):
                return entry
            if os.path.exists(os.path.join(folder, layout.PINNED)):
                mark(staged, layout.PINNED)
            with suppress(FileNotFoundError):
                os.rename(folder, f"{staged}-damaged-{attempt}")
        raise failure


def stage_entry(staged: str, about: dict[str, str], content: "Unpacked") -> None:
    """Prepares a folder for publishing. Its files must have just been written, and checksummed on the way."""
    write_index(staged, about, content)
    entry = Entry(staged, about, content.files, content.links)
    make_programs_executable(entry)
    verified.record(entry, verified.stamps_of(entry), may_write_to_it=True)


def mark(entry_folder: str, marker: str) -> None:
    """Creates an empty marker file in an entry, if that is possible."""
    with suppress(OSError):
        open(os.path.join(entry_folder, marker), "ab").close()


def require_executable(folder: str) -> None:
    if sys.platform == "linux" and os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise FlavormanError(
            "cache-error",
            f"{folder} is on a file system mounted noexec, so no library can be loaded from it. Set "
            "FLAVORMAN_CACHE_DIR to a folder on another file system.",
        )
