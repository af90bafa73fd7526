"""The fastest zlib that is installed."""

from types import ModuleType


def zlib_module() -> ModuleType:
    """isal inflates about three times as fast, where it has a wheel."""
    try:
        from isal import isal_zlib
    except ImportError:
        import zlib

        return zlib
    return isal_zlib
