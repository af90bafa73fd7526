"""Some engines put a native backtrace before the cause of an error, or on its line."""

import re

_LEADING = re.compile(r"(\w+: )?Traceback \(most recent call last\):\n(?:[ \t].*\n)*")
_TRAILING = re.compile(r"[ \t]*\n?(?=Stack trace(?: returned [0-9]+ entries)?:)")


def cause_first(message: str) -> str:
    if (leading := _LEADING.match(message)) and message[leading.end() :].strip():
        message = f"{message[leading.end() :].strip()}\n{leading[0].removeprefix(leading[1] or '')}".rstrip()
    return _TRAILING.sub("\n", message, count=1)
