"""Lists and prunes the entries of a cache."""

import os
import re
import shutil
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.releases import as_version
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import Cache, mark
from flavorman._ground.store.cache.entry import ID, Entry, read_entry
from flavorman._ground.store.cache.links import clear_dangling
from flavorman._ground.store.cache.workspace import abandoned_in, is_locked
from flavorman._ground.system import system

_LOCK_NAME = re.compile(rf"{ID.pattern}\.[0-9]")

Named = list[tuple[str, SpecifierSet | None]]  # engines' names, each with a specifier of its versions


@dataclass(frozen=True)
class ListedEntry:
    """A cache entry, with its size and last use."""

    folder: str
    entry: Entry | None  # None if its index is damaged
    is_own: bool
    size: int
    last_used: float
    pinned: bool

    @property
    def about(self) -> dict[str, str]:
        return self.entry.about if self.entry else {"kind": "damaged"}

    def damage(self) -> list[str]:
        return self.entry.damage(thorough=True) if self.entry else [f"{layout.INDEX} is missing or has changed"]

    def __str__(self) -> str:
        about = self.about
        if about["kind"] == "build":
            return f"{about['engine']} {about['version']} {about['flavor']}"
        if about["kind"] in ("bindings", "headers"):
            return f"{about['engine']} {about['kind']}"
        if "file" in about:
            return words.short_file_name(about["file"])
        return f"damaged entry {os.path.basename(self.folder)}"


@dataclass(frozen=True)
class Pruned:
    """What a prune removed, and what it had to leave."""

    removed: list[ListedEntry]
    in_use: list[ListedEntry]
    abandoned: dict[str, int]  # temporary folders and their sizes


def list_entries(cache: Cache) -> list[ListedEntry]:
    found = []
    for root in filter(None, [cache.own, *cache.shared]):
        entries = layout.part(root, "entries")
        for name in _names_in(entries):
            folder = os.path.join(entries, name)
            if ID.fullmatch(name) and os.path.isdir(folder) and not os.path.islink(folder):
                with suppress(FileNotFoundError):  # another process pruned it meanwhile
                    found.append(_listed(folder, root == cache.own))
    return sorted(found, key=lambda listed: (not listed.is_own, str(listed)))


def _listed(folder: str, is_own: bool) -> ListedEntry:
    entry = read_entry(folder)
    marker = os.path.join(folder, layout.USED)
    return ListedEntry(
        folder,
        entry,
        is_own,
        size=sum(size for size, _ in entry.files.values()) if entry else _size_of(folder),
        last_used=os.path.getmtime(marker if os.path.exists(marker) else folder),
        pinned=os.path.exists(os.path.join(folder, layout.PINNED)),
    )


def prune(cache: Cache, engines: Named, older_than: float | None, everything: bool, dry_run: bool) -> Pruned:
    """Removes the chosen entries of the user's own cache, unless they are in use.

    With no engine, age or `everything`, it removes only abandoned folders and entries that have lost their index.
    """
    own = [listed for listed in list_entries(cache) if listed.is_own]

    def is_chosen(listed: ListedEntry) -> bool:
        if not listed.entry:
            return True
        if engines and not _is_named(listed, engines):
            return False
        if older_than is not None:
            return not listed.pinned and time.time() - listed.last_used >= older_than
        return everything or bool(engines)

    mapped = system.libraries_in_any_process()
    result = Pruned([], [], {folder: _size_of(folder) for folder in abandoned_in(cache.part("tmp"))})
    for listed in filter(is_chosen, own):
        is_mapped = any(path.startswith(os.path.realpath(listed.folder) + os.sep) for path in mapped)
        if not is_mapped and _remove_unless_held(cache, listed.folder, dry_run):
            result.removed.append(listed)
        else:
            result.in_use.append(listed)
    if not dry_run:
        for folder in result.abandoned:
            shutil.rmtree(folder, ignore_errors=True)
        clear_dangling(cache.part("links"))
        locks = cache.part("locks")
        for name in _names_in(locks):
            if _LOCK_NAME.fullmatch(name) and not is_locked(os.path.join(locks, name)):
                with suppress(OSError):
                    os.remove(os.path.join(locks, name))
    return result


def discard(listed: ListedEntry) -> None:
    """Marks an entry as damaged, so that the next start checks all of its bytes.

    A start otherwise rereads only files that have been written to, and would miss damage from a failing disk.
    """
    if listed.is_own:
        mark(listed.folder, layout.DAMAGED)


def _is_named(listed: ListedEntry, engines: Named) -> bool:
    """Returns whether `engines` names every engine that uses this entry.

    An engine with a specifier names only those builds, and not the runtimes that its other builds may need.
    """
    version = as_version(listed.about.get("version")) if listed.about["kind"] == "build" else None
    named = {name for name, versions in engines if not versions or (version and versions.contains(version, True))}
    return _users_of(listed) <= named


def cached_engines(cache: Cache) -> set[str]:
    return {name for listed in list_entries(cache) for name in _users_of(listed) if name}


def _users_of(listed: ListedEntry) -> set[str]:
    """Returns the engines that use an entry. A runtime may serve more engines than the one that fetched it."""
    later = (name.removeprefix(layout.USER) for name in _names_in(listed.folder) if name.startswith(layout.USER))
    return {listed.about.get("engine", ""), *later}


def _remove_unless_held(cache: Cache, folder: str, dry_run: bool) -> bool:
    """Removes an entry unless a process holds it, and returns whether it is gone, or would be in a dry run.

    The entry stays locked until it has been moved away, so that no start can take a lease on it in between.
    """
    with ExitStack() as stack:
        scratch = "" if dry_run else stack.enter_context(cache.workspace())
        with suppress(OSError):
            marker = stack.enter_context(open(os.path.join(folder, layout.USED), "r+b"))
            if system.try_lock(marker.fileno(), True) is False:
                return False
            if system.NAME == "windows":  # Windows refuses to move a folder while any file in it is open
                marker.close()
        if _is_being_published(cache, os.path.basename(folder)):
            return False
        if dry_run:
            return True
        try:
            os.rename(folder, os.path.join(scratch, "pruned"))  # in one step, so that a kill cannot leave half of it
        except FileNotFoundError:
            return True
        except PermissionError:
            if system.NAME == "windows":
                return False
            raise
        return True


def _is_being_published(cache: Cache, entry_id: str) -> bool:
    temporary = cache.part("tmp")
    folders = [os.path.join(temporary, name) for name in _names_in(temporary)]
    publishers = [folder for folder in folders if os.path.exists(os.path.join(folder, layout.PUBLISHING + entry_id))]
    return bool(publishers and set(publishers) - set(abandoned_in(temporary)))


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise FlavormanError("cache-error", f"Cannot read {folder}: {words.cause(error)}.") from None


def _size_of(folder: str) -> int:
    size = 0
    for path, _, files in os.walk(folder):
        for file in files:
            with suppress(OSError):
                size += os.lstat(os.path.join(path, file)).st_size
    return size
