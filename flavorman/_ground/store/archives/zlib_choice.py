"""The fastest zlib that is installed. Nothing else in flavorman chooses one."""

import zlib
from types import ModuleType
from typing import Any

_WORTH_AN_IMPORT = 1 << 20  # bytes


def zlib_module(size: int = _WORTH_AN_IMPORT) -> ModuleType:
    """Returns isal's, which inflates about three times as fast, where it has a wheel and the data repays its import."""
    if size < _WORTH_AN_IMPORT:
        return zlib
    try:
        from isal import isal_zlib
    except ImportError:
        return zlib
    return isal_zlib


def raw_inflater() -> Any:
    """Returns a decompressor for a zip's member. isal's own copies less than its imitation of zlib's."""
    if zlib_module() is zlib:
        return zlib.decompressobj(-15)
    from isal.igzip_lib import IgzipDecompressor

    return IgzipDecompressor()
