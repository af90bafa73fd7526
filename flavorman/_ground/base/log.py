"""Writes to the logger `flavorman`, but only if the process has already imported `logging`.

That module is slow to import, and a process that has not imported it can have no handlers.
"""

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
