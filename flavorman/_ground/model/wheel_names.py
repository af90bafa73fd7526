"""Wheels' names. packaging.utils brings subprocess and logging with it, so it gets only the unusual ones."""

import re

_USUAL_FILE = re.compile(
    r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*-[0-9]+(\.[0-9]+)*((a|b|rc|\.post)[0-9]+)?(-[a-z]\w*(\.[a-z]\w*)*){3}\.whl"
)


def project_name(name: str) -> str:
    """As PEP 503 spells it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def check_file_name(file: str) -> None:
    """Raises ValueError with the cause."""
    if not _USUAL_FILE.fullmatch(file):
        from packaging.utils import parse_wheel_filename

        parse_wheel_filename(file)
