"""The engines that are open in this process, and the opening of one from a plan."""

import _thread
import os

import _cffi_backend

from flavorman._forks import defer_forks
from flavorman._system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flavorman._base.errors import FallbackWarning
    from flavorman._model.plan import Plan, Variables

open_engines: "dict[str, Engine]" = {}  # a process holds one build of each
on_trial: "dict[str, Engine]" = {}  # in a trial's child, where an engine's hooks may call `load` themselves

_answered: "set[object]" = set()  # the requests that the open engines are known to meet
_kept_open: "list[object]" = []
_lock = _thread.RLock()


class Engine:
    """A native engine that is open in this process. `flavorman.load` makes one."""

    def __init__(self, plan: "Plan", tables: "dict[str, Any]") -> None:
        summary = plan["summary"]
        self._plan = plan
        self._error_of: Callable[[Engine, Any], str | None] | None = None
        self.name: str = summary["name"]
        self.version: str = summary["version"]
        self.flavor: str = summary["flavor"]
        self.path: str = plan["opening"]["library"]
        self.source: str = summary["source"]
        self.accelerator: str = summary["accelerator"]
        self.devices: list[int] = list(summary["devices"])
        self.gpus: list[int] = list(self.devices) if self.accelerator == "cuda" else []
        self.artifacts = [{"file": file, "sha256": sha256} for file, sha256 in summary["artifacts"]]
        self.ffi: Any = _cffi_backend.FFI(self.name, **tables)
        self.lib: Any = self.ffi.dlopen(system.for_cffi(self.path), system.OPEN_FLAGS)
        if more := plan["opening"]["more_libraries"]:
            self.lib = _Libraries(
                [self.lib, *(self.ffi.dlopen(system.for_cffi(path), system.OPEN_FLAGS) for path in more)], self.ffi
            )
        self.warnings: list[FallbackWarning] = []
        if plan["warnings"]:
            from flavorman._base import errors

            self.warnings = [errors.FallbackWarning(code, message) for code, message in plan["warnings"]]

    def check(self, status: "Any") -> None:
        """Raises EngineError, with the engine's own message, if what a call returned means failure."""
        if self._error_of is None:
            with defer_forks:
                from flavorman._base.hooks import function_hook

                self._error_of = function_hook(self._plan["binding"]["hooks"], "error") or _nonzero_is_failure
        message = self._error_of(self, status)
        if message is not None:
            with defer_forks:
                from flavorman._base.errors import EngineError
            raise EngineError("engine-error", message.expandtabs(4))

    def require_gpus(self, ordinals: "Iterable[int] | int") -> None:
        """Raises FlavormanError at once if one of these CUDA ordinals is absent, or this build cannot use it."""
        summary = self._plan["summary"]
        for ordinal in [ordinals] if isinstance(ordinals, int) else ordinals:
            if ordinal not in self.gpus:
                with defer_forks:
                    from flavorman._base.errors import FlavormanError
                why = summary["unusable_gpus"].get(ordinal) or f"There is no such GPU. {summary['visible_gpus']}"
                label = f"{self.name} {self.version} {self.flavor}"
                raise FlavormanError("gpu-required", f"{label} cannot use GPU {ordinal!r}. {why}")

    def __repr__(self) -> str:
        where = f"gpus={self.gpus}" if self.gpus or not self.devices else f"{self.accelerator}={self.devices}"
        return f"<Engine {self.name} {self.version} {self.flavor} {where}>"


class _Libraries:
    """Several of cffi's libraries as one. A name is looked for in each in turn."""

    def __init__(self, libraries: "list[Any]", ffi: "Any") -> None:
        self._libraries, self._ffi = libraries, ffi

    def __getattr__(self, name: str) -> "Any":
        for library in self._libraries[:-1]:
            try:
                return getattr(library, name)
            except self._ffi.error:
                continue
        return getattr(self._libraries[-1], name)

    def __dir__(self) -> "list[str]":
        return dir(self._libraries[0])


def _nonzero_is_failure(engine: Engine, status: "Any") -> "str | None":
    """The error convention of an engine with no `error` hook."""
    if not status:
        return None
    function = engine._plan["binding"]["last_error"]
    text = getattr(engine.lib, function)() if function else None
    message = engine.ffi.string(text).decode(errors="replace").strip() if text else ""
    return message or f"{engine.name} failed with status {status}"


def earlier_answer(name: str, request: object) -> "Engine | None":
    engine = open_engines.get(name)
    return engine if engine and _with_variables(request, engine) in _answered else on_trial.get(name)


def answer(name: str, request: object) -> Engine:
    """Returns the open engine, and remembers that it meets this request."""
    _answered.add(_with_variables(request, open_engines[name]))
    return open_engines[name]


def _with_variables(request: object, engine: Engine) -> object:
    return request, tuple(map(os.environ.get, engine._plan["request_variables"]))


def opening_lock() -> "_thread.RLock":
    """Returns the lock for opening engines. Nothing waits while it is held, so greenlets cannot interleave."""
    return _lock


def open_engine(plan: "Plan") -> None:
    """Adds the engine to `open_engines`. Raises OSError if the loader refuses."""
    opening = plan["opening"]
    set_variables(opening["variables"])
    for path in opening["system_libraries"] + opening["preload"]:
        open_library(path)
    engine = Engine(plan, plan["binding"]["tables"])
    load_plugins(engine)
    set_variables(plan["exports"])
    open_engines[engine.name] = engine


def load_plugins(engine: Engine) -> None:
    if loader := engine._plan["opening"]["plugin_loader"]:
        function, folder = loader
        getattr(engine.lib, function)(folder.encode() if system.NAME == "windows" else os.fsencode(folder))


def open_library(path: str) -> "Any":
    if folder := os.path.dirname(path):
        system.allow_dependencies_from(folder)
    flags = system.OPEN_FLAGS if folder else system.OPEN_BY_NAME_FLAGS
    _kept_open.append(_cffi_backend.load_library(system.for_cffi(path), flags))
    return _kept_open[-1]


def set_variables(variables: "Variables") -> None:
    for variable, value in variables.items():
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def _renew_lock() -> None:
    global _lock
    _lock = _thread.RLock()  # a fork may copy it while another thread holds it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
