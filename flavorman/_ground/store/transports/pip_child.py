"""Runs pip in a child process."""

import gc
import getpass
import io
import logging
import runpy
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn


class Status(NamedTuple):
    has_succeeded: bool  # False while pip is still running


class _SkippedPages(logging.Handler):
    """Prints why pip skipped an index's page.

    pip treats an index that refuses it as one that lacks the package, and says why only in its debug log.
    """

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Could not fetch URL"):
            print(record.getMessage())


def _no_password(prompt: str = "", stream: object = None, **options: object) -> NoReturn:
    raise EOFError("flavorman never prompts for a password")


def main(arguments: list[str], send: Callable[[Status], None]) -> None:
    def send_heartbeats() -> None:  # each message gives the parent a chance to cancel
        while True:
            time.sleep(0.05)
            send(Status(False))

    gc.set_threshold(100_000)  # the process is short-lived, so garbage collection can wait
    threading.Thread(target=send_heartbeats, daemon=True).start()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    # With --no-input, pip would not use keyring either. So pip may prompt, and every prompt gets no answer.
    sys.stdin = io.StringIO("\n" * 1000)
    getpass.getpass = _no_password
    pip_log = logging.getLogger("pip")
    pip_log.setLevel(logging.DEBUG)
    pip_log.addHandler(_SkippedPages())
    sys.argv = ["pip", *arguments]
    try:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if end.code:
            raise
        send(Status(True))
    except ImportError as error:
        sys.exit(f"ERROR: {sys.executable} has no working pip ({error})")
