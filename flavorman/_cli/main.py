"""Runs a command, and turns whatever ends it into a message and an exit status."""

import gc
import importlib
import io
import os
import re
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext

from flavorman._cli import screen
from flavorman._cli.parser import build_parser
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.words import os_failure

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
# The commands that detect this machine, unless they are given --host.
_DETECTING = ("check", "detect", "doctor", "list", "resolve")


def main() -> int:
    # The process is short and flavorman's own, so garbage can wait.
    gc.set_threshold(300_000)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    try:
        try:
            return _run(sys.argv[1:])
        finally:
            gc.freeze()
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        screen.complain("system", os_failure(error))
        return 1


def _run(words: list[str]) -> int:
    program: list[str] = []
    if "--" in words and next(word for word in [*words, ""] if not word.startswith("-")) == "run":
        words, program = words[: words.index("--")], words[words.index("--") + 1 :]
    arguments = build_parser(only=words[0] if words else "").parse_args(words)
    if not arguments.command:
        build_parser().print_help()
        return 0
    arguments.program = program
    if arguments.verbose:
        _log_each_step()
    try:
        with _start_probes_early(arguments):
            status: int = importlib.import_module(f"flavorman._cli.commands.{arguments.command}").run(arguments)
    except FlavormanError as error:
        if arguments.json:
            screen.emit(error._details | {"error": {"code": error.code, "message": error.message}})
        screen.complain(error.code, error.message)
        if "restore" in error._details:
            screen.verbatim(str(error._details["restore"]), sys.stderr)
        return 1
    return status


def _start_probes_early(arguments: Namespace) -> AbstractContextManager[None]:
    """Starts asking the GPU drivers now, so that they answer while the command's modules are imported."""
    if arguments.command not in _DETECTING or getattr(arguments, "host", None):
        return nullcontext()
    from flavorman._engines.loader.accelerator_guess import guess_accelerators
    from flavorman._ground.host.ahead import FIRST_PROBE_REQUESTS, detecting_ahead

    if arguments.command != "resolve":
        return detecting_ahead(FIRST_PROBE_REQUESTS, sys.prefix)
    name = re.split(r"[^\w-]", arguments.engine.strip().lower())[0]
    return detecting_ahead(guess_accelerators(name, arguments.manifest), sys.prefix)


def _log_each_step() -> None:
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            screen.say(record.getMessage(), "flavorman: ", stream=sys.stderr, hang=2)

    logger = logging.getLogger("flavorman")
    logger.addHandler(Handler())
    logger.setLevel(logging.DEBUG)
