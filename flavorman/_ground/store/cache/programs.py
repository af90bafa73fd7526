"""Keeps an entry's programs runnable. Zip files and many ways of copying a cache drop the executable bit."""

import os
from contextlib import suppress

from flavorman._ground.binary.library import is_program
from flavorman._ground.store.archives.selection import is_header, is_library, is_licence
from flavorman._ground.store.cache.entry import Entry


def programs_that_cannot_run(entry: Entry) -> list[str]:
    others = [inner for inner in entry.files if not (is_header(inner) or is_library(inner) or is_licence(inner))]
    others += [inner for inner in entry.links if not is_library(inner) and not os.path.islink(entry.path(inner))]
    return [path for path in map(entry.path, others) if not os.access(path, os.X_OK) and is_program(path)]


def make_programs_executable(entry: Entry) -> None:
    """Lets everyone who may read one of an entry's programs also run it."""
    for path in programs_that_cannot_run(entry):
        with suppress(OSError):
            mode = os.stat(path).st_mode
            if not mode & 0o100:
                os.chmod(path, mode | (mode & 0o444) >> 2)
