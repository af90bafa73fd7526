"""Runs one of flavorman's tasks in a child and listens to it until a deadline."""

import json
import logging
import marshal
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

from flavorman._base import settings, words
from flavorman._base.children.serve import ANSWER_MARK, can_run_self
from flavorman._base.errors import FlavormanError
from flavorman._warm import working_folder

_log = logging.getLogger("flavorman")

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_OUTPUT_KEPT = 8192
_LAST_ANSWERS_SECONDS = 10
_NO_CONSOLE_WINDOW = 0x08000000
_WINDOWS_FAULTS = {0xC0000005: "access violation", 0xC000001D: "illegal instruction", 0xC0000409: "abort"}

# The working folder leaves sys.path before anything is imported, and the package is found by its own path.
_BOOTSTRAP = """\
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import importlib.util as util
spec = util.spec_from_file_location("flavorman", sys.argv[1])
spec.loader.exec_module(sys.modules.setdefault("flavorman", util.module_from_spec(spec)))
from flavorman._base.children.serve import serve
serve()
"""


class Child:
    """Use as a context manager. `task` names a module whose `main(payload, answer)` does the work."""

    def __init__(
        self,
        task: str,
        payload: Any,
        variables: dict[str, str] | None = None,
        on_output: Callable[[bytes], None] | None = None,
        needs_real_python: bool = False,
    ) -> None:
        if os.environ.get(settings.CHILD_MARK):
            raise FlavormanError(
                "bad-setting",
                "One of flavorman's own child processes tried to start another. If this program is frozen or "
                "embeds Python, set FLAVORMAN_PYTHON to a Python interpreter.",
            )
        command = _command(needs_real_python)
        _log.debug("starting %s in a child of %s", task, command[0])
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={**os.environ, **(variables or {}), settings.CHILD_MARK: "1"},
                creationflags=_NO_CONSOLE_WINDOW if sys.platform == "win32" else 0,
            )
        except OSError as error:
            raise FlavormanError(
                "bad-setting",
                f"Cannot start {command[0]}: {words.cause(error)}. Set FLAVORMAN_PYTHON to a Python interpreter.",
            ) from None
        self.timed_out = False
        self.deadline = float("inf")
        self._output = b""
        self._on_output = on_output
        self._answers: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        order = marshal.dumps((task, os.getpid(), *_import_paths(), payload), 4)
        self._threads = [
            threading.Thread(target=work, args=arguments, daemon=True)
            for work, arguments in (
                (self._keep_output, (self._process.stderr,)),
                (self._read_answers, (self._process.stdout,)),
                (self._send, (self._process.stdin, len(order).to_bytes(8, "little") + order)),
            )
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._wait(1)  # a child stuck inside the driver ignores even SIGKILL
        if self._process.stdin:
            self._process.stdin.close()
        for thread in self._threads:
            thread.join(0.1)

    def answers(self, timeout: float | None) -> Iterator[dict[str, Any]]:
        """Yields what the child says until it ends or `deadline`, which the caller may move, has passed."""
        if timeout is not None:
            self.deadline = time.monotonic() + timeout
        ended = None
        while True:
            try:
                answer = self._answers.get(timeout=0.1)
            except queue.Empty:
                now = time.monotonic()
                if self._process.poll() is None:
                    if now > self.deadline:
                        self.timed_out = True
                        return
                # Its last answers may still be on their way; but a daemon that it forked can keep the pipe open.
                elif now - (ended := ended or now) > _LAST_ANSWERS_SECONDS:
                    return
                continue
            if answer is None:
                return
            yield answer

    def output(self) -> str:
        """The end of what the child printed, once it has ended."""
        self._threads[0].join(0 if self.timed_out else 1)
        return self._output.decode(errors="replace").replace("\r", "").strip()

    def last_words(self) -> str:
        lines = [line.strip()[:300] for line in self.output().splitlines() if line.strip()]
        return f" It printed: {' | '.join(lines[-4:])}" if lines else ""

    def ending(self) -> str:
        """How the child ended, for a sentence about it."""
        status = self._wait(2)
        if status is None:
            return "stopped answering"
        if status < 0:
            return f"crashed ({signal.strsignal(-status) or f'signal {-status}'})"
        return f"crashed ({_WINDOWS_FAULTS[status]})" if status in _WINDOWS_FAULTS else f"exited with status {status}"

    def _wait(self, seconds: float) -> int | None:
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    @staticmethod
    def _send(pipe: IO[bytes], data: bytes) -> None:
        try:
            while data:
                data = data[pipe.write(data) :]
        except (OSError, ValueError):
            pass  # the child has ended; `ending` tells how

    def _read_answers(self, pipe: IO[bytes]) -> None:
        pending = b""
        with pipe:
            while chunk := pipe.read(1 << 16):
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(ANSWER_MARK):
                        self._answers.put(json.loads(line[len(ANSWER_MARK) :]))
        self._answers.put(None)

    def _keep_output(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(1 << 16):
                self._output = (self._output + chunk)[-_OUTPUT_KEPT:]
                if self._on_output:
                    self._on_output(chunk)


def _is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False))


def _command(needs_real_python: bool) -> list[str]:
    python = settings.python()
    if not python and can_run_self() and not needs_real_python:
        return [sys.executable]
    if (
        not python
        and not _is_frozen()
        and os.path.basename(sys.executable or "").lower().startswith(("python", "pypy"))
    ):
        python = sys.executable
    if not python:  # sys.executable is the program itself
        versioned = "python{}.{}".format(*sys.version_info)
        python = shutil.which(versioned, path=os.path.join(sys.exec_prefix, "bin"))
        python = python or next(filter(None, map(shutil.which, (versioned, "python3", "python"))), None)
    if not python:
        raise FlavormanError(
            "bad-setting",
            "This program is frozen or embeds Python, and no interpreter was found for flavorman's child "
            "processes. Set FLAVORMAN_PYTHON to one.",
        )
    return [python, "-c", _BOOTSTRAP, os.path.join(_PACKAGE, "__init__.py")]


def _import_paths() -> tuple[list[str], list[str]]:
    """Folders that the child searches before and after its own."""
    entries = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    here = working_folder()
    # Unless flavorman itself was installed there, as `pip install --target .` does.
    if here != os.path.dirname(_PACKAGE):
        entries = [entry for entry in entries if os.path.realpath(entry) != here]
    # Another interpreter must find its own standard library first.
    return ([], entries) if _is_frozen() or settings.python() else (entries, [])
