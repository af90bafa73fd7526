"""Runs pip in a child."""

import io
import runpy
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple


class Status(NamedTuple):
    has_succeeded: bool  # False while pip is still at work


def main(arguments: list[str], send: Callable[[Status], None]) -> None:
    def keep_in_touch() -> None:  # each message gives the parent a moment at which to cancel
        while True:
            time.sleep(0.25)
            send(Status(False))

    threading.Thread(target=keep_in_touch, daemon=True).start()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    sys.argv = ["pip", *arguments]
    try:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if end.code:
            raise
        send(Status(True))
    except ImportError as error:
        sys.exit(f"ERROR: {sys.executable} has no working pip ({error})")
