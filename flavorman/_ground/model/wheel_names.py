"""Normalises project names, and validates the file names of wheels.

packaging.utils imports subprocess and logging, so it is used only for unusual file names.
"""

import re

_USUAL_FILE = re.compile(
    r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*-[0-9]+(\.[0-9]+)*((a|b|rc|\.post)[0-9]+)?(-[a-z]\w*(\.[a-z]\w*)*){3}\.whl"
)


def project_name(name: str) -> str:
    """Returns the name in the normal form of PEP 503."""
    return re.sub(r"[-_.]+", "-", name).lower()


def check_file_name(file: str) -> None:
    """Raises ValueError, with the cause, if this is not a valid name for a wheel."""
    if not _USUAL_FILE.fullmatch(file):
        from packaging.utils import parse_wheel_filename

        parse_wheel_filename(file)
