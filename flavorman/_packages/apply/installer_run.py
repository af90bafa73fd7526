"""Runs pip or uv, shows its progress, and says why it failed."""

import os
import queue
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping
from typing import IO

from flavorman._ground.base import heartbeat, log, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._packages.apply.downloads import Downloads
from flavorman._packages.apply.installers import Command

_SECONDS_BETWEEN_BEATS = 0.2
_DISK_FULL = re.compile(r"No space left|quota exceeded|not enough space", re.IGNORECASE)
_UNREACHABLE = re.compile(r"connection broken by|Failed to (fetch|download)|error sending|HTTP error|ConnectionPool")
_UNRESOLVED = re.compile(r"No matching distribution|ResolutionImpossible|No solution found")
_INFORMATIVE = re.compile(r"ERROR: (?!Could not find a version|ResolutionImpossible|Exception:)|The user requested")


class InstallerFailed(Exception):
    """pip or uv has ended with an error. `text` is all its output on one line."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__(lines)
        self._lines, self.text = lines, " ".join(" ".join(lines).split())

    def __str__(self) -> str:
        """Returns a sentence that quotes the most informative lines."""
        informative = [line for line in self._lines if _UNREACHABLE.search(line) or _DISK_FULL.search(line)][-1:]
        informative += filter(_INFORMATIVE.match, self._lines)
        last = [line for line in self._lines if not line.startswith(("Using ", "Resolved "))][-8:]
        return f"The installer says: {words.shortened(' '.join(dict.fromkeys(informative or last)), 600).rstrip('.')}."

    @property
    def is_disk_full(self) -> bool:
        return bool(_DISK_FULL.search(self.text))

    @property
    def is_about_the_network(self) -> bool:
        return bool(_UNREACHABLE.search(self.text))

    @property
    def is_unresolved(self) -> bool:
        """Whether the index has answered, and has nothing that meets the requirements."""
        return bool(_UNRESOLVED.search(self.text)) and not self.is_about_the_network

    def versions_on_offer(self, name: str) -> list[str] | None:
        """Returns the versions of a distribution that the index has, or None if the installer has not said."""
        if f"{name} was not found in the" in self.text:
            return []
        listed = re.search(rf"the requirement {re.escape(name)}[\[=]\S* \(from versions: ([^)]*)\)", self.text)
        return listed[1].split(", ") if listed else None


def run_installer(
    command: Command, variables: Mapping[str, str], display: Display, lock: int | None = None
) -> list[str]:
    """Runs an installer, and returns the lines that it printed. Raises InstallerFailed.

    The child inherits `lock`, so no other install can start while the child may still be writing.
    """
    inherited = [] if lock is None or os.name == "nt" else [lock]
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
            encoding="utf-8",
            errors="replace",
            pass_fds=inherited,
        )
    except OSError as error:
        raise FlavormanError("system", f"Cannot start {command[0]}: {words.cause(error)}.") from None
    assert child.stdout
    lines, downloads = [], Downloads(display)
    try:
        for line in _lines_of(child.stdout):
            if line and not downloads.follow(line):
                log.debug("%s", line)
                lines.append(line)
        if child.wait():
            raise InstallerFailed(lines or [f"nothing, and it ended with status {child.returncode}"])
        downloads.complete()
        return lines
    finally:
        child.kill()
        child.wait()
        downloads.clear()


def _lines_of(stream: IO[str]) -> Iterator[str]:
    """Yields the installer's lines without colours, and sends heartbeats while it waits.

    A build may print nothing for an hour, and whoever waits for this process must not take that for a hang.
    """
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        with stream:
            for line in stream:
                lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        heartbeat.beat()
        try:
            line = lines.get(timeout=_SECONDS_BETWEEN_BEATS)
        except queue.Empty:
            continue
        if line is None:
            return
        without_colour = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", line).strip()
        yield re.sub(r"^[^ -~]+ ", "", without_colour)  # uv draws a tree in front of its lines.
