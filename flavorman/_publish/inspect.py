"""What a library, wheel or archive needs, and which GPUs it has code for."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from flavorman._base.errors import FlavormanError
from flavorman._base.paths import on_disk
from flavorman._binary import elf
from flavorman._binary.library import is_text
from flavorman._store.archives.selection import HEADER_PATTERNS, Selection, is_library
from flavorman._store.faults import Unavailable
from flavorman._survey import Survey, survey

if TYPE_CHECKING:
    from flavorman._store.archives.unpack import Unpacked


class Inspection(NamedTuple):
    survey: Survey
    libraries: dict[str, int]  # in an archive: each library's path and size; a link's is its file's
    not_surveyed: tuple[str, ...] = ()


def inspect_file(path: str, ignore: tuple[str, ...] = ()) -> Inspection:
    if not is_archive(path):
        return Inspection(survey([path]), {})
    with unpacked(path, Selection(ignore=(*ignore, *HEADER_PATTERNS))) as (root, content):
        return inspect_unpacked(root, content)


def is_archive(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith(elf.MAGIC):  # spares a library the import of the archive readers
        return False
    from flavorman._store.archives.members import looks_like_an_archive

    return looks_like_an_archive(start)


@contextmanager
def unpacked(path: str, selection: Selection) -> "Iterator[tuple[str, Unpacked]]":
    """Unpacks to a temporary folder. Errors name the archive in place of that."""
    import tempfile

    from flavorman._store.archives.unpack import unpack

    try:
        with tempfile.TemporaryDirectory(prefix="flavorman-") as root:
            try:
                yield root, unpack(path, root, selection)
            except FlavormanError as error:
                within = error.message.replace(os.path.realpath(root) + os.sep, f"{path}: ")
                raise FlavormanError(error._code, within) from None
    except Unavailable as fault:
        raise FlavormanError("bad-binary", f"Cannot read {path}: {fault}.") from None
    except OSError as error:
        raise FlavormanError(
            "bad-binary", f"Cannot unpack {path} to a temporary folder: {error.strerror}. Set TMPDIR to another."
        ) from None


def inspect_unpacked(
    root: str, content: "Unpacked", only: str | None = None, plugins: Sequence[str] = ()
) -> Inspection:
    """Describes all of its libraries; or `only` that one, with its plugins and what those need."""
    named = {name: on_disk(root, name) for name in [*content.files, *content.links, only or ""] if is_library(name)}
    inner = {name: path for name, path in named.items() if os.path.isfile(path) and not is_text(path)}
    if not inner:
        raise Unavailable("it holds no shared library")
    sizes = {name: os.path.getsize(path) for name, path in inner.items()}
    if not only or only not in inner:
        return Inspection(survey([inner[name] for name in sorted(sizes, key=lambda name: -sizes[name])]), sizes)
    patterns = [posixpath.join(posixpath.dirname(only), plugin) for plugin in plugins]
    starts = [only, *(name for name in inner if any(fnmatchcase(name, pattern) for pattern in patterns))]
    found = survey([inner[name] for name in starts], inner.values())
    return Inspection(found, sizes, tuple(name for name in inner if os.path.realpath(inner[name]) not in found.files))
