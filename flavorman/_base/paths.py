"""Paths inside an artifact, which must never lead out of the folder that it is unpacked in."""

import re


def inner_path(text: str) -> str:
    """The path with plain `/` separators; raises ValueError if it could lead outside on any system."""
    path = text.replace("\\", "/")
    steps = [step for step in path.split("/") if step not in ("", ".")]
    if path.startswith("/") or ".." in steps or "\0" in path or any(re.match("[A-Za-z]:", s) for s in steps):
        raise ValueError(f"'{text}' leads outside the artifact; use a relative path with no '..'")
    return "/".join(steps)
