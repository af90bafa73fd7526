"""Starts a child process on Windows, and exchanges data with it. Pipes cannot be waited on, so they are polled."""

import _winapi
import msvcrt
import os
import subprocess
import sys
import time

assert sys.platform == "win32"

_PIPE_SIZE = 1 << 20
_POLL_SECONDS = 0.005


class ChildProcess:
    """A running child, with the same methods as `posix.ChildProcess`."""

    def __init__(self, command: list[str], environment: dict[str, str], task: bytes) -> None:
        self.status: int | None = None
        self.has_closed_channel = False
        # The pipe holds the whole task, so that a child that never reads it cannot block this process.
        stdin, self._tasks = _pipe(len(task) + _PIPE_SIZE)
        self._answers, stdout = _pipe(_PIPE_SIZE)
        self._output, stderr = _pipe(_PIPE_SIZE)
        try:
            os.write(self._tasks, task)
            # With a console of its own, the child gets Ctrl-C only through this process.
            self._process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        except BaseException:
            self.close()
            raise
        finally:
            for end in (stdin, stdout, stderr):
                os.close(end)

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + timeout
        while True:
            answers, output = _receive(self._answers), _receive(self._output)
            self.has_closed_channel = answers is None
            if answers or output or self.has_closed_channel or time.monotonic() >= deadline:
                return answers or b"", output or b""
            time.sleep(_POLL_SECONDS)

    def has_ended(self) -> bool:
        self.status = self._process.poll()
        return self.status is not None

    def send(self, data: bytes) -> None:
        try:
            os.write(self._tasks, data)
        except OSError:  # the child has ended
            pass

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        for end in (self._tasks, self._answers, self._output):
            os.close(end)


def _pipe(size: int) -> tuple[int, int]:
    reading, writing = _winapi.CreatePipe(None, size)
    return msvcrt.open_osfhandle(reading, os.O_RDONLY), msvcrt.open_osfhandle(writing, os.O_WRONLY)


def _receive(end: int) -> bytes | None:
    """Returns the bytes that are waiting in the pipe; None once the pipe is closed."""
    try:
        waiting = _winapi.PeekNamedPipe(msvcrt.get_osfhandle(end), 0)[-2]
    except OSError:
        return None
    return os.read(end, int(waiting)) if waiting else b""
