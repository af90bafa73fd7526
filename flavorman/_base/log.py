"""The logger `flavorman`. Nobody listens in a process that has not imported logging, which is dear to import."""

import sys


def info(message: str, *values: object) -> None:
    if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
        get_logger("flavorman").info(message, *values, stacklevel=2)


def debug(message: str, *values: object) -> None:
    if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
        get_logger("flavorman").debug(message, *values, stacklevel=2)
