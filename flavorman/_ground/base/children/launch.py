"""The parent's side of a child process: starts one task, and receives its messages until a deadline."""

import time

from flavorman._ground import defer_forks
from flavorman._ground.base import heartbeat
from flavorman._ground.base.children import wire
from flavorman._ground.base.children.spawn import ChildSettings, spawn
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.words import shortened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Generic, TypeVar

    from flavorman._ground.base.children.spawn import Role

    Task = TypeVar("Task")
    Message = TypeVar("Message")
else:  # a portable start cannot afford to import typing
    Message = None

    class Generic:
        def __class_getitem__(cls, parameter):
            return cls


_OUTPUT_KEPT = 8192
_POLL_SECONDS = 0.1
_LAST_READS = 64  # enough to empty a pipe, though a daemon that the child forked may go on filling it
_WINDOWS_FAULTS = {0xC0000005: "access violation", 0xC000001D: "illegal instruction", 0xC0000409: "abort"}


class Child(Generic[Message]):
    """A child process that runs `function(task, send)`. Use it as a context manager, which kills the child on exit.

    `function` may also be the name of a module, whose `main` is then called.
    Only the role "helper" may start children of its own, and no child may start a helper.
    """

    def __init__(
        self,
        function: "Callable[[Task, Callable[[Message], None]], None] | str",
        task: "Task",
        variables: dict[str, str] | None = None,
        on_output: "Callable[[bytes], None] | None" = None,
        role: "Role" = "worker",
        needs_real_python: bool = False,
    ) -> None:
        self.timed_out = False
        self._output = b""
        self._on_output = on_output
        self._received = bytearray()
        self._unread: list[bytes] = []
        if isinstance(function, str):
            module_name, function_name = function, "main"
        else:
            module_name, function_name = function.__module__, function.__name__
        try:
            with defer_forks:
                child_settings = ChildSettings(module_name, variables or {}, role, needs_real_python)
                self._process = spawn(child_settings, wire.encode((function_name, task)))
        except KeyboardInterrupt:  # Ctrl-C is most often delivered just after the slow call to `spawn`
            if hasattr(self, "_process"):
                self.end()
            raise

    def __enter__(self) -> "Child[Message]":
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def end(self) -> None:
        """Kills the child, and closes its pipes."""
        try:
            self._process.kill()
            self._wait(1)  # a child stuck inside the driver ignores even SIGKILL
        finally:
            self._process.close()

    def messages(self, deadline: Deadline) -> "Iterator[Message]":
        """Yields what the child sends, until it ends or the deadline has passed."""
        yield from self._unread_messages()
        while not self._process.has_closed_channel and not self._process.has_ended():
            self._read(_POLL_SECONDS)
            heartbeat.beat()
            yield from self._unread_messages()
            if deadline.has_passed():
                self.timed_out = True
                return
        self._read_the_rest()
        yield from self._unread_messages()

    def stop(self, seconds: float) -> None:
        """Asks the child to stop, and waits for up to `seconds`. A helper cleans up first, as if it had got Ctrl-C."""
        self._process.send(b"\0")
        self._wait(seconds)

    def output(self) -> str:
        """Returns the end of what the child has printed."""
        return self._output.decode(errors="replace").replace("\r", "").strip()

    def quoted_output(self) -> str:
        """Returns a sentence, with a leading space, that quotes the child's last lines; empty if it printed none."""
        lines = [shortened(line.strip(), 300) for line in self.output().splitlines() if line.strip()]
        return f" It printed: {' | '.join(lines[-4:])}" if lines else ""

    def ending(self) -> str:
        """Returns a phrase that says how the child ended. Call this before `output`, which is then complete."""
        if not self._wait(2):
            return "stopped answering"
        self._read_the_rest()
        status = self._process.status
        if status is None:
            return "ended"
        if status < 0:
            with defer_forks:
                import signal
            return f"crashed ({signal.strsignal(-status) or f'signal {-status}'})"
        return f"crashed ({_WINDOWS_FAULTS[status]})" if status in _WINDOWS_FAULTS else f"exited with status {status}"

    def never_started(self) -> FlavormanError:
        """Returns the error for a child that ended before its first message."""
        return FlavormanError(
            "bad-setting",
            f"The Python that flavorman started {self.ending()} before it did anything.{self.quoted_output()} "
            "Set FLAVORMAN_PYTHON to a working interpreter.",
        )

    def _unread_messages(self) -> "Iterator[Message]":
        self._unread += wire.take_bodies(self._received)
        while self._unread:
            yield wire.decode(self._unread.pop(0))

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
        deadline, pause = time.monotonic() + seconds, 0.0002
        while not self._process.has_ended():
            if time.monotonic() > deadline:
                return False
            self._read(0)  # a child cannot end while it waits for room in a pipe
            time.sleep(pause)
            pause = min(1.2 * pause, 0.02)
        return True
