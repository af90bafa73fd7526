"""Chooses, fetches, tries, binds and publishes builds of native engines.

A `load` that has no valid receipt (the saved result of an earlier start) passes through the folders in this order:

- `starts` runs in the calling process, and gives the work to a helper process.
- `catalogue` finds the engine's manifest or lock, and `sources` tells what the caches and mirrors hold.
- `resolver` ranks the manifest's builds for this machine, and explains the choice.
- `loader` fetches the best candidate, tries it in a child process, and returns a plan for opening it. It uses `binding`
  to turn the engine's C API into cffi's tables.
- This file opens the plan as an `Engine`. `calls` implements `Engine.call`.

`model` holds the values that these folders pass to each other. `hooks` reads an engine's Python hooks, and `shipped`
holds the hooks of the engines that come with flavorman. `publish` writes manifests, locks and mirrors.

This file holds everything in this package that a warm start needs: the engines that are open in this process, and the
code that opens one from a plan. Each further module would slow a warm start by about one percent.
"""

import os
import sys

import _cffi_backend

from flavorman._ground import defer_forks, open_library, set_variables
from flavorman._ground.stamping import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flavorman._engines.calls.errors import StatusChecker
    from flavorman._engines.model.options import GivenOptions
    from flavorman._engines.model.plan import LoadPlan
    from flavorman._ground.base.errors import FallbackWarning

open_engines: "dict[str, Engine]" = {}  # by name, since a process holds only one build of each engine
# The engine that a trial's child process is testing. Its hooks may call `load` themselves, and must get this engine.
on_trial: "dict[str, Engine]" = {}

_answered: "set[object]" = set()  # the requests that the open engines are known to meet


class Engine:
    """A native engine that is open in this process. `flavorman.load` makes one."""

    def __init__(self, plan: "LoadPlan") -> None:
        summary = plan["summary"]
        self._plan = plan
        self._checker: StatusChecker | None = None
        self._functions: dict[Any, Callable[[tuple[Any, ...], bool], Any]] = {}
        self.name: str = summary["name"]
        self.version: str = summary["version"]
        self.flavor: str = summary["flavor"]
        self.path: str = plan["opening"]["library"]
        self.source: str = summary["source"]
        self.accelerator: str = summary["accelerator"]
        self.devices: list[int] = list(summary["devices"])
        self.gpus: list[int] = list(self.devices) if self.accelerator == "cuda" else []
        self.artifacts = [{"file": file, "sha256": sha256} for file, sha256 in summary["artifacts"]]
        self.ffi: Any = _cffi_backend.FFI(self.name, **plan["binding"]["tables"])
        self.lib: Any = self.ffi.dlopen(system.for_cffi(self.path), system.OPEN_FLAGS)
        if more := plan["opening"]["more_libraries"]:
            from flavorman._engines.calls.libraries import CombinedLibraries

            self.lib = CombinedLibraries(
                [self.lib, *(self.ffi.dlopen(system.for_cffi(path), system.OPEN_FLAGS) for path in more)], self.ffi
            )
        self.warnings: list[FallbackWarning] = []
        if plan["warnings"]:
            from flavorman._ground.base import errors

            self.warnings = [errors.FallbackWarning(code, message) for code, message in plan["warnings"]]

    def check(self, status: "Any") -> None:
        """Raises EngineError, with the engine's own message, if what a call returned means failure."""
        if self._checker is None:
            with defer_forks:
                from flavorman._engines.calls import errors

                self._checker = errors.StatusChecker(self)
        self._checker.check(status, None)

    def call(self, function: "str | Any", *arguments: "Any", check: bool = True) -> "Any":
        """Calls a function of the C API, checks its status, and returns its outputs.

        Args:
            function: Its name, or a pointer to it.
            arguments: What cffi takes; and `str` or a path for `char *`, a list of `str`, `None` for NULL, and a
                contiguous array of the right element type. `flavorman.OUT` stands for a pointer to one output, and a
                list gets the values that the engine writes. A status that is the last parameter may be left out.
            check: Whether to pass the status to `check`.

        Returns:
            The outputs, after the function's result if that is no status or is not checked: `None` for no value, one
            as it is, several as a tuple. A `char *` comes as `str`, or as `bytes` if its length shows binary data.

        Raises:
            EngineError: The status means failure.
            TypeError: An argument does not fit, or could not hold what the engine wrote; the message names it.
            AttributeError: No function of that name is bound.
        """
        try:
            prepared = self._functions[function]
        except (KeyError, TypeError):
            with defer_forks:
                from flavorman._engines.calls.function import Function

                prepared = Function(self, function)
            self._functions[function] = prepared
        return prepared(arguments, check)

    def require_gpus(self, ordinals: "Iterable[int] | int") -> None:
        """Raises FlavormanError at once if one of these CUDA ordinals is absent, or this build cannot use it."""
        summary = self._plan["summary"]
        for ordinal in [ordinals] if isinstance(ordinals, int) else ordinals:
            if ordinal not in self.gpus:
                with defer_forks:
                    from flavorman._ground.base.errors import FlavormanError
                why = summary["unusable_gpus"].get(ordinal) or f"There is no such GPU. {summary['visible_gpus']}"
                label = f"{self.name} {self.version} {self.flavor}"
                raise FlavormanError("gpu-required", f"{label} cannot use GPU {ordinal!r}. {why}")

    def __repr__(self) -> str:
        where = f"gpus={self.gpus}" if self.gpus or not self.devices else f"{self.accelerator}={self.devices}"
        return f"<Engine {self.name} {self.version} {self.flavor} {where}>"


