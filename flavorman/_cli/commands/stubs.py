import sys
from argparse import Namespace

from flavorman import _start
from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._binding.stubs import stubs_of
from flavorman._cli import screen
from flavorman._cli.flags import engine_and_flags
from flavorman._model.options import NO_OPTIONS
from flavorman._publish.saving import save_text


def run(arguments: Namespace) -> int:
    name, flags = engine_and_flags(arguments, arguments.engine)
    engine, _ = _start(name, NO_OPTIONS, flags, download=True)  # only the library tells which functions it has
    for warning in engine.warnings:
        screen.warn(warning.code, warning.message)
    text = stubs_of(engine.name, f"{engine.name} {engine.version}", engine.ffi, engine.lib)
    if not arguments.output:
        sys.stdout.write(text)
        return 0
    try:
        save_text(arguments.output, text)
    except OSError as error:
        raise FlavormanError("system", f"Cannot write {arguments.output}: {words.cause(error)}.") from None
    return 0
