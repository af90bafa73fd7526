"""Unpacks the wanted files of a zip or tar archive, and refuses an archive that is not safe."""

import errno
import io
import os
import posixpath
import shutil
import stat
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from flavorman._base import words
from flavorman._base.paths import inner_path
from flavorman._store.archives.inflate import LOCAL_HEADER, Written, inflated, write_file, zlib_module
from flavorman._store.archives.selection import Selection
from flavorman._store.faults import Unavailable
from flavorman._store.transfer import CHUNK

# The largest real engine has 25,000 entries and unpacks to 2 GB.
MOST_ENTRIES = 200_000
MOST_BYTES = 32 << 30
_LONGEST_CHAIN = 40


class Unpacked(NamedTuple):
    files: dict[str, tuple[int, int]]  # path: size and CRC-32
    links: dict[str, str]  # path: the file that it leads to, relative to the link


class _Member(NamedTuple):
    name: str
    kind: str  # "file", "folder", "link", "hard link" or "special"
    size: int
    link: str
    extract: Callable[[str], Written]


class _Beating(io.FileIO):
    def __init__(self, path: str, beat: Callable[[], None]) -> None:
        super().__init__(path)
        self._beat = beat

    def readinto(self, buffer: Any) -> int | None:
        self._beat()
        return super().readinto(buffer)


def unpack(
    archive: str,
    root: str,
    selection: Selection,
    early: dict[int, Written] | None = None,
    beat: Callable[[], None] = lambda: None,
) -> Unpacked:
    """`early` holds members that are already inflated; `beat` is called while the work moves on."""
    import lzma
    import tarfile
    import zlib

    os.makedirs(root, exist_ok=True)
    with io.BufferedReader(_Beating(archive, beat)) as file:
        try:
            if file.read(2) != b"PK":
                return _extract(partial(_tar_members, file), root, selection)
            members = partial(_zip_members, zipfile.ZipFile(file), file, early or {})
            for _ in _checked(members()):  # a zip has a directory, so it is refused before anything is written
                pass
            return _extract(members, root, selection)
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            clash = os.path.relpath(error.filename, root)
            raise Unavailable(f"it holds two entries that clash at '{clash}'") from None
        except OSError as error:
            seeks_before_the_start = error.errno == errno.EINVAL and not error.filename
            if error.errno is not None and not seeks_before_the_start:
                raise
            raise Unavailable(f"it is a damaged archive ({words.cause(error)})") from None
        except (
            *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, zlib_module().error),
            *(EOFError, ValueError, RuntimeError, OverflowError),
        ) as error:
            cause = words.cause(error).splitlines()[0].rstrip(":")
            raise Unavailable(f"it is not a whole zip or tar archive ({cause})") from None


def _checked(members: Iterator[_Member]) -> Iterator[_Member]:
    total = 0
    for count, member in enumerate(members, 1):
        total += member.size
        if count > MOST_ENTRIES:
            raise Unavailable(f"it has more entries than the limit of {MOST_ENTRIES}")
        if total > MOST_BYTES:
            raise Unavailable(f"it unpacks to more than the limit of {MOST_BYTES >> 30} GiB")
        if member.kind == "special":
            raise Unavailable(f"it is not safe: '{member.name}' is a device or a pipe")
        try:
            name = inner_path(member.name)
        except ValueError:
            raise Unavailable(f"it is not safe: '{member.name}' would land outside its folder") from None
        target = member.link.replace("\\", "/")
        if member.kind in ("link", "hard link"):
            base = posixpath.dirname(name) if member.kind == "link" else ""
            try:
                target = inner_path(posixpath.normpath(posixpath.join(base, target)))
            except ValueError:
                raise Unavailable(f"it is not safe: the link '{name}' points outside it, at '{target}'") from None
        yield member._replace(name=name, link=target)


