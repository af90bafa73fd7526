"""A loaded engine."""

import os

import _cffi_backend

from flavorman._settings import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flavorman._errors import FallbackWarning
    from flavorman._loader.recipe import Recipe

_kept_open: "list[object]" = []


class Engine:
    """A native engine that is open in this process. `flavorman.load` makes one."""

    def __init__(self, recipe: "Recipe", tables: "dict[str, Any]") -> None:
        self._recipe = recipe
        self._error_of: Callable[[Engine, Any], str | None] | None = None
        self.name: str = recipe["name"]
        self.version: str = recipe["version"]
        self.flavor: str = recipe["flavor"]
        self.path: str = recipe["path"]
        self.source: str = recipe["source"]
        self.gpus: list[int] = list(recipe["gpus"])
        self.warnings: list[FallbackWarning] = []
        if recipe["warnings"]:
            from flavorman import _errors

            self.warnings = [_errors.FallbackWarning(*warning) for warning in recipe["warnings"]]
        self.ffi: Any = _cffi_backend.FFI(self.name, **tables)
        self.lib: Any = self.ffi.dlopen(self.path, system.OPEN_FLAGS)

    def check(self, status: "Any") -> None:
        """Raises EngineError, with the engine's own message, if what a call returned means failure."""
        if self._error_of is None:
            from flavorman._engines.hooks import hook

            self._error_of = hook(self._recipe["hooks"], "error", _nonzero_is_failure)
        message = self._error_of(self, status)
        if message is not None:
            from flavorman._errors import EngineError

            raise EngineError("engine-error", message.expandtabs(4))

    def require_gpus(self, ordinals: "Iterable[int] | int") -> None:
        """Raises FlavormanError at once if one of these CUDA ordinals is absent, or this build cannot use it."""
        for ordinal in [ordinals] if isinstance(ordinals, int) else ordinals:
            if ordinal not in self.gpus:
                from flavorman._errors import FlavormanError

                why = self._recipe["unusable"].get(ordinal) or f"There is no such GPU. {self._recipe['visible']}"
                label = f"{self.name} {self.version} {self.flavor}"
                raise FlavormanError("gpu-required", f"{label} cannot use GPU {ordinal!r}. {why}")

    def __repr__(self) -> str:
        return f"<Engine {self.name} {self.version} {self.flavor} gpus={self.gpus}>"


def _nonzero_is_failure(engine: Engine, status: "Any") -> "str | None":
    if not status:
        return None
    function = engine._recipe["last_error"]
    text = getattr(engine.lib, function)() if function else None
    message = engine.ffi.string(text).decode(errors="replace").strip() if text else ""
    return message or f"{engine.name} failed with status {status}"


def open_library(path: str) -> None:
    if folder := os.path.dirname(path):
        system.allow_dependencies_from(folder)
    _kept_open.append(_cffi_backend.load_library(path, system.OPEN_FLAGS))


def set_variables(variables: "dict[str, str | None]") -> None:
    for variable, value in variables.items():
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value


def open_engine(recipe: "Recipe") -> Engine:
    """Raises OSError if the loader refuses."""
    set_variables(recipe["variables"])
    for path in recipe["by_name"] + recipe["preload"]:
        open_library(path)
    engine = Engine(recipe, recipe["tables"])
    set_variables(recipe["exports"])
    return engine
