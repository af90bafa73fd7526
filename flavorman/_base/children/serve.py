"""The child's side: takes an order from standard input and answers on a channel of its own."""

import _thread
import marshal
import os
import sys

ANSWER_MARK = b"flavorman:"


def can_run_self() -> bool:
    """True in a frozen program whose start-up hook turns it into a child when asked."""
    return bool(getattr(sys, "_flavorman_serves", False))


def serve() -> None:
    import importlib
    import json

    # Drivers and engines print, so they get standard error in place of standard output.
    answers, orders = os.dup(1), os.dup(0)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _leave_no_core_dump()
    task, parent, first, last, payload = marshal.loads(_read(orders, int.from_bytes(_read(orders, 8), "little")))
    sys.path[:] = dict.fromkeys([*first, *sys.path, *last])
    _thread.start_new_thread(_end_with_parent, (orders, parent))

    def answer(**facts: object) -> None:
        data = b"\n" + ANSWER_MARK + json.dumps(facts).encode() + b"\n"
        while data:
            data = data[os.write(answers, data) :]

    importlib.import_module(task).main(payload, answer)
    os._exit(0)  # without the libraries' exit handlers, which may hang


def _read(descriptor: int, length: int) -> bytes:
    data = b""
    while len(data) < length:
        data += os.read(descriptor, length - len(data)) or os._exit(1)
    return data


def _end_with_parent(orders: int, parent: int) -> None:
    if sys.platform == "win32":
        # A blocked read holds the C runtime's lock on the descriptor, and loading a DLL can wait for that.
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
    else:
        os.read(orders, 1)
    os._exit(1)


def _leave_no_core_dump() -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
