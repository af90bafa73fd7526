"""Tells what is being fetched, on standard error: a bar on a terminal, one line elsewhere."""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from flavorman._base import words
from flavorman._model.manifest import Artifact, Runtime

if TYPE_CHECKING:
    import rich.progress


class Progress:
    def __init__(self, label: str, artifacts: Sequence[Artifact]) -> None:
        runtimes = sum(isinstance(artifact, Runtime) for artifact in artifacts)
        libraries = words.count(runtimes, "runtime")
        what = (
            f"{libraries} for {label}"
            if runtimes == len(artifacts)
            else f"{label} and {libraries}"
            if runtimes
            else label
        )
        self._total = sum(artifact.size for artifact in artifacts)
        self._line = words.printable(f"flavorman: fetching {what} ({words.size(self._total)})")
        self._received: dict[Artifact, int] = {}
        self._lock = threading.Lock()
        self._started = False
        self._bar: rich.progress.Progress | None = None

    def update(self, artifact: Artifact, received: int) -> None:
        """The first call announces the work, so a process that only waits for another says nothing."""
        with self._lock, suppress(OSError, ValueError):  # a closed standard error must not fail the fetch
            if not self._started:
                self._started = True
                self._start()
            self._received[artifact] = max(received, self._received.get(artifact, 0))
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=sum(self._received.values()))

    def close(self) -> None:
        with self._lock, suppress(OSError, ValueError):
            self._started = True
            if self._bar:
                self._bar.stop()
                self._bar = None

    def _start(self) -> None:
        if sys.stderr is None:
            return
        print(self._line, file=sys.stderr, flush=True)
        if sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task("", total=self._total)
            self._bar.start()
