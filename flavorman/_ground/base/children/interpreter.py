"""Finds the Python for a child process, and gives it this process's flags, variables and import path."""

import os
import sys

from flavorman._ground import PACKAGE_FOLDER
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.system import system

# The working folder leaves sys.path before anything is imported, and the package is found by its own path.
_BOOTSTRAP = """\
import sys
sys.path[:] = [entry for entry in sys.path if entry]
sys.path.insert(0, sys.argv[1])
import flavorman
del sys.path[0]
from flavorman._ground.base.children.serve import serve
serve()
"""

_INHERITED_FLAGS = {
    "isolated": "-I",
    "ignore_environment": "-E",
    "no_user_site": "-s",
    "no_site": "-S",
    "dont_write_bytecode": "-B",
    "utf8_mode": "-Xutf8",
}


def command(needs_real_python: bool) -> list[str]:
    """Returns the command line that starts a child.

    A frozen program that can serve as its own child is used for that, since only it can import its frozen modules.
    """
    if getattr(sys, "_flavorman_serves", False) and not needs_real_python:
        return [sys.executable]
    flags = [option for flag, option in _INHERITED_FLAGS.items() if getattr(sys.flags, flag)]
    if _is_frozen():  # the freezer set these flags, and with -S an interpreter would not find its own pip
        flags = []
    return [_python(), *flags, "-Wignore", "-c", _BOOTSTRAP, os.path.dirname(PACKAGE_FOLDER)]


def environment() -> dict[str, str]:
    """Returns a child's environment: this process's, but with the loader's variables as they were at its start.

    The loader reads them only when a process starts, so the child then finds the same libraries as this process.
    """
    rest = {name: value for name, value in os.environ.items() if not name.startswith(system.LOADER_VARIABLES)}
    return rest | system.loader_variables_at_start()


def import_paths() -> tuple[list[str], list[str]]:
    """Returns the folders that the child searches before its own import path, and those that it searches after it."""
    entries = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    here = system.working_folder()
    # The working folder is left out, unless flavorman itself is installed there, as by `pip install --target .`.
    if here != os.path.dirname(PACKAGE_FOLDER):
        entries = [entry for entry in entries if os.path.realpath(entry) != here]
    # Another interpreter must find its own standard library first.
    return ([], entries) if _is_frozen() or settings.python() else (entries, [])


def _is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False))


def _python() -> str:
    if named := settings.python():
        return named
    if not _is_frozen() and os.path.basename(sys.executable or "").lower().startswith(("python", "pypy")):
        return sys.executable

    import shutil

    versioned = "python{}.{}".format(*sys.version_info)
    if beside := shutil.which(versioned, path=os.path.join(sys.exec_prefix, "bin")):
        return beside
    for name in (versioned, "python3", "python"):
        if on_path := shutil.which(name):
            return on_path
    raise FlavormanError(
        "bad-setting",
        "This program is frozen or embeds Python, and no interpreter was found for flavorman's child "
        "processes. Set FLAVORMAN_PYTHON to one.",
    )
