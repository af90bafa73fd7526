"""Parses the PEP 440 versions of engines and packages."""

from packaging.version import InvalidVersion, Version


def as_version(text: str | None) -> Version | None:
    """Returns the parsed version; None if the text is missing or is not a version."""
    try:
        return Version(text or "")
    except InvalidVersion:
        return None
