"""Unpacks the wanted files of a zip or tar archive, with the links that lead to them."""

import errno
import os
import posixpath
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.base import words
from flavorman._ground.base.paths import on_disk
from flavorman._ground.store.archives.inflate import Written
from flavorman._ground.store.archives.selection import MemberFilter
from flavorman._ground.store.archives.zlib_choice import zlib_module
from flavorman._ground.store.faults import Unavailable

if TYPE_CHECKING:
    from flavorman._ground.store.archives.members import Archive, Member


class Unpacked(NamedTuple):
    """The files and links that were unpacked."""

    files: dict[str, tuple[int, int]]  # path: size and CRC-32
    links: dict[str, str]  # path: the file or folder that it leads to, relative to the link


def unpack(
    archive: str,
    root: str,
    selection: MemberFilter,
    early: dict[int, Written] | None = None,
    beat: Callable[[], None] = lambda: None,
) -> Unpacked:
    """Unpacks the selected files under `root`. Raises Unavailable if the archive is damaged or unsafe.

    `early` holds the members that are already inflated. `beat` is called whenever the work makes progress.
    """
    from flavorman._ground.store.archives.members import Archive

    os.makedirs(root, exist_ok=True)
    with Archive(archive, early or {}, beat) as opened:
        try:
            return _Unpacking(opened, root, beat).run(selection)
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            clash = os.path.relpath(error.filename2 or error.filename, root)
            raise Unavailable(f"it holds two entries that clash at '{clash}'") from None
        except OSError as error:
            seeks_before_the_start = error.errno == errno.EINVAL and not error.filename
            if error.errno is not None and not seeks_before_the_start:
                raise
            raise Unavailable(f"it is a damaged archive ({words.cause(error)})") from None
        except MemoryError:
            raise Unavailable("it is damaged, or takes more memory to unpack than this job has") from None
        except _errors_of_readers() as error:
            cause = words.cause(error).splitlines()[0].rstrip(":")
            raise Unavailable(f"it is not a complete zip or tar archive ({cause})") from None


def _errors_of_readers() -> tuple[type[Exception], ...]:
    """Returns the exception types that the archive readers raise.

    They have no common base, and a Python may lack some of the modules.
    """
    names = {
        "zipfile": "BadZipFile",
        "tarfile": "TarError",
        "zlib": "error",
        "lzma": "LZMAError",
        "compression.zstd": "ZstdError",
        "backports.zstd": "ZstdError",
    }
    of_modules = [getattr(sys.modules[module], name) for module, name in names.items() if sys.modules.get(module)]
    return *of_modules, zlib_module().error, EOFError, ValueError, RuntimeError, OverflowError


class _Unpacking:
    """One run of unpacking. No link is made until every file is written, so nothing can be written through a link."""

    def __init__(self, archive: "Archive", root: str, beat: Callable[[], None]) -> None:
        from flavorman._ground.store.archives.tree import Tree

        self._archive, self._root, self._beat = archive, root, beat
        self._tree = Tree()
        self._files: dict[str, tuple[int, int]] = {}
        self._written: dict[int, str] = {}  # the path of each entry that is on disk, by its number

    def run(self, selection: MemberFilter) -> Unpacked:
        tree = self._tree
        self._write_while_listing(selection)

        # Only now that all links are known can the other wanted files be found: those that a wanted name leads to.
        behind_links = [_through_links(pattern, tree.end_of) for pattern in selection.keep]
        selection = selection._replace(keep=tuple(dict.fromkeys([*selection.keep, *behind_links])))
        ends = {link: tree.end_of(link) for link in tree.links}
        to_files = {link: end for link, end in ends.items() if end in tree.files and selection.wants(link)}
        wanted = dict.fromkeys([*filter(selection.wants, tree.files), *to_files.values()])
        self._write_the_rest({tree.files[path]: path for path in wanted if tree.files[path] not in self._written})

        links = to_files | {path: path for path in wanted if path not in self._files}  # the latter are hard links
        links = {link: self._written[tree.files[end]] for link, end in links.items()}
        links |= _links_to_folders_of([*self._files, *links], ends)
        return Unpacked(self._files, self._make_links(links))

    def _write_while_listing(self, selection: MemberFilter) -> None:
        """Lists the archive, and writes the files that are wanted under their own names.

        They are written in this first pass because a tar can only be read from its start.
        """
        numbers: dict[str, int] = {}
        for number, member in enumerate(self._archive.members()):
            path = self._tree.add(number, member)
            if path in self._files and self._tree.files.get(path) != numbers[path]:
                os.remove(on_disk(self._root, path))
                del self._files[path], self._written[numbers[path]]
            if member.kind == "file" and selection.wants(path):
                self._write(number, member, path)
                numbers[path] = number

    def _write_the_rest(self, paths: dict[int, str]) -> None:
        if paths:
            for number, member in enumerate(self._archive.members()):
                if number in paths:
                    self._write(number, member, paths[number])

    def _write(self, number: int, member: "Member", path: str) -> None:
        written = member.extract(self._prepare_path(path))
        self._files[path], self._written[number] = (written.size, written.crc32), path

    def _make_links(self, links: dict[str, str]) -> dict[str, str]:
        """Makes the links, and returns those that were made. Where links are unsupported, a file is copied instead."""
        # All folders are made first. A link with the name of one of them then clashes, and no path can lead through it.
        places = {link: self._prepare_path(link) for link in links}
        made = {}
        for link, end in links.items():
            self._beat()
            relative = posixpath.relpath(f"/{end}", f"/{posixpath.dirname(link)}")
            try:
                os.symlink(on_disk("", relative), places[link], target_is_directory=end not in self._files)
                made[link] = relative
            except FileExistsError:
                raise
            except OSError:  # Windows and some network file systems have no links
                if end in self._files:
                    shutil.copy(on_disk(self._root, end), places[link])
                    self._files[link] = self._files[end]
        return made

    def _prepare_path(self, inner: str) -> str:
        path = on_disk(self._root, inner)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path


def _through_links(pattern: str, end_of: Callable[[str], str]) -> str:
    folder, name = posixpath.split(pattern)
    return posixpath.join(end_of(folder), name)


def _links_to_folders_of(kept: Iterable[str], ends: dict[str, str]) -> dict[str, str]:
    """Picks the links that lead to a folder that holds something kept, even if that is only another such link."""
    leading_to = defaultdict(list)
    for link, end in ends.items():
        leading_to[end].append(link)
    found: dict[str, str] = {}
    folders, waiting = set(), list(kept)
    while waiting:
        folder = posixpath.dirname(waiting.pop())
        if folder not in folders:
            folders.add(folder)
            found |= dict.fromkeys(leading_to[folder], folder)
            waiting += [folder, *leading_to[folder]]
    return found
