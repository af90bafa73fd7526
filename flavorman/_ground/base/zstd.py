"""Zstandard, which Python has from 3.14."""

import importlib
import sys
from typing import Any


def zstd_module() -> Any:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
