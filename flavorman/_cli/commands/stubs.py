"""`flavorman stubs` writes a typed module for an engine's C API."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from flavorman import _start
from flavorman._cli import screen
from flavorman._cli.flags import engine_and_flags
from flavorman._engines.binding.stubs import MARK, stubs_of
from flavorman._engines.model.options import NO_OPTIONS
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import is_stream, save_file


def run(arguments: Namespace) -> int:
    name, flags = engine_and_flags(arguments, arguments.engine)
    # Only the library tells which functions it has.
    engine, _ = _start(name, NO_OPTIONS, flags, download=True, is_command=True)
    for warning in engine.warnings:
        screen.warn(warning.code, warning.message)
    text = stubs_of(engine.name, f"{engine.name} {engine.version}", engine.ffi, engine.lib)
    if not arguments.output:
        sys.stdout.write(text)
        return 0
    try:
        path = os.path.expanduser(arguments.output)
        _require_to_be_stubs(path)
        save_file(path, text)
    except OSError as error:
        raise FlavormanError("system", f"Cannot write {arguments.output}: {words.cause(error)}.") from None
    return 0


def _require_to_be_stubs(path: str) -> None:
    """Raises unless the file was written by this command, so that a wrong `-o` cannot replace the user's code."""
    present = Path(path).read_bytes() if os.path.isfile(path) and not is_stream(path) else b""
    if present.strip() and MARK.encode() not in present:
        message = (
            f"{path} was not written by `flavorman stubs`, so it is left as it is. Delete it, or name another file."
        )
        raise FlavormanError("bad-setting", message)
