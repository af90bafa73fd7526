"""Reads a header as text."""

import json


def header_text(path: str) -> str:
    """Old headers have Latin-1 in their comments, so bytes that are not text are replaced and not refused."""
    with open(path, "rb") as file:
        data = file.read()
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")
