"""The child's side of a child process: reads a task from standard input, and answers on a private channel."""

import _signal  # type: ignore[import-not-found]
import _thread
import gc
import os
import sys
import time

from flavorman._ground.base.children import wire

ROLE_VARIABLE = "_FLAVORMAN_CHILD"

_SECONDS_TO_CLEAN_UP = 1

_role: "str | None" = None
cleanup_lock = _thread.allocate_lock()  # a helper that is told to stop lives on while its job holds this lock


def is_serving() -> bool:
    """Returns whether this process is running `serve`.

    The answer is False in a frozen program that was started as a child, but runs its own main instead.
    """
    return _role is not None


def is_helper() -> bool:
    return _role == "helper"


def serve() -> None:
    """Runs the task that the parent sends, and ends the process."""
    global _role
    _role = os.environ[ROLE_VARIABLE]
    # Drivers and engines print to standard output, so that is redirected to standard error, away from the answers.
    answers, task_pipe = os.dup(1), os.dup(0)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _leave_no_core_dump()
    if is_helper():
        gc.set_threshold(300_000)  # the process is short-lived, so garbage collection can wait

    module_name, parent, paths_before, paths_after, loader_variables = wire.decode(_next_body(task_pipe))
    sys.path[:] = dict.fromkeys([*paths_before, *sys.path, *paths_after])
    from flavorman._ground.system import system

    system.die_with_parent()
    # This process started with the loader variables that its parent started with. It now takes the parent's present
    # ones.
    for name in [name for name in os.environ if name.startswith(system.LOADER_VARIABLES)]:
        del os.environ[name]
    os.environ.update(loader_variables)

    module = __import__(module_name, fromlist=["main"])  # a prestarted child gets this far without a task
    function, task = wire.decode(_next_body(task_pipe))
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    try:
        _thread.start_new_thread(_stop_when_told, (task_pipe, parent))
    except RuntimeError:  # at the limit on threads; the parent can still kill this process
        pass
    sending = _thread.allocate_lock()

    def send(message: object) -> None:
        data = wire.encode(message)
        with sending:
            while data:
                data = data[os.write(answers, data) :]

    try:
        getattr(module, function)(task, send)
    except KeyboardInterrupt:
        pass
    os._exit(0)  # without the libraries' exit handlers, which may hang


def _next_body(task_pipe: int) -> bytes:
    return _read(task_pipe, wire.body_length(_read(task_pipe, wire.HEADER_SIZE)))


def _read(descriptor: int, length: int) -> bytes:
    data = b""
    while len(data) < length:
        chunk = os.read(descriptor, length - len(data))
        if not chunk:
            os._exit(1)
        data += chunk
    return data


def _stop_when_told(task_pipe: int, parent: int) -> None:
    """Waits until the parent asks this process to stop or has gone, and then ends this process."""
    if sys.platform == "win32":
        # A blocked read holds the C runtime's lock on the descriptor, and loading a DLL can wait for that.
        import _winapi
        import msvcrt

        pipe, process = msvcrt.get_osfhandle(task_pipe), _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
        try:
            while _winapi.WaitForSingleObject(process, 100) == _winapi.WAIT_TIMEOUT:
                if _winapi.PeekNamedPipe(pipe, 0)[-2]:
                    break
        except OSError:
            pass
    else:
        os.read(task_pipe, 1)
    if is_helper():
        _thread.interrupt_main()
        time.sleep(_SECONDS_TO_CLEAN_UP)
        cleanup_lock.acquire()
    os._exit(1)


def _leave_no_core_dump() -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
