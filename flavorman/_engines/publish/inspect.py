"""Finds what a library, wheel or archive needs, and which GPUs it has code for."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.paths import on_disk
from flavorman._ground.base.system_libraries import comparable, original_name
from flavorman._ground.binary import elf
from flavorman._ground.binary.library import is_text, read_library
from flavorman._ground.libraries.survey import Survey, survey, survey_needs
from flavorman._ground.store.archives.selection import HEADER_PATTERNS, MemberFilter, is_library, matches
from flavorman._ground.store.faults import Unavailable

if TYPE_CHECKING:
    from flavorman._ground.store.archives.unpack import Unpacked

_MODULES = ("*.so", "*.pyd")
_MANY_LIBRARIES = 200  # With this many libraries or more, `links_of` is worked out only for the library that was named.


class Inspection(NamedTuple):
    """What was found in a library, or in the libraries of an archive."""

    survey: Survey
    libraries: dict[str, int]  # the size of each library in an archive, by path; a link has the size of its target
    not_surveyed: tuple[str, ...] = ()
    # The path under which to list each library.
    by_soname: dict[str, str] = {}  # noqa: RUF012
    # The sonames that each library needs in order to load, by the library's path.
    links_of: dict[str, list[str]] = {}  # noqa: RUF012


def inspect_file(path: str) -> Inspection:
    if not is_archive(path):
        return Inspection(survey([path]), {})
    with unpacked(path, MemberFilter(ignore=HEADER_PATTERNS)) as (root, content):
        return inspect_unpacked(root, content)


def survey_with_modules(path: str, ignore: tuple[str, ...] = ()) -> Survey:
    """Surveys a library or an archive, including any Python extension modules in it.

    Unlike an engine's build, a wheel may have its GPU code in such a module.
    """
    if not is_archive(path):
        return survey([path])
    with unpacked(path, MemberFilter(keep=_MODULES, ignore=(*ignore, *HEADER_PATTERNS))) as (root, content):
        names = [name for name in [*content.files, *content.links] if is_library(name) or matches(name, _MODULES)]
        files = [on_disk(root, name) for name in names if not matches(name, (*ignore, "._*"))]
        files = sorted((each for each in files if os.path.isfile(each) and not is_text(each)), key=os.path.getsize)
        if not files:
            raise Unavailable("it holds no shared library")
        # Vendor libraries that the wheel bundles have their own GPU targets, which say nothing about the wheel's code.
        own = [each for each in files if not registry.is_vendor_library(original_name(os.path.basename(each)))]
        return survey((own or files)[::-1], files)


def is_archive(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith(elf.MAGIC):  # avoids importing the archive readers for a library
        return False
    from flavorman._ground.store.archives.members import looks_like_an_archive

    return looks_like_an_archive(start)


@contextmanager
def unpacked(path: str, member_filter: MemberFilter) -> "Iterator[tuple[str, Unpacked]]":
    """Unpacks an archive to a temporary folder, and yields the folder and its content.

    Error messages name the archive in place of that folder.
    """
    import tempfile

    from flavorman._ground.store.archives.unpack import unpack

    try:
        with tempfile.TemporaryDirectory(prefix="flavorman-") as root:
            try:
                yield root, unpack(path, root, member_filter)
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
    """Inspects all libraries of an unpacked archive, or `only` one library with its plugins and their dependencies."""
    named = {name: on_disk(root, name) for name in [*content.files, *content.links, only or ""] if is_library(name)}
    libraries = {name: path for name, path in named.items() if os.path.isfile(path) and not is_text(path)}
    if not libraries:
        raise Unavailable("it holds no shared library")
    sizes = {name: os.path.getsize(path) for name, path in libraries.items()}
    by_soname = _by_soname(libraries)
    links_of = {
        name: survey_needs(libraries[name], libraries.values())
        for name in libraries
        if name == only or len(libraries) < _MANY_LIBRARIES
    }
    if not only or only not in libraries:
        everything = survey([libraries[name] for name in sorted(sizes, key=lambda name: -sizes[name])])
        return Inspection(everything, sizes, (), by_soname, links_of)
    patterns = [posixpath.normpath(posixpath.join(posixpath.dirname(only), plugin)) for plugin in plugins]
    starts = [only, *(name for name in libraries if any(fnmatchcase(name, pattern) for pattern in patterns))]
    found = survey([libraries[name] for name in starts], libraries.values())
    others = tuple(name for name in libraries if os.path.realpath(libraries[name]) not in found.files)
    return Inspection(found, sizes, others, by_soname, links_of)


def libraries_by_soname(archive: str) -> dict[str, str]:
    """Returns the path of each library in an archive, by soname. The result is empty if it has no library."""
    with unpacked(archive, MemberFilter(ignore=HEADER_PATTERNS)) as (root, content):
        paths = {name: on_disk(root, name) for name in [*content.files, *content.links] if is_library(name)}
        return _by_soname({name: path for name, path in paths.items() if os.path.isfile(path) and not is_text(path)})


def _by_soname(libraries: dict[str, str]) -> dict[str, str]:
    """Picks one path for each soname: the file or link that is named as the soname, or else the file itself."""
    found: dict[str, str] = {}
    for name in sorted(libraries, key=len, reverse=True):
        try:
            soname = comparable(read_library(libraries[name]).soname or posixpath.basename(name))
        except FlavormanError:
            continue
        if soname not in found or comparable(posixpath.basename(name)) == soname:
            found[soname] = name
    return found
