"""Searches the folders where the user's conda client keeps its downloaded packages: its `pkgs_dirs`."""

import os
from collections.abc import Iterator


def copies_of(name: str, folders: list[str]) -> Iterator[str]:
    """Yields each archive or unpacked package of this name. Newer clients sort them into a folder for each channel."""
    for top in folders:
        for folder, inner, files in os.walk(top):
            if name in files or name in inner:
                yield os.path.join(folder, name)
            # The unpacked packages, of which there may be thousands, need not be entered.
            inner[:] = [each for each in inner if not os.path.isdir(os.path.join(folder, each, "info"))]
