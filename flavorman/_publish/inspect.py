"""What a library, wheel or archive needs, and which GPUs it has code for."""

import os
from typing import NamedTuple

from flavorman._base.errors import FlavormanError
from flavorman._survey import Survey, survey

_ARCHIVE_STARTS = (b"PK", b"\x1f\x8b", b"\xfd7zXZ", b"BZh")


class Inspection(NamedTuple):
    survey: Survey
    libraries: dict[str, int]  # in an archive: each library's path and size; a link's is its file's


def inspect_file(path: str, ignore: tuple[str, ...] = ()) -> Inspection:
    if not _is_archive(path):
        return Inspection(survey([path]), {})
    return _inspect_archive(path, ignore)


def _is_archive(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(262)
    return start.startswith(_ARCHIVE_STARTS) or start[257:] == b"ustar"


def _inspect_archive(path: str, ignore: tuple[str, ...]) -> Inspection:
    import tempfile

    from flavorman._store.archives.selection import HEADER_PATTERNS, Selection, is_library
    from flavorman._store.archives.unpack import unpack
    from flavorman._store.faults import Unavailable

    try:
        with tempfile.TemporaryDirectory(prefix="flavorman-") as root:
            content = unpack(path, root, Selection(ignore=(*ignore, *HEADER_PATTERNS)))
            inner = {name: os.path.join(root, name) for name in [*content.files, *content.links] if is_library(name)}
            if not inner:
                raise Unavailable("it holds no shared library")
            sizes = {name: os.path.getsize(file) for name, file in inner.items()}
            try:
                return Inspection(survey([inner[name] for name in sorted(sizes, key=lambda n: -sizes[n])]), sizes)
            except FlavormanError as error:
                within = error.message.replace(os.path.realpath(root) + os.sep, f"{path}: ")
                raise FlavormanError(error._code, within) from None
    except Unavailable as fault:
        raise FlavormanError("bad-binary", f"Cannot read {path}: {fault}.") from None
    except OSError as error:
        raise FlavormanError(
            "bad-binary", f"Cannot unpack {path} to a temporary folder: {error.strerror}. Set TMPDIR to another."
        ) from None
