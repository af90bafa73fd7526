"""Starts a child's process. A spare is one that is started early, so that Python's start-up overlaps other work."""

import _thread
import errno
import os
import sys
import time

from flavorman._ground import defer_forks
from flavorman._ground.base import words
from flavorman._ground.base.children import interpreter, serve, wire
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.system import system

if sys.platform == "win32":
    from flavorman._ground.base.children.windows import ChildProcess as ChildProcess
else:
    from flavorman._ground.base.children.posix import ChildProcess as ChildProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Role = Literal["helper", "worker"]

_OUT_OF_RESOURCES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)

_spares: "dict[str, PrestartedChild]" = {}  # by module


class ChildSettings:
    """All that a child is started with. Making one raises where this process may not have such a child."""

    def __init__(self, module: str, variables: dict[str, str], role: "Role", needs_real_python: bool = False) -> None:
        if serve.is_serving() and role == "helper":
            raise FlavormanError(
                "bad-setting",
                "An engine's hooks import code that calls load for another engine, fetch or preload, which could go on "
                "without end. Keep the hooks module from importing that code.",
            )
        if os.environ.get(serve.ROLE_VARIABLE) and not serve.is_serving():
            raise FlavormanError(
                "bad-setting",
                "One of flavorman's own child processes tried to start another. If this program is frozen or "
                "embeds Python, set FLAVORMAN_PYTHON to a Python interpreter.",
            )
        loader_variables = {
            name: value for name, value in os.environ.items() if name.startswith(system.LOADER_VARIABLES)
        }
        self.module = module
        self.command = interpreter.command(needs_real_python)
        self.environment = interpreter.environment() | variables | {serve.ROLE_VARIABLE: role}
        self.setup = module, os.getpid(), *interpreter.import_paths(), loader_variables
        self.folder = system.working_folder()
        self.thread = _thread.get_ident()  # on Linux, a child ends with the thread that started it


def spawn(recipe: ChildSettings, work: bytes) -> ChildProcess:
    """Takes the spare, if it is just what would be started now."""
    spare = _spares.get(recipe.module)
    if spare and spare.process and spare.recipe and vars(spare.recipe) == vars(recipe):
        process, spare.process = spare.process, None
        process.send(work)
        return process
    try:
        return ChildProcess(recipe.command, recipe.environment, wire.encode(recipe.setup) + work)
    except OSError as error:
        raise _cannot_start(recipe.command[0], error) from None


class PrestartedChild:
    """A context manager, inside which a child waits for the first order to its module. There is one at a time."""

    def __init__(
        self, module: str, variables: dict[str, str] | None = None, role: "Role" = "worker", is_wanted: bool = True
    ) -> None:
        self._module, self._variables = module, variables or {}
        self._role: Role = role
        self._is_wanted = is_wanted and sys.platform != "win32"  # which sizes a pipe by the order
        self.recipe: ChildSettings | None = None
        self.process: ChildProcess | None = None

    def __enter__(self) -> None:
        if self._is_wanted and _spares.setdefault(self._module, self) is self:
            try:
                with defer_forks:
                    self.recipe = ChildSettings(self._module, self._variables, self._role)
                    self.process = spawn(self.recipe, b"")
            except FlavormanError:  # it will be met again, and told, if the child is needed
                pass

    def __exit__(self, *exception: object) -> None:
        if _spares.get(self._module) is self:
            del _spares[self._module]
        if self.process:
            self.process.kill()
            deadline = time.monotonic() + 1
            while not self.process.has_ended() and time.monotonic() < deadline:
                time.sleep(0.0005)
            self.process.close()


def _cannot_start(python: str, error: OSError) -> FlavormanError:
    problem = f"Cannot start {python}: {words.cause(error)}."
    if error.errno in _OUT_OF_RESOURCES:
        return FlavormanError("system", f"{problem} Raise the limits on processes, memory and open files (ulimit -a).")
    return FlavormanError("bad-setting", f"{problem} Set FLAVORMAN_PYTHON to a Python interpreter.")
