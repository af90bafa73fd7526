"""The parent's side: runs one task in a child, and listens to it until a deadline."""

import errno
import os
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, Literal, TypeVar

from flavorman._base import heartbeat, words
from flavorman._base.children import interpreter, serve, wire
from flavorman._base.deadline import Deadline
from flavorman._base.errors import FlavormanError
from flavorman._forks import defer_forks
from flavorman._system import system

if sys.platform == "win32":
    from flavorman._base.children.windows import Process
else:
    from flavorman._base.children.posix import Process

Order = TypeVar("Order")
Message = TypeVar("Message")

_OUTPUT_KEPT = 8192
_POLL_SECONDS = 0.1
_LAST_READS = 64  # enough to empty a pipe, though a daemon that the child forked may go on filling it
_WINDOWS_FAULTS = {0xC0000005: "access violation", 0xC000001D: "illegal instruction", 0xC0000409: "abort"}
_OUT_OF_RESOURCES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class Child(Generic[Message]):
    """A child that runs `task(order, send)`. Use it as a context manager; the child is killed at the end.

    Only the role "helper" may start children of its own, and no child may start a helper.
    """

    def __init__(
        self,
        task: Callable[[Order, Callable[[Message], None]], None],
        order: Order,
        variables: dict[str, str] | None = None,
        on_output: Callable[[bytes], None] | None = None,
        role: Literal["helper", "worker"] = "worker",
        needs_real_python: bool = False,
    ) -> None:
        if os.environ.get(serve.ROLE_VARIABLE) and (role == "helper" or not serve.is_helper()):
            raise FlavormanError(
                "bad-setting",
                "One of flavorman's own child processes tried to start another. If this program is frozen or "
                "embeds Python, set FLAVORMAN_PYTHON to a Python interpreter.",
            )
        self.timed_out = False
        self._output = b""
        self._on_output = on_output
        self._received = bytearray()
        self._unread: deque[bytes] = deque()
        loader_variables = {
            name: value for name, value in os.environ.items() if name.startswith(system.LOADER_VARIABLES)
        }
        with defer_forks:
            command = interpreter.command(needs_real_python)
            environment = interpreter.environment() | (variables or {}) | {serve.ROLE_VARIABLE: role}
            setup = (os.getpid(), *interpreter.import_paths(), loader_variables)
            try:
                self._process = Process(command, environment, wire.encode(setup) + wire.encode((task, order)))
            except OSError as error:
                raise _cannot_start(command[0], error) from None

    def __enter__(self) -> "Child[Message]":
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._process.kill()
            self._wait(1)  # a child stuck inside the driver ignores even SIGKILL
        finally:
            self._process.close()

    def messages(self, deadline: Deadline) -> Iterator[Message]:
        """Yields what the child sends, until it ends or the deadline has passed."""
        yield from self._unread_messages()
        while not self._process.is_silent and not self._process.has_ended():
            self._read(_POLL_SECONDS)
            heartbeat.beat()
            yield from self._unread_messages()
            if deadline.has_passed():
                self.timed_out = True
                return
        self._read_the_rest()
        yield from self._unread_messages()

    def stop(self, seconds: float) -> None:
        """Lets a helper clear up after itself, as if it had got Ctrl-C."""
        self._process.ask_to_stop()
        self._wait(seconds)

    def output(self) -> str:
        """The end of what the child printed."""
        return self._output.decode(errors="replace").replace("\r", "").strip()

    def last_words(self) -> str:
        """A sentence, with a leading space, that quotes the child's last lines; empty if it printed none."""
        lines = [line.strip()[:300] for line in self.output().splitlines() if line.strip()]
        return f" It printed: {' | '.join(lines[-4:])}" if lines else ""

    def ending(self) -> str:
        """How the child ended, for a sentence about it. Ask this before `output`, which is then complete."""
        if not self._wait(2):
            return "stopped answering"
        self._read_the_rest()
        status = self._process.status
        if status is None:
            return "ended"
        if status < 0:
            return f"crashed ({signal.strsignal(-status) or f'signal {-status}'})"
        return f"crashed ({_WINDOWS_FAULTS[status]})" if status in _WINDOWS_FAULTS else f"exited with status {status}"

    def never_started(self) -> FlavormanError:
        """Returns the error for a child that ended before its first message."""
        return FlavormanError(
            "bad-setting",
            f"The Python that flavorman started {self.ending()} before it did anything.{self.last_words()} "
            "Set FLAVORMAN_PYTHON to a working interpreter.",
        )

    def _unread_messages(self) -> Iterator[Message]:
        self._unread += wire.take_bodies(self._received)
        while self._unread:
            yield pickle.loads(self._unread.popleft())

    def _read(self, timeout: float) -> bool:
        answers, output = self._process.read(timeout)
        self._received += answers
        self._output = (self._output + output)[-_OUTPUT_KEPT:]
        if output and self._on_output:
            self._on_output(output)
        return bool(answers or output)

    def _read_the_rest(self) -> None:
        for _ in range(_LAST_READS):
            if not self._read(0):
                return

    def _wait(self, seconds: float) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.0005
        while not self._process.has_ended():
            if time.monotonic() > deadline:
                return False
            self._read(0)  # a child cannot end while it waits for room in a pipe
            time.sleep(pause)
            pause = min(2 * pause, 0.02)
        return True


def _cannot_start(python: str, error: OSError) -> FlavormanError:
    problem = f"Cannot start {python}: {words.cause(error)}."
    if error.errno in _OUT_OF_RESOURCES:
        return FlavormanError("system", f"{problem} Raise the limits on processes, memory and open files (ulimit -a).")
    return FlavormanError("bad-setting", f"{problem} Set FLAVORMAN_PYTHON to a Python interpreter.")
