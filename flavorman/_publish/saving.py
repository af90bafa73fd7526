"""Replaces a text file in one step, so that a failure loses nothing."""

import os
import shutil
from contextlib import suppress


def save_text(path: str, text: str) -> None:
    path = os.path.realpath(path)
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "x", encoding="utf-8", newline="\n") as file:
            file.write(text)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)
