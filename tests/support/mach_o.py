"""The headers of macOS libraries, written by hand. They can be read, but hold no code."""

import struct

_PROCESSORS = {"arm64": 0x0100000C, "x86_64": 0x01000007}
_LINKS_TO, _OWN_NAME, _SEARCH_PATH, _BUILD_VERSION = 0xC, 0xD, 0x8000001C, 0x32
_MAY_LINK_TO = 0x80000018


def _with_text(command, text, start):
    size = (start + len(text)) // 8 * 8 + 8
    return (struct.pack("<III", command, size, start).ljust(start, b"\0") + text.encode()).ljust(size, b"\0")


def dylib(name, links=(), frameworks=(), weakly=(), arch="arm64", macos=11):
    """As conda builds them: each library is found through @rpath, which is its own folder."""
    paths = [f"@rpath/{each}" for each in links] + ["/usr/lib/libSystem.B.dylib"]
    paths += [f"/System/Library/Frameworks/{each}.framework/Versions/A/{each}" for each in frameworks]
    commands = [_with_text(_OWN_NAME, f"@rpath/{name}", 24), _with_text(_SEARCH_PATH, "@loader_path/", 12)]
    commands += [struct.pack("<6I", _BUILD_VERSION, 24, 1, macos << 16, macos << 16, 0)]
    commands += [_with_text(_LINKS_TO, path, 24) for path in paths]
    commands += [_with_text(_MAY_LINK_TO, f"/System/Library/Frameworks/{each}.framework/{each}", 24) for each in weakly]
    header = struct.pack("<8I", 0xFEEDFACF, _PROCESSORS[arch], 0, 6, len(commands), sum(map(len, commands)), 0, 0)
    return header + b"".join(commands)
