"""Prints text for people and JSON for programs. Text is never read as markup, and control codes are escaped."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

from flavorman._ground.base.words import printable, redacted

_STYLES = {"bold": "1", "good": "1;32", "warning": "1;33", "error": "1;31"}
_KEPT_SPACE = "\0"  # which `printable` has removed from the text
_USUAL_WIDTH, _WIDEST = 80, 110


def emit(document: object) -> None:
    emit_as_it_is(_redacted(document))


def emit_as_it_is(document: object) -> None:
    """Prints JSON without hiding passwords. It is only for values that a program needs exactly as they are."""
    import json

    print(json.dumps(document, indent=2))


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(inner) for inner in value]
    return redacted(value) if isinstance(value, str) else value


def styled(text: str, style: str, stream: TextIO | None = None) -> str:
    plain = (
        os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb" or not (stream or sys.stdout).isatty()
    )
    return text if plain or not style else f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def heading(text: str, style: str = "bold") -> None:
    print(styled(printable(text), style))


def say(text: str, lead: str = "", style: str = "", stream: TextIO | None = None, hang: int | None = None) -> None:
    """Prints wrapped text after a label, `lead`. Paths are never broken, so that they can be copied."""
    stream = stream or sys.stdout
    lead = printable(lead)
    indent = " " * (len(lead) if hang is None else hang)
    lines: list[str] = []
    for paragraph in printable(text).split("\n"):
        if stream is sys.stderr and not stream.isatty():  # in a log, a message is one line
            lines.append((indent if lines else lead) + paragraph)
            continue
        # A command in backticks stays on one line.
        unbroken = re.sub("`[^`]*`", lambda command: command[0].replace(" ", _KEPT_SPACE), paragraph)
        lines += textwrap.wrap(
            unbroken,
            _width(stream),
            initial_indent=indent if lines else lead,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    print(styled(lead, style, stream) + "\n".join(lines)[len(lead) :].replace(_KEPT_SPACE, " "), file=stream)


def verbatim(text: str, stream: TextIO | None = None) -> None:
    """Prints a command or a path on one line, however long, so that it can be copied."""
    print(f"    {printable(text)}".rstrip(), file=stream or sys.stdout)


def fields(pairs: Iterable[tuple[str, str]], indent: int = 0) -> None:
    pairs = list(pairs)
    column = max((len(label) for label, _ in pairs), default=0) + 2
    for label, text in pairs:
        say(text, " " * indent + label.ljust(column))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], indent: int = 2) -> None:
    """Prints aligned columns. Only the last column wraps."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(len(row[column]) for row in cells) + 2 for column in range(len(cells[0]) - 1)] if cells else []
    for row in cells:
        lead = " " * indent + "".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False))
        if header and row is cells[0]:
            heading((lead + row[-1]).rstrip())
        else:
            say(row[-1], lead if row[-1] else lead.rstrip())


def warn(code: str, message: str) -> None:
    sys.stdout.flush()
    say(message, f"warning [{code}]: ", "warning", sys.stderr, hang=2)


def complain(code: str, message: str) -> None:
    sys.stdout.flush()
    say(message, f"error [{code}]: ", "error", sys.stderr, hang=2)


def _width(stream: TextIO) -> int:
    try:
        return min(os.get_terminal_size(stream.fileno()).columns or _USUAL_WIDTH, _WIDEST)
    except (OSError, ValueError):
        return _USUAL_WIDTH
