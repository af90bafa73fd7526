"""Handles paths inside an artifact, which must never lead out of the folder that the artifact is unpacked in."""

import os
import re


def inner_path(text: str) -> str:
    """Returns the path with plain `/` separators. Raises ValueError if it could lead outside on any system."""
    path = text.replace("\\", "/")
    steps = [step for step in path.split("/") if step not in ("", ".")]
    if path.startswith("/") or ".." in steps or "\0" in path or any(re.match("[A-Za-z]:", s) for s in steps):
        raise ValueError(f"'{text}' leads outside the artifact; use a relative path with no '..'")
    return "/".join(steps)


def on_disk(root: str, inner: str) -> str:
    """Returns the path of an unpacked file.

    The name is stored as UTF-8 whatever the locale, so that processes with different locales can share a cache.
    """
    name = inner if os.name == "nt" else os.fsdecode(inner.encode(errors="surrogateescape"))
    return os.path.join(root, *name.split("/"))
