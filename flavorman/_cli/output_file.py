"""Handles the file that a command's `-o` option names."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout


def report_beside(path: str) -> AbstractContextManager[object]:
    """Sends a command's own report to standard error if its output file is standard output, so that they do not mix."""
    try:
        is_standard_output = os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        is_standard_output = False
    is_discarded = os.path.realpath(path) == os.devnull
    return redirect_stdout(sys.stderr) if is_standard_output and not is_discarded else nullcontext()
