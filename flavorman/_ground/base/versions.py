"""Compares the dotted version numbers of drivers, toolkits and system libraries, which do not follow PEP 440."""

import re
from functools import lru_cache


def is_dotted(text: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})*", text) is not None


@lru_cache(maxsize=1024)
def parts(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def major(version: str) -> int:
    return parts(version)[0]


def older(have: str | None, want: str | None) -> bool:
    """Returns whether `have` is certainly older than `want`. An unknown version, or part of one, is not older."""
    if have is None or want is None:
        return False
    ours, theirs = parts(have), parts(want)
    known = min(len(ours), len(theirs))
    return ours[:known] < theirs[:known]


def newest(*versions: str | None) -> str | None:
    return max((version for version in versions if version), key=parts, default=None)
