"""Parses C in a child process, since a header can take any time and memory, and the parser is slow to import."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flavorman._engines.binding.tables import BoundApi


class BindTask(NamedTuple):
    """The C for the child process to parse."""

    declarations: str
    headers: list[str]
    extra: str
    include_folders: Sequence[str]


class BindFailed(NamedTuple):
    cause: str


def main(task: BindTask, send: Callable[[BoundApi | BindFailed], None]) -> None:
    os.chdir(os.path.abspath(os.sep))  # the preprocessor fails in a working folder that has been deleted
    from flavorman._engines.binding.compile import compile_c

    try:
        send(compile_c(task.declarations, task.headers, task.extra, task.include_folders))
    except ValueError as error:
        send(BindFailed(str(error)))
