"""Reads a header as text."""

import json


def header_text(path: str) -> str:
    """Returns a header's text, with Unix line endings.

    Old headers have Latin-1 in their comments, so bytes that cannot be decoded are replaced and not refused.
    """
    with open(path, "rb") as file:
        data = file.read()
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")
