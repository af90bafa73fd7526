"""Versions of engines and packages, as PEP 440 has them."""

from packaging.version import InvalidVersion, Version


def as_version(text: str | None) -> Version | None:
    try:
        return Version(text or "")
    except InvalidVersion:
        return None