def request_key(options: "GivenOptions") -> object:
    """Returns a caller's arguments in a form that compares equal only if they mean the same."""
    version, flavor, require_gpu, *files = options
    paths = [os.fspath(file) if isinstance(file, os.PathLike) else file for file in files]
    is_relative = any(isinstance(path, str) and not os.path.isabs(path) for path in paths)
    relative_to = system.working_folder() if is_relative else False
    return repr(version), repr(flavor), bool(require_gpu), repr(paths), relative_to


def engine_known_to_meet(name: str, request: object) -> "Engine | None":
    """Returns the open engine if it is already known to meet this request, or else the engine on trial, if any."""
    engine = open_engines.get(name)
    if engine and _with_variables(request, engine) in _answered:
        return engine
    return on_trial.get(name)


def answer(name: str, request: object) -> Engine:
    """Returns the open engine, and remembers that it meets this request."""
    _answered.add(_with_variables(request, open_engines[name]))
    return open_engines[name]


def _with_variables(request: object, engine: Engine) -> object:
    """Pairs a request with the current values of the environment variables that can change its meaning."""
    return request, tuple(map(os.environ.get, engine._plan["request_variables"]))


def open_engine(plan: "LoadPlan") -> None:
    """Opens the libraries of a plan, and adds the engine to `open_engines`.

    Raises OSError if the system's loader refuses a library.
    """
    opening = plan["opening"]
    if rivals := global_rivals(plan):
        raise OSError(f"{rivals[0]} has been opened with RTLD_GLOBAL")
    set_variables(opening["variables"])
    for path in opening["system_libraries"] + opening["preload"]:
        open_library(path)
    engine = Engine(plan)
    load_plugins(engine)
    set_variables(plan["exports"])
    open_engines[engine.name] = engine


def open_if_possible(plan: "LoadPlan") -> bool:
    """Tries to open the plan from a receipt, and returns whether this call opened the engine.

    A failure is not reported here, since the cold start that follows will find its cause.
    """
    if plan["summary"]["name"] in open_engines:
        return False
    try:
        open_engine(plan)
    except OSError:
        return False
    return True


def global_rivals(plan: "LoadPlan") -> "list[str]":
    """Lists the libraries opened with RTLD_GLOBAL whose functions would take the place of the engine's own."""
    if sys.platform == "win32":  # on Windows, each imported function names its own library
        return []
    rivals = plan["opening"]["rivals"]
    return [path for path in rivals if has_function(_cffi_backend.load_library(None), rivals[path])]


def has_function(library: "Any", function: str) -> bool:
    try:
        library.load_function(_cffi_backend.FFI().typeof("void(*)(void)"), function)
    except AttributeError:
        return False
    return True


def log_start(name: str, origin: str) -> None:
    """Logs which engine was opened, but only if the program has already imported `logging`.

    Importing that module here would cost more than the whole warm start.
    """
    if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
        engine = open_engines[name]
        get_logger("flavorman").info(
            "opened %s %s %s from %s: %s", name, engine.version, engine.flavor, origin, engine.path
        )


def load_plugins(engine: Engine) -> None:
    """Asks the engine to load its plugins, if the plan names a C function for that."""
    if loader := engine._plan["opening"]["plugin_loader"]:
        function, folder = loader
        getattr(engine.lib, function)(folder.encode() if system.NAME == "windows" else os.fsencode(folder))
