"""Lists the entries of a zip or tar archive, and refuses one that is too large or not safe."""

import io
import os
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, Literal, NamedTuple

from flavorman._ground.base.paths import inner_path
from flavorman._ground.base.zstd import zstd_module
from flavorman._ground.store.archives.inflate import LOCAL_HEADER, Written, inflated, write_file
from flavorman._ground.store.faults import Unavailable
from flavorman._ground.store.transfer import CHUNK

# The largest real engine has 25,000 entries and unpacks to 2 GB.
MOST_ENTRIES = 200_000
MOST_BYTES = 32 << 30
_LARGEST_DIRECTORY = 128 << 20
_LARGEST_EXTENDED_HEADER = 1 << 20

_ZIP_STARTS = (b"PK\3\4", b"PK\5\6", b"PK\7\x08", b"PK00")
_COMPRESSED_STARTS = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh")
_DIRECTORY_RECORD, _NAME_IS_UTF8 = b"PK\1\2", 0x800
_EXTENDED_HEADERS = (b"L", b"K", b"x", b"X", b"g")
_VOLUME_LABEL, _FOLDER_OF_A_BACKUP = b"V", b"D"

Kind = Literal["file", "folder", "link", "hard link", "special"]


class Member(NamedTuple):
    """One entry of an archive. `extract` writes its content to a path."""

    name: str
    kind: Kind
    size: int
    link: str
    extract: Callable[[str], Written]


def looks_like_an_archive(start: bytes) -> bool:
    """Returns whether a file's first 512 bytes are those of a zip, a tar or a compressed file."""
    return start.startswith(_ZIP_STARTS + _COMPRESSED_STARTS) or _is_tar_header(start)


def _is_tar_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


class _HeartbeatFile(io.FileIO):
    """A file that calls `beat` on every read."""

    def __init__(self, path: str, beat: Callable[[], None]) -> None:
        super().__init__(path)
        self._beat = beat

    def readinto(self, buffer: Any) -> int | None:
        self._beat()
        return super().readinto(buffer)


class Archive(io.BufferedReader):
    """An open zip, tar or conda archive.

    `early` holds the members that are already inflated. `beat` is called whenever the work makes progress.
    """

    def __init__(self, path: str, early: dict[int, Written], beat: Callable[[], None]) -> None:
        super().__init__(_HeartbeatFile(path, beat))
        self._early = early
        self._zip: zipfile.ZipFile | None = None
        self._is_reading_directory = False

    def members(self) -> Iterator[Member]:
        self.seek(0)
        start = self.read(tarfile.BLOCKSIZE)
        if _is_tar_header(start) or not start.startswith(_ZIP_STARTS):
            return _checked(_tar_members(self))
        if not self._zip:
            self._is_reading_directory = True
            self._zip = zipfile.ZipFile(self)
            self._is_reading_directory = False
        if payload := _conda_payload(self._zip):
            return _checked(_tar_members(zstd_module().open(self._zip.open(payload)), "r|"))
        # A zip has a directory, so all its entries are checked before anything is written.
        return iter(list(_checked(_zip_members(self._zip, self, self._early))))

    def read(self, size: int | None = -1, /) -> bytes:
        """Reads from the file, and enforces the limits on a zip's directory.

        zipfile reads the directory in one piece, so its entries can be counted before any is parsed.
        """
        if self._is_reading_directory and (size or 0) > _LARGEST_DIRECTORY:
            raise Unavailable(f"its list of entries is larger than the limit of {_LARGEST_DIRECTORY >> 20} MiB")
        data = super().read(size)
        if self._is_reading_directory and data.count(_DIRECTORY_RECORD) > MOST_ENTRIES:
            raise _too_many()
        return data


def _conda_payload(archive: zipfile.ZipFile) -> str | None:
    """Returns the name of the compressed tar that holds a .conda file's content; None for any other zip."""
    names = archive.namelist()
    payloads = [name for name in names if name.startswith("pkg-") and name.endswith(".tar.zst")]
    return payloads[0] if "metadata.json" in names and len(payloads) == 1 else None


