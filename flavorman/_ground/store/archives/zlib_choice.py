"""Picks the fastest zlib that is installed. No other module in flavorman makes that choice."""

import zlib
from types import ModuleType
from typing import Any

_WORTH_AN_IMPORT = 1 << 20  # bytes


def zlib_module(size: int = _WORTH_AN_IMPORT) -> ModuleType:
    """Returns isal's zlib if it is installed and `size` bytes are worth its import, and otherwise the standard one.

    isal inflates about three times as fast, but has no wheel for some platforms.
    """
    if size < _WORTH_AN_IMPORT:
        return zlib
    try:
        from isal import isal_zlib
    except ImportError:
        return zlib
    return isal_zlib


def raw_inflater() -> Any:
    """Returns a decompressor for a zip's member. isal's native decompressor copies less than its zlib-like one."""
    if zlib_module() is zlib:
        return zlib.decompressobj(-15)
    from isal.igzip_lib import IgzipDecompressor

    return IgzipDecompressor()
