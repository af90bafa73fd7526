"""Searches a library's constant data for strings that show what it may open or do at run time."""

import re
from collections.abc import Collection, Iterator

from flavorman._ground.binary.library import reading
from flavorman._ground.binary.reader import Library

_SECTIONS = (".rodata", ".lrodata", ".rdata")  # prefixes of the names of the sections that hold constant data
_STEP, _OVERLAP = 1 << 22, 256
_ENDINGS = {"linux": ".so", "windows": ".dll", "macos": ".dylib"}
_LAST_PART_OF_A_PATH = re.compile(r"(?:^|[/\\])([\w+-]+(?:\.[\w+-]+)+)$")


def library_names_in(path: str, library: Library) -> set[str]:
    """Returns the library names that a library holds as whole strings, and not as parts of messages."""
    names = map(_LAST_PART_OF_A_PATH.search, _strings_with(_ENDINGS[library.os], path, library))
    return {name[1] for name in names if name}


def string_like(pattern: re.Pattern[str], part: str, path: str, library: Library) -> str | None:
    """Returns the first whole string in a library that matches the pattern.

    Only strings that contain `part` are tried, which is far quicker.
    """
    return next(filter(pattern.fullmatch, _strings_with(part, path, library)), None)


def texts_among(texts: Collection[str], path: str, library: Library) -> set[str]:
    """Returns the members of `texts` that occur in a library's constant data."""
    return {text for chunk in _chunks_of(path, library) for text in texts if text.encode() in chunk}


def _strings_with(part: str, path: str, library: Library) -> Iterator[str]:
    """Yields the NUL-terminated strings that contain `part`."""
    for chunk in _chunks_of(path, library):
        for place in _places_of(part.encode(), chunk):
            start = chunk.rfind(0, max(0, place - _OVERLAP), place) + 1
            end = chunk.find(0, place, place + _OVERLAP)
            if end > 0 and (start > 0 or place < _OVERLAP):
                yield chunk[start:end].decode(errors="replace")


def _chunks_of(path: str, library: Library) -> Iterator[bytes]:
    """Yields a library's constant data in overlapping chunks.

    A file whose sections are not listed, as on macOS, is yielded whole.
    """
    with reading(path) as reader:
        spans = [span for name, span in library.sections.items() if name.startswith(_SECTIONS)]
        is_listed = library.sections and library.os != "macos"
        for start, size in spans if is_listed else [(0, reader.size)]:
            for offset in range(start, start + size, _STEP):
                yield reader.read(offset, min(_STEP + 2 * _OVERLAP, start + size - offset), "its data")


def _places_of(text: bytes, chunk: bytes) -> Iterator[int]:
    place = chunk.find(text)
    while place >= 0:
        yield place
        place = chunk.find(text, place + 1)
