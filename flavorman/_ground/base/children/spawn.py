"""Starts a child's process, either on demand or early, so that Python's start-up overlaps other work."""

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

_prestarted: "dict[str, PrestartedChild]" = {}  # by module


class ChildSettings:
    """Everything that a child is started with. The constructor raises if this process may not start such a child."""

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


def spawn(child_settings: ChildSettings, task: bytes) -> ChildProcess:
    """Starts a child, and sends it an encoded task. A prestarted child is used if its settings are exactly these."""
    prestarted = _prestarted.get(child_settings.module)
    if (
        prestarted
        and prestarted.process
        and prestarted.child_settings
        and vars(prestarted.child_settings) == vars(child_settings)
    ):
        process, prestarted.process = prestarted.process, None
        process.send(task)
        return process
    try:
        return ChildProcess(
            child_settings.command, child_settings.environment, wire.encode(child_settings.setup) + task
        )
    except OSError as error:
        raise _cannot_start(child_settings.command[0], error) from None


class PrestartedChild:
    """A context manager that starts a child early, to wait for the first task for its module.

    There is at most one for each module at a time. A child that was never used is killed on exit.
    """

    def __init__(
        self, module: str, variables: dict[str, str] | None = None, role: "Role" = "worker", is_wanted: bool = True
    ) -> None:
        self._module, self._variables = module, variables or {}
        self._role: Role = role
        self._is_wanted = is_wanted and sys.platform != "win32"  # on Windows, the pipe's size depends on the task
        self.child_settings: ChildSettings | None = None
        self.process: ChildProcess | None = None

    def __enter__(self) -> None:
        if self._is_wanted and _prestarted.setdefault(self._module, self) is self:
            try:
                with defer_forks:
                    self.child_settings = ChildSettings(self._module, self._variables, self._role)
                    self.process = spawn(self.child_settings, b"")
            except FlavormanError:  # the error will be raised again, and reported, if the child is needed
                pass

    def __exit__(self, *exception: object) -> None:
        if _prestarted.get(self._module) is self:
            del _prestarted[self._module]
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
