import json
import warnings
from argparse import Namespace

from flavorman._base.errors import FallbackWarning
from flavorman._cli import screen
from flavorman._cli.wishes import wishes_of
from flavorman._warm import NO_WISHES, start


def run(arguments: Namespace) -> int:
    name, flags = wishes_of(arguments, arguments.engine)
    warnings.simplefilter("ignore", FallbackWarning)
    engine = start(name, NO_WISHES, flags)
    for warning in engine.warnings:
        screen.warn(warning.code, warning.message)
    if arguments.json:
        screen.emit(
            {
                "engine": engine.name,
                **{key: getattr(engine, key) for key in ("version", "flavor", "path", "source", "gpus")},
                "warnings": [{"code": warning.code, "message": warning.message} for warning in engine.warnings],
                "rejected": json.loads(engine._recipe["rejected"]),
            }
        )
    else:
        screen.heading(f"{engine.name} {engine.version} {engine.flavor}, on {screen.on_gpus(engine.gpus)}", "good")
        screen.fields([("File", engine.path), ("Source", engine.source)], indent=2)
    return 0
