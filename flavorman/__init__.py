"""Gets the right native engine running on this machine.

    import flavorman

    xgboost = flavorman.load("xgboost")
    print(xgboost.version, xgboost.flavor, xgboost.gpus)

Everything is imported on first use, since frameworks pay for this module at every start.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from os import PathLike
    from typing import Any

    from flavorman._base.errors import EngineError, FallbackWarning, FlavormanError
    from flavorman._loader.recipe import Recipe
    from flavorman._model.host import Host
    from flavorman._resolver.resolution import Resolution
else:
    del TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Engine",
    "EngineError",
    "FallbackWarning",
    "FlavormanError",
    "Host",
    "Resolution",
    "detect",
    "fetch",
    "load",
    "resolve",
]

_HOMES = {
    "EngineError": "_base.errors",
    "FallbackWarning": "_base.errors",
    "FlavormanError": "_base.errors",
    "Host": "_model.host",
    "Resolution": "_resolver.resolution",
}


class Engine:
    """A native engine that is open in this process. `flavorman.load` makes one."""

    def __init__(self, recipe: "Recipe", ffi: "Any", lib: "Any") -> None:
        self._recipe = recipe
        self._error_of: Callable[[Engine, Any], str | None] | None = None
        self.name: str = recipe["name"]
        self.version: str = recipe["version"]
        self.flavor: str = recipe["flavor"]
        self.path: str = recipe["path"]
        self.source: str = recipe["source"]
        self.gpus: list[int] = list(recipe["gpus"])
        self.ffi: Any = ffi
        self.lib: Any = lib
        self.warnings: list[FallbackWarning] = []
        if recipe["warnings"]:
            from flavorman._base import errors

            self.warnings = [errors.FallbackWarning(*warning) for warning in recipe["warnings"]]

    def check(self, status: "Any") -> None:
        """Raises EngineError, with the engine's own message, if what a call returned means failure."""
        if self._error_of is None:
            from flavorman._engines.hooks import hook, nonzero_is_failure

            self._error_of = hook(self._recipe["hooks"], "error", nonzero_is_failure)
        message = self._error_of(self, status)
        if message is not None:
            from flavorman._base.errors import EngineError

            raise EngineError("engine-error", message.expandtabs(4))

    def require_gpus(self, ordinals: "Iterable[int] | int") -> None:
        """Raises FlavormanError at once if one of these CUDA ordinals is absent, or this build cannot use it."""
        for ordinal in [ordinals] if isinstance(ordinals, int) else ordinals:
            if ordinal not in self.gpus:
                from flavorman._base.errors import FlavormanError

                why = self._recipe["unusable"].get(ordinal) or f"There is no such GPU. {self._recipe['visible']}"
                label = f"{self.name} {self.version} {self.flavor}"
                raise FlavormanError("gpu-required", f"{label} cannot use GPU {ordinal!r}. {why}")

    def __repr__(self) -> str:
        return f"<Engine {self.name} {self.version} {self.flavor} gpus={self.gpus}>"


def load(
    name: str,
    *,
    version: "str | None" = None,
    flavor: "str | None" = None,
    require_gpu: bool = False,
    manifest: "str | PathLike[str] | None" = None,
    declarations: "str | None" = None,
    download: bool = True,
) -> "Engine":
    """Chooses, fetches and opens the best build of an engine. Every call in a process gives the same one.

    `version` is a PEP 440 specifier. `declarations` is more C to bind, and gives an Engine of its own over
    the same library. Each fallback is issued as a FallbackWarning; each failure is a FlavormanError.
    """
    from flavorman._warm import start

    return start(name, (version, flavor, require_gpu, manifest), declarations=declarations, download=download)


def detect() -> "Host":
    """Describes this machine. The driver is asked from a child, so this process never initialises CUDA."""
    from flavorman._host.detect import detect_host

    return detect_host().host


def resolve(
    name: str,
    *,
    host: "Host | str | PathLike[str] | None" = None,
    version: "str | None" = None,
    flavor: "str | None" = None,
    require_gpu: bool = False,
    manifest: "str | PathLike[str] | None" = None,
) -> "Resolution":
    """Says which build would be chosen, and why each other lost. Downloads and loads nothing.

    `host` is a Host, the path of a saved profile, or a short form such as "cu112/sm_61".
    """
    from flavorman._loader.situation import assess
    from flavorman._resolver.resolution import resolution_of

    return resolution_of(assess(name, (version, flavor, require_gpu, manifest), host=host).outcome)


def fetch(
    name: str,
    *,
    host: "Host | str | PathLike[str] | None" = None,
    version: "str | None" = None,
    flavor: "str | None" = None,
    require_gpu: bool = False,
    manifest: "str | PathLike[str] | None" = None,
) -> str:
    """Puts the chosen build and its runtimes in the cache, and returns the library's path. Loads nothing."""
    from flavorman._loader.prefetch import fetch_one
    from flavorman._loader.situation import assess

    return fetch_one(assess(name, (version, flavor, require_gpu, manifest), host=host))


def _import_on_first_use(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'flavorman' has no attribute '{name}'")
    return getattr(__import__(f"flavorman.{_HOMES[name]}", fromlist=[name]), name)


# Not defined by name, so that type checkers still report a misspelt attribute.
globals().update(__getattr__=_import_on_first_use, __dir__=lambda: [*__all__, "__version__"])
