"""`flavorman load` chooses, downloads and loads an engine, and reports the result."""

import json
from argparse import Namespace

from flavorman import _start
from flavorman._cli import screen
from flavorman._cli.flags import engine_and_flags
from flavorman._engines.model.options import NO_OPTIONS
from flavorman._ground.model.host import words_for


def run(arguments: Namespace) -> int:
    name, flags = engine_and_flags(arguments, arguments.engine)
    engine, _ = _start(name, NO_OPTIONS, flags, download=True, is_command=True)
    for warning in engine.warnings:
        screen.warn(warning.code, warning.message)
    if arguments.json:
        screen.emit(
            {
                "engine": engine.name,
                "version": engine.version,
                "flavor": engine.flavor,
                "path": engine.path,
                "source": engine.source,
                "gpus": engine.gpus,
                "accelerator": engine.accelerator,
                "devices": engine.devices,
                "artifacts": engine.artifacts,
                "warnings": [{"code": warning.code, "message": warning.message} for warning in engine.warnings],
                "rejected": json.loads(engine._plan["rejected"]),
            }
        )
    else:
        where = words_for(engine.devices, engine.accelerator)
        screen.heading(f"{engine.name} {engine.version} {engine.flavor}, on {where}", "good")
        screen.fields([("File", engine.path), ("Source", engine.source)], indent=2)
    return 0
