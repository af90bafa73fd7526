"""Lists the targets in a library's offload bundles, plain or compressed."""

import zlib
from collections.abc import Callable, Iterator
from struct import Struct

from flavorman._ground.accelerators.rocm import targets
from flavorman._ground.base.zstd import zstd_module
from flavorman._ground.binary.reader import ByteReader, Library, Malformed

SECTIONS = (".hip_fatbin", ".hip_fat")  # Windows cuts a section's name at eight letters
EXTERNAL_CODE_SECTION = ".rocm_kpack_ref"  # this section means that the code is in separate files

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_COUNT, _ENTRY = Struct("<Q"), Struct("<QQQ")  # an entry's offset, size and the length of its name
_VERSION = Struct("<4xHH")  # the format's version, and the compression method
# The header by version; from version 2, its field is the bundle's total size.
_SIZES = {1: Struct("<8xI8x"), 2: Struct("<8xI4x8x"), 3: Struct("<8xQ8x8x")}
_ZLIB = 0
_ALIGNMENT, _STEP = 4096, 1 << 16
_MOST_ENTRIES, _LONGEST_NAME, _LONGEST_DIRECTORY = 1024, 256, 1 << 17

ReadAt = Callable[[int, int], bytes]


def read(reader: ByteReader, library: Library) -> Iterator[frozenset[str]]:
    """Yields the targets of each bundle."""
    for start, size in (library.sections[name] for name in SECTIONS if name in library.sections):
        reader.require(start, size, "its GPU code")
        offset, end = start, start + size
        while (offset := _next_bundle(reader, offset, end)) < end:
            if reader.read(offset, len(_COMPRESSED), "a bundle") == _COMPRESSED:
                names, length = _read_compressed(reader, offset, end)
            else:
                names, length = _read_plain(reader, offset, end)
            yield frozenset(filter(None, map(_target_in, names)))
            offset += length


def _next_bundle(reader: ByteReader, offset: int, end: int) -> int:
    """Returns the offset of the next bundle, or `end` if there is none. Bundles are padded, mostly to a page."""
    while offset < end:
        chunk = reader.read(offset, min(_ALIGNMENT + len(_PLAIN), end - offset), "its GPU code")
        if places := [place for place in (chunk.find(_PLAIN), chunk.find(_COMPRESSED)) if place >= 0]:
            return offset + min(places)
        offset += _ALIGNMENT
    return end


def _read_plain(reader: ByteReader, start: int, end: int) -> tuple[list[str], int]:
    """Returns the names of an uncompressed bundle's entries, and its length."""
    names, length = _directory(lambda at, size: reader.read(start + at, size, "a bundle"))
    if start + length > end:
        raise Malformed(f"its GPU code is damaged: no whole bundle at byte {start}")
    return names, length


def _read_compressed(reader: ByteReader, start: int, end: int) -> tuple[list[str], int]:
    """Returns the names of a compressed bundle's entries, and how many bytes to skip to look for the next bundle.

    Only the start of the bundle is decompressed, since that holds the directory.
    """
    version, method = reader.unpack(_VERSION, start, "a bundle")
    if version not in _SIZES:
        raise Malformed(f"its GPU code is compressed in version {version} of the format, which flavorman cannot read")
    header = _SIZES[version]
    length = reader.unpack(header, start, "a bundle")[0] if version > 1 else None
    inflater = zlib.decompressobj() if method == _ZLIB else zstd_module().ZstdDecompressor()
    plain = b""
    stop = min(end, start + length) if length else end
    try:
        for offset in range(start + header.size, stop, _STEP):
            plain += inflater.decompress(reader.read(offset, min(_STEP, stop - offset), "a bundle"), _LONGEST_DIRECTORY)
            if inflater.eof or len(plain) >= _LONGEST_DIRECTORY:
                break
    except (zlib.error, zstd_module().ZstdError):
        raise Malformed(f"its GPU code is damaged: the bundle at byte {start} cannot be inflated") from None
    names, _ = _directory(lambda at, size: plain[at : at + size].ljust(size, b"\xff"))
    return names, max(length or 0, header.size)


def _directory(read_at: ReadAt) -> tuple[list[str], int]:
    """Returns the entries' names, and where the bundle ends."""
    (count,) = _COUNT.unpack(read_at(len(_PLAIN), _COUNT.size))
    if read_at(0, len(_PLAIN)) != _PLAIN or count > _MOST_ENTRIES:
        raise Malformed("its GPU code is damaged: a bundle has no list of entries")
    names, at, end = [], len(_PLAIN) + _COUNT.size, 0
    for _ in range(count):
        offset, size, name_length = _ENTRY.unpack(read_at(at, _ENTRY.size))
        if name_length > _LONGEST_NAME:
            raise Malformed("its GPU code is damaged: a bundle's entry has no name")
        names.append(read_at(at + _ENTRY.size, name_length).decode(errors="replace"))
        at, end = at + _ENTRY.size + name_length, max(end, offset + size)
    return names, max(at, end)


def _target_in(name: str) -> str | None:
    """Returns the target in an entry's name such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-; None if it has none."""
    try:
        return str(targets.parse(name[name.index("gfx") :]))
    except ValueError:  # the host's own entry, or SPIR-V
        return None