def _too_many() -> Unavailable:
    return Unavailable(f"it has more entries than the limit of {MOST_ENTRIES}")


def _checked(members: Iterator[Member]) -> Iterator[Member]:
    """Yields the members with normalised names. Raises Unavailable for an unsafe one, or if a limit is passed."""
    total = 0
    for count, member in enumerate(members, 1):
        total += member.size
        if count > MOST_ENTRIES:
            raise _too_many()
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
                inner_path(posixpath.normpath(posixpath.join(base, target)))
            except ValueError:
                raise Unavailable(f"it is not safe: the link '{name}' points outside it, at '{target}'") from None
        if name:
            yield member._replace(name=name, link=target)


def _chunks(file: IO[bytes], length: int) -> Iterator[bytes]:
    while length > 0 and (chunk := file.read(min(length, CHUNK))):
        length -= len(chunk)
        yield chunk


def _zip_members(archive: zipfile.ZipFile, file: IO[bytes], early: dict[int, Written]) -> Iterator[Member]:
    def extract(info: zipfile.ZipInfo, path: str) -> Written:
        ready = early.pop(info.header_offset, None)
        if ready and (ready.size, ready.crc32) == (info.file_size, info.CRC):
            os.rename(ready.path, path)
            return ready
        with archive.open(info) as member:  # opening the member also checks its local header
            chunks = _chunks(member, info.file_size)
            if info.compress_type == zipfile.ZIP_DEFLATED:
                file.seek(info.header_offset)
                *_, name_length, extra_length = LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))
                file.seek(name_length + extra_length, os.SEEK_CUR)
                chunks = inflated(_chunks(file, info.compress_size))
            written = write_file(path, chunks, info.file_size, bool(info.external_attr >> 16 & stat.S_IXUSR))
        if (written.size, written.crc32) != (info.file_size, info.CRC):
            raise zipfile.BadZipFile(f"'{info.filename}' does not match its checksum")
        return written

    kinds: dict[int, Kind] = {0: "file", stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    for info in archive.infolist():
        is_folder = info.filename.endswith(("/", "\\"))  # is_dir() fails on an empty name
        kind = "folder" if is_folder else kinds.get(stat.S_IFMT(info.external_attr >> 16), "special")
        link = archive.open(info).read(4096).decode(errors="replace") if kind == "link" else ""
        yield Member(_zip_name(info), kind, info.file_size, link, partial(extract, info))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Returns a member's name, decoded as UTF-8 where that is possible.

    Info-ZIP and macOS write UTF-8 without flagging it, and zipfile then decodes it with the DOS code page.
    """
    if info.flag_bits & _NAME_IS_UTF8:
        return info.orig_filename
    try:
        return info.orig_filename.encode("cp437").decode()
    except UnicodeError:
        return info.orig_filename


class _TarInfo(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """Refuses a header with an impossible size. This is tarfile's hook for subclasses.

        tarfile would read an extended header into memory, whatever size it claims.
        """
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _LARGEST_EXTENDED_HEADER):
            raise Unavailable(f"it is a damaged archive (a header claims {self.size} bytes)")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(file: IO[bytes], mode: Literal["r:*", "r|"] = "r:*") -> Iterator[Member]:
    file.seek(0)
    with tarfile.open(fileobj=file, mode=mode, tarinfo=_TarInfo, encoding="utf-8") as archive:

        def extract(info: tarfile.TarInfo, path: str) -> Written:
            content = archive.extractfile(info)
            assert content
            return write_file(path, _chunks(content, info.size), info.size, bool(info.mode & stat.S_IXUSR))

        for info in archive:
            name = "" if info.type == _VOLUME_LABEL else info.name
            yield Member(name, _tar_kind(info), info.size, info.linkname, partial(extract, info))


def _tar_kind(info: tarfile.TarInfo) -> Kind:
    if info.isdir() or info.type in (_FOLDER_OF_A_BACKUP, _VOLUME_LABEL):
        return "folder"
    if info.isfile():
        return "file"
    if info.issym():
        return "link"
    return "hard link" if info.islnk() else "special"
