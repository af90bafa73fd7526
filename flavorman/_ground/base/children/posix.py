"""Starts a child process on Linux and macOS, and exchanges data with it.

subprocess is not used: it cannot start a child with signals blocked, and gevent's stand-in for it fails outside
the main thread. For the same reason the calls come from `posix`, which gevent does not patch, and not from `os`.
"""

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import posix
import select
import sys

assert sys.platform != "win32"

# A terminal or a scheduler sends these signals to every process of a job, and the caller may handle them and go on. A
# child needs none of them, since it ends when its parent does.
_ENDING = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "VTALRM", "PROF", "XCPU", "IO", "PWR")
_STOPPING = ("TSTP", "TTIN", "TTOU")
_JOB_SIGNALS = [getattr(_signal, f"SIG{name}") for name in _ENDING + _STOPPING if hasattr(_signal, f"SIG{name}")]
if sys.platform == "linux":
    _JOB_SIGNALS += range(_signal.SIGRTMIN, _signal.SIGRTMAX + 1)


class ChildProcess:
    """A running child with three pipes: one for its task, one for its answers and one for what it prints."""

    def __init__(self, command: list[str], environment: dict[str, str], task: bytes) -> None:
        self.status: int | None = None  # stays None if the caller's own SIGCHLD handling reaped the child
        self.has_closed_channel = False  # True once the child can send no more answers
        self._has_ended = False
        self._parent = os.getpid()
        self._unsent = task
        self._open: list[int] = []
        try:
            # The reading end of the task pipe stays open here too, so that writing can never raise SIGPIPE.
            stdin, self._tasks = self._pipe()
            self._answers, stdout = self._pipe()
            self._output, stderr = self._pipe()
            actions: list[tuple[int, ...]] = [(os.POSIX_SPAWN_CLOSE, each) for each in _inheritable_descriptors()]
            actions += [(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate((stdin, stdout, stderr))]
            self._pid = posix.posix_spawnp(
                command[0],
                command,
                environment,
                file_actions=actions,
                setsigmask=_JOB_SIGNALS,
                setsigdef=[_signal.SIGCHLD],
            )
        except BaseException:
            self.close()
            raise
        for end in (stdout, stderr):
            self._close(end)
        for end in (self._tasks, self._answers, self._output):
            os.set_blocking(end, False)
        self._send()

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        """Waits for data from the child. Returns the bytes of its answers, and the bytes that it printed."""
        self._abandon_if_forked()
        readable = [end for end in (self._answers, self._output) if end in self._open]
        _wait_for(readable, [self._tasks] if self._unsent else [], timeout)
        self._send()
        received = self._receive(self._answers), self._receive(self._output)
        self.has_closed_channel = self._answers not in self._open
        return received

    def has_ended(self) -> bool:
        self._abandon_if_forked()
        if not self._has_ended:
            try:
                pid, status = posix.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:
                self._has_ended = True
            else:
                if pid:
                    self._has_ended, self.status = True, os.waitstatus_to_exitcode(status)
        return self._has_ended

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._send()

    def kill(self) -> None:
        try:
            if not self.has_ended():
                os.kill(self._pid, _signal.SIGKILL)
        except ProcessLookupError:
            pass

    def close(self) -> None:
        for end in list(self._open):
            self._close(end)

    def _pipe(self) -> tuple[int, int]:
        """Opens a pipe whose descriptors are both above 2, even if the caller has closed its standard streams."""
        low_ends = os.pipe()
        try:
            for end in low_ends:
                self._open.append(fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3))
        finally:
            for end in low_ends:
                posix.close(end)
        return self._open[-2], self._open[-1]

    def _close(self, end: int) -> None:
        self._open.remove(end)
        posix.close(end)

    def _abandon_if_forked(self) -> None:
        """Closes the pipes and treats the child as ended, if this process is a fork of the child's parent.

        A greenlet lives on in a forked process, where it must not touch the pipes that it now shares.
        """
        if os.getpid() != self._parent:
            self.close()
            self._unsent, self._has_ended = b"", True

    def _send(self) -> None:
        self._abandon_if_forked()
        try:
            while self._unsent:
                self._unsent = self._unsent[posix.write(self._tasks, self._unsent) :]
        except BlockingIOError:
            pass

    def _receive(self, end: int) -> bytes:
        if end not in self._open:
            return b""
        try:
            data = posix.read(end, 1 << 16)
        except BlockingIOError:
            return b""
        if not data:
            self._close(end)
        return data


def _wait_for(readable: list[int], writable: list[int], timeout: float) -> None:
    if not readable and not writable:
        return
    # Eventlet removes poll; select is second choice, as it fails on descriptors above 1023.
    if not hasattr(select, "poll"):
        select.select(readable, writable, [], timeout)
        return
    poll = select.poll()
    for end in readable + writable:
        poll.register(end, select.POLLIN if end in readable else select.POLLOUT)
    poll.poll(timeout * 1000)


def _inheritable_descriptors() -> list[int]:
    """Lists the descriptors that a child would inherit, so that they can be closed in the child.

    A child that held the caller's pipe, socket or lock would keep it open after the caller had closed it.
    """
    try:
        names = os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")
    except OSError:
        return []
    return [descriptor for descriptor in map(int, names) if descriptor > 2 and _is_inheritable(descriptor)]


def _is_inheritable(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:  # such as the descriptor that the listing itself used
        return False
