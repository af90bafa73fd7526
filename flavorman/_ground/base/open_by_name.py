"""Finds which file the loader opened for a library's name. Probes use this in their child processes."""

import ctypes
import os
import sys

_LINK_MAP = 2


def file_of(library: ctypes.CDLL) -> str:
    """Returns the path of an open library on Linux. Elsewhere, or if the loader does not say, returns its name."""
    if sys.platform != "linux":
        return library._name
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the file's name
    if ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), _LINK_MAP, ctypes.byref(link_map)):
        return library._name
    return os.path.abspath(os.fsdecode(link_map[1]))
