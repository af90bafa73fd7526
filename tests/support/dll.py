"""Windows DLLs, written by hand. Their tables can be read, but they hold no code."""

import struct

_PAGE, _BASE = 0x1000, 0x180000000
_EXPORTS, _IMPORTS, _DELAYED = 0, 1, 13


class _Data:
    """The first section, which starts at the second page both in the file and in memory."""

    def __init__(self):
        self.content = b"\0" * 8

    def add(self, chunk):
        address = _PAGE + len(self.content)
        self.content += chunk + bytes(8 - len(chunk) % 8)
        return address

    def add_array(self, kind, values):
        return self.add(b"".join(struct.pack(f"<{kind}", value) for value in (*values, 0)))

    def add_names(self, names):
        return self.add_array("Q", [self.add(b"\0\0" + name.encode()) for name in names])


def dll(imports=(), delayed=(), exports=(), gpu_code=b"", text=b""):
    """`imports` and `delayed` have, by DLL, the names of the functions that it calls."""
    data, directories = _Data(), [(0, 0)] * 16
    data.add(text)
    entries = [
        struct.pack("<I8xII", data.add_names(names), data.add(name.encode()), data.add_names(names))
        for name, names in {"KERNEL32.dll": ["GetLastError"], **dict(imports)}.items()
    ]
    directories[_IMPORTS] = data.add(b"".join(entries) + bytes(20)), 20 * len(entries) + 20
    entries = [
        struct.pack(
            "<5I12x", 1, data.add(name.encode()), data.add(bytes(8)), data.add_names(names), data.add_names(names)
        )
        for name, names in dict(delayed).items()
    ]
    if entries:
        directories[_DELAYED] = data.add(b"".join(entries) + bytes(32)), 32 * len(entries) + 32
    if exports:
        names, count = [data.add(name.encode()) for name in sorted(exports)], len(exports)
        tables = data.add_array("I", [_PAGE] * count), data.add_array("I", names), data.add_array("H", range(count))
        directories[_EXPORTS] = data.add(struct.pack("<16x6I", 1, count, count, *tables)), 40

    headers, body = b"", b""
    for name, content in ((b".rdata", data.content), (b".nv_fatb", gpu_code)):
        if content:
            padded, start = content + bytes(-len(content) % _PAGE), _PAGE + len(body)
            headers += struct.pack("<8s4I12xI", name, len(padded), start, len(padded), start, 0x40000040)
            body += padded
    optional = struct.pack("<H22xQII16xII44xI", 0x20B, _BASE, _PAGE, _PAGE, _PAGE + len(body), _PAGE, len(directories))
    optional += b"".join(struct.pack("<II", *each) for each in directories)
    file_header = struct.pack("<4sHH12xHH", b"PE", 0x8664, len(headers) // 40, len(optional), 0x2022)
    return (struct.pack("<2s58xI", b"MZ", 64) + file_header + optional + headers).ljust(_PAGE, b"\0") + body
