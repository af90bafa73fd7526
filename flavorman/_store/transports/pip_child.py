"""Runs pip in a child."""

import runpy
import sys
import threading
import time
from collections.abc import Callable


def main(arguments: list[str], answer: Callable[..., None]) -> None:
    def keep_in_touch() -> None:  # each answer gives the parent a moment at which to cancel
        while True:
            time.sleep(0.25)
            answer()

    threading.Thread(target=keep_in_touch, daemon=True).start()
    sys.argv = ["pip", *arguments]
    try:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if not end.code:
            answer(status=0)
            return
        raise
    except ImportError as error:
        sys.exit(f"ERROR: {sys.executable} has no working pip ({error})")
