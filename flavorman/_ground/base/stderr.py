"""Writes to the caller's standard error, which may be any object, or None."""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple

OnProgress = Callable[[str, int, int], object]  # takes a file's name, its bytes so far and its total bytes


class Terminal(NamedTuple):
    columns: int
    encoding: str
    has_colour: bool


class Display(NamedTuple):
    """The destination of progress reports."""

    write: Callable[[str], None]
    terminal: Terminal | None
    report: OnProgress | None = None  # the caller's own callback, which replaces `write` and `terminal`


def write(text: str) -> None:
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except Exception:  # a stream that fails must not fail the load
        pass


def terminal() -> Terminal | None:
    """Describes the terminal on standard error; None if there is none, or it is a dumb one."""
    try:
        if not sys.stderr.isatty():
            return None
        columns, encoding = os.get_terminal_size(sys.stderr.fileno()).columns, str(sys.stderr.encoding)
    except Exception:
        return None
    if os.environ.get("TERM") == "dumb":
        return None
    return Terminal(columns or 80, encoding, has_colour="TERM" in os.environ and not os.environ.get("NO_COLOR"))


def own_display() -> Display:
    """Returns a display on this process's standard error."""
    return Display(write, terminal())
