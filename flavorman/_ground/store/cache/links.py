"""Makes folders of links, which show a loader or a shell only the files that it needs, under the right names."""

import hashlib
import os
from contextlib import suppress

from flavorman._ground import receipts
from flavorman._ground.base import recorded, settings
from flavorman._ground.store.cache import layout
from flavorman._ground.system import system


def folder_of_links(targets: dict[str, str]) -> str | None:
    """Returns a folder that has a link of each name to its target; None if there is nowhere to make one."""
    name = hashlib.sha256(ascii(sorted(targets.items())).encode()).hexdigest()[:32]
    cache, private = settings.cache_dir(), system.private_dir()
    if cache:
        folder = os.path.join(layout.part(cache, "links"), name)
        if _fill(folder, targets):
            return folder
    with suppress(OSError):
        os.makedirs(private, 0o700, exist_ok=True)
        folder = os.path.join(private, "links", name)
        if receipts.is_ours(os.lstat(private)) and _fill(folder, targets):
            return folder
    return None


def clear_dangling(parent: str) -> None:
    """Removes the links whose targets have gone, and the folders that this leaves empty."""
    for folder, _, names in os.walk(parent, topdown=False):
        paths = [os.path.join(folder, name) for name in names]
        if dangling := [path for path in paths if os.path.islink(path) and not os.path.exists(path)]:
            with suppress(OSError):
                for path in dangling:
                    os.remove(path)
                os.rmdir(folder)


def _fill(folder: str, targets: dict[str, str]) -> bool:
    """Makes the folder and its links, and returns whether that worked."""
    if not fits_on_a_search_path(folder):
        return False
    try:
        os.makedirs(folder, exist_ok=True)
        for name, target in targets.items():
            link = os.path.join(folder, name)
            if os.path.lexists(link) and not (os.path.islink(link) and os.readlink(link) == target):
                os.remove(link)  # copying the cache has turned the link into a file
            with suppress(FileExistsError):
                os.symlink(target, link)
            recorded.note_identity(link)
    except OSError:
        return False
    return True


def fits_on_a_search_path(folder: str) -> bool:
    """Returns whether a folder's path has no separator of search paths in it.

    A search path has no way to quote one, and glibc splits at semicolons too.
    """
    return os.pathsep not in folder and (system.NAME != "linux" or ";" not in folder)
