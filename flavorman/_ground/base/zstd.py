"""Imports Zstandard: from the standard library on Python 3.14 and later, and from its backport before that."""

import importlib
import sys
from typing import Any


def zstd_module() -> Any:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
