"""Follows the downloads that pip and uv report, and shows them as flavorman shows its own."""

import re
from urllib.parse import unquote

from flavorman._ground.base import words
from flavorman._ground.base.stderr import Display
from flavorman._ground.store.progress import Bar

_STARTED = re.compile(r"Downloading (?:\S*/)?(\S+) \(([0-9.]+) ?(\w+)\)")
_ADVANCED = re.compile(r"Progress ([0-9]+) of ([0-9]+)")
_ENDED = re.compile(r"Downloaded (\S+)")
_UNITS = {"kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_SMALLEST_SHOWN = 5e6


class Downloads:
    """Tracks the downloads in one installer's output."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._unfinished: dict[str, int] = {}  # the size of each file
        self._latest = ""
        self._bar: Bar | None = None

    def follow(self, line: str) -> bool:
        """Updates the display from one line of output. Returns whether the line is only a progress count."""
        if advanced := _ADVANCED.fullmatch(line):
            received, total = advanced.groups()
            self._advance(self._latest, int(received), int(total))
        elif started := _STARTED.fullmatch(line):
            file, amount, unit = started.groups()
            self._start(unquote(file), int(float(amount) * _UNITS.get(unit, 1)))
        elif ended := _ENDED.fullmatch(line):
            size = self._unfinished.get(ended[1], 0)
            self._advance(ended[1], size, size)
        return bool(advanced)

    def complete(self) -> None:
        """Marks every download as finished.

        Call it when the installer has succeeded, since an installer does not report the end of every file.
        """
        for file, size in list(self._unfinished.items()):
            self._advance(file, size, size)

    def clear(self) -> None:
        if self._bar:
            self._display.write(self._bar.blank)
            self._bar = None

    def _start(self, file: str, size: int) -> None:
        self.clear()
        self._latest = file
        if file.endswith(".metadata"):
            return
        self._unfinished[file] = size
        if self._display.report:
            self._display.report(file, 0, size)
        elif size >= _SMALLEST_SHOWN:
            self._display.write(words.printable(f"flavorman: downloading {file} ({words.size(size)})") + "\n")

    def _advance(self, file: str, received: int, size: int) -> None:
        if file not in self._unfinished or not received:
            return
        self._unfinished[file] = size
        if received >= size:
            del self._unfinished[file]
        if self._display.report:
            self._display.report(file, received, size)
        elif self._display.terminal and _SMALLEST_SHOWN <= size > received:
            self._bar = self._bar or Bar(size, self._display.terminal)
            self._display.write(self._bar.next_frame(received) or "")
        else:
            self.clear()