def _extract(members: Callable[[], Iterator[_Member]], root: str, selection: Selection) -> Unpacked:
    """No link is made until every file is written, so nothing can be written through one."""
    files: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    present: set[str] = set()

    def write(wanted: Callable[[str], bool]) -> None:
        for member in _checked(members()):
            if member.kind in ("link", "hard link"):
                links[member.name] = member.link
            elif member.kind == "file":
                present.add(member.name)
                if wanted(member.name):
                    path = _place(root, member.name)
                    if member.name in files:  # the later entry wins, as with tar
                        os.remove(path)
                    written = member.extract(path)
                    files[member.name] = written.size, written.crc32

    write(selection.wants)
    ends = {name: _end_of(name, links) for name in links if name not in present}
    folders = {posixpath.dirname(name) for name in files}
    ends = {name: end for name, end in ends.items() if (selection.wants(name) and end in present) or end in folders}
    if oddly_named := (set(ends.values()) & present) - set(files):
        write(oddly_named.__contains__)

    made = {}
    for name, end in ends.items():
        if any(name.startswith(f"{other}/") for other in links):
            raise Unavailable(f"it is not safe: the link '{name}' lies behind another link")
        path, relative = _place(root, name), posixpath.relpath(f"/{end}", f"/{posixpath.dirname(name)}")
        try:
            os.symlink(relative, path)
            made[name] = relative
        except FileExistsError:
            raise
        except OSError:  # Windows and some network file systems have no links
            if end in files:
                shutil.copy(os.path.join(root, end), path)
                files[name] = files[end]
    return Unpacked(files, made)


def _place(root: str, name: str) -> str:
    path = os.path.join(root, *name.split("/"))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def _end_of(name: str, links: dict[str, str]) -> str:
    end = name
    for _ in range(_LONGEST_CHAIN):
        if end not in links:
            return end
        end = links[end]
    raise Unavailable(f"it is not safe: the link '{name}' leads in a circle")


def _chunks(file: IO[bytes], length: int) -> Iterator[bytes]:
    while length > 0 and (chunk := file.read(min(length, CHUNK))):
        length -= len(chunk)
        yield chunk


def _zip_members(archive: zipfile.ZipFile, file: IO[bytes], early: dict[int, Written]) -> Iterator[_Member]:
    def extract(info: zipfile.ZipInfo, path: str) -> Written:
        ready = early.pop(info.header_offset, None)
        if ready and (ready.size, ready.crc32) == (info.file_size, info.CRC):
            os.rename(ready.path, path)
            return ready
        with archive.open(info) as member:  # which also checks the local header
            chunks = _chunks(member, info.file_size)
            if info.compress_type == zipfile.ZIP_DEFLATED:
                file.seek(info.header_offset)
                file.seek(sum(LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))[-2:]), os.SEEK_CUR)
                chunks = inflated(_chunks(file, info.compress_size))
            written = write_file(path, chunks, info.file_size, bool(info.external_attr >> 16 & stat.S_IXUSR))
        if (written.size, written.crc32) != (info.file_size, info.CRC):
            raise zipfile.BadZipFile(f"'{info.filename}' does not match its checksum")
        return written

    for info in archive.infolist():
        kinds = {0: "file", stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
        is_folder = info.filename.endswith("/")  # is_dir() fails on an empty name
        kind = "folder" if is_folder else kinds.get(stat.S_IFMT(info.external_attr >> 16), "special")
        link = archive.open(info).read(4096).decode(errors="replace") if kind == "link" else ""
        yield _Member(info.orig_filename, kind, info.file_size, link, partial(extract, info))


def _tar_members(file: IO[bytes]) -> Iterator[_Member]:
    import tarfile

    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:*") as archive:

        def extract(path: str) -> Written:
            content = archive.extractfile(info)
            assert content
            return write_file(path, _chunks(content, info.size), info.size, bool(info.mode & stat.S_IXUSR))

        for info in archive:
            kinds = {"file": info.isfile(), "folder": info.isdir(), "link": info.issym(), "hard link": info.islnk()}
            kind = next((kind for kind, is_it in kinds.items() if is_it), "special")
            yield _Member(info.name, kind, info.size, info.linkname, extract)
