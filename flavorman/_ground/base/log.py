"""The logger `flavorman`. Nobody listens in a process that has not imported logging, which is dear to import."""

import sys

from flavorman._ground.base.words import redacted

_DEBUG, _INFO = 10, 20


def info(message: str, *values: object) -> None:
    _log(_INFO, message, values)


def debug(message: str, *values: object) -> None:
    _log(_DEBUG, message, values)


def _log(level: int, message: str, values: tuple[object, ...]) -> None:
    get_logger = getattr(sys.modules.get("logging"), "getLogger", None)
    if get_logger and get_logger("flavorman").isEnabledFor(level):
        get_logger("flavorman").log(level, "%s", redacted(message % values if values else message), stacklevel=3)
