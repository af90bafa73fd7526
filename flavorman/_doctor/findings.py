"""What the doctor reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    severity: str  # "problem" makes the command exit 1; "note" does not
    code: str
    message: str  # ends with the fix


def problem(code: str, message: str) -> Finding:
    return Finding("problem", code, message)


def note(code: str, message: str) -> Finding:
    return Finding("note", code, message)
