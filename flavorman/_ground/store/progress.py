"""Shows what is being fetched: one line, and on a terminal a progress bar under it."""

import io
import threading
import time
from collections.abc import Sequence

from flavorman._ground.base import words
from flavorman._ground.base.stderr import Display, OnProgress, Terminal
from flavorman._ground.model.manifest import Artifact, Runtime

_SECONDS_BETWEEN_FRAMES = 0.1


class Progress:
    """The progress of one set of downloads. Any thread may update it."""

    def __init__(self, label: str, artifacts: Sequence[Artifact], display: Display) -> None:
        self._total = sum(artifact.size for artifact in artifacts)
        self._line = words.printable(f"flavorman: fetching {_what(label, artifacts)} ({words.size(self._total)})")
        self._display = display
        self._received: dict[Artifact, int] = {}
        self._lock = threading.Lock()
        self._has_started, self._reported_at = False, 0.0
        self._bar: Bar | None = None

    def update(self, artifact: Artifact, received: int) -> None:
        """Shows how many bytes of an artifact have arrived.

        The first call announces the download, so a process that only waits for another one prints nothing.
        """
        with self._lock:
            if self._display.report:
                self._report(self._display.report, artifact, received)
                return
            if not self._has_started:
                self._has_started = True
                self._display.write(f"{self._line}\n")
                if self._display.terminal:
                    self._bar = Bar(self._total, self._display.terminal)
            self._received[artifact] = max(received, self._received.get(artifact, 0))
            if self._bar and (frame := self._bar.next_frame(sum(self._received.values()))):
                self._display.write(frame)

    def _report(self, report: OnProgress, artifact: Artifact, received: int) -> None:
        """Calls the caller's callback. Each file's first and last counts are always sent, and none ever falls."""
        before, now = self._received.get(artifact, -1), time.monotonic()
        is_due = before < 0 or received == artifact.size or now - self._reported_at > _SECONDS_BETWEEN_FRAMES
        if received > before and is_due:
            self._received[artifact], self._reported_at = received, now
            report(artifact.file, received, artifact.size)

    def close(self) -> None:
        with self._lock:
            self._has_started = True
            if self._bar:
                self._display.write(self._bar.blank)
                self._bar = None


def _what(label: str, artifacts: Sequence[Artifact]) -> str:
    runtimes = sum(isinstance(artifact, Runtime) for artifact in artifacts)
    if not runtimes:
        return label
    if runtimes == len(artifacts):
        return f"{words.count(runtimes, 'runtime')} for {label}"
    return f"{label} and {words.count(runtimes, 'runtime')}"


class Bar:
    """A progress bar that returns its frames as text, since the terminal belongs to the caller.

    The frames never hide the cursor, so a killed process leaves the terminal usable.
    """

    def __init__(self, total: int, terminal: Terminal) -> None:
        from rich import console, progress

        width = terminal.columns - 1
        self.blank = f"\r{' ' * width}\r"
        self._drawn_at = 0.0
        self._console = console.Console(
            file=io.TextIOWrapper(io.BytesIO(), terminal.encoding),  # rich picks its characters by this encoding
            width=width,
            color_system="standard" if terminal.has_colour else None,
            force_terminal=True,
            legacy_windows=False,
        )
        columns = (
            progress.BarColumn,
            progress.DownloadColumn,
            progress.TransferSpeedColumn,
            progress.TimeRemainingColumn,
        )
        self._progress = progress.Progress(*(column() for column in columns), console=self._console)
        self._task = self._progress.add_task("", total=total)

    def next_frame(self, received: int) -> str | None:
        self._progress.update(self._task, completed=received)
        if time.monotonic() - self._drawn_at < _SECONDS_BETWEEN_FRAMES:
            return None
        self._drawn_at = time.monotonic()
        with self._console.capture() as captured:
            self._console.print(self._progress.get_renderable())
        return self.blank + captured.get().partition("\n")[0]
