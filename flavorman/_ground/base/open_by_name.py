"""For probes, in a child: which file the loader took for a name."""

import ctypes
import os
import sys

_LINK_MAP = 2


def file_of(library: ctypes.CDLL) -> str:
    if sys.platform != "linux":
        return library._name
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the file's name
    if ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), _LINK_MAP, ctypes.byref(link_map)):
        return library._name
    return os.path.abspath(os.fsdecode(link_map[1]))
