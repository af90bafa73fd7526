"""Tidies an engine's error message. Some engines put a native backtrace before the cause, or on the same line."""

import re

_LEADING = re.compile(r"(\w+: )?Traceback \(most recent call last\):\n(?:[ \t].*\n)*")
_TRAILING = re.compile(r"[ \t]*\n?(?=Stack trace(?: returned [0-9]+ entries)?:)")


def cause_first(message: str) -> str:
    """Returns the message with its cause first, and any backtrace on the lines after the cause."""
    if leading := _LEADING.match(message):
        cause = message[leading.end() :].strip()
        error_name = leading[1] or ""
        backtrace = leading[0].removeprefix(error_name)
        if cause:
            message = f"{cause}\n{backtrace}".rstrip()
    return _TRAILING.sub("\n", message, count=1)
