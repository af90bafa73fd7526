"""Makes packages and native engines use this machine's GPU.

    import flavorman

    xgboost = flavorman.load("xgboost")
    print(xgboost.version, xgboost.flavor, xgboost.gpus)

This module holds the public names. Everything else is imported on first use, because frameworks pay for this module at
every start. The code is in three parts:

    _engines    chooses, downloads and opens native engines
    _packages   checks and installs Python packages such as torch
    _ground     what both need: detecting GPUs of each vendor, reading binaries, the cache and child processes

To add an engine, a family of packages or a GPU vendor, read the `__init__.py` of `_engines/shipped`,
`_packages/families` or `_ground/accelerators`.
"""

from flavorman._ground import defer_forks as _defer_forks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from os import PathLike
    from typing import Any

    from flavorman._engines import Engine
    from flavorman._engines.calls.out import OUT
    from flavorman._engines.model.options import GivenOptions
    from flavorman._engines.resolver.resolution import Choice, Resolution
    from flavorman._ground.base.errors import EngineError, FallbackWarning, FlavormanError
    from flavorman._ground.model.host import ApiDevice, Driver, Gpu, Host
    from flavorman._packages.install_job import InstallResult
    from flavorman._packages.public import PackageReport
else:
    del TYPE_CHECKING

__version__ = "0.2.0"

__all__ = [
    "OUT",
    "ApiDevice",
    "Choice",
    "Driver",
    "Engine",
    "EngineError",
    "FallbackWarning",
    "FlavormanError",
    "Gpu",
    "Host",
    "InstallResult",
    "PackageReport",
    "Resolution",
    "check_packages",
    "detect",
    "fetch",
    "install",
    "load",
    "preload",
    "resolve",
]

_MODULE_OF = {
    "OUT": "_engines.calls.out",
    "ApiDevice": "_ground.model.host",
    "Choice": "_engines.resolver.resolution",
    "Driver": "_ground.model.host",
    "Engine": "_engines",
    "EngineError": "_ground.base.errors",
    "FallbackWarning": "_ground.base.errors",
    "FlavormanError": "_ground.base.errors",
    "Gpu": "_ground.model.host",
    "Host": "_ground.model.host",
    "PackageReport": "_packages.public",
    "InstallResult": "_packages.install_job",
    "Resolution": "_engines.resolver.resolution",
}


def load(
    name: str,
    *,
    version: "str | None" = None,
    flavor: "str | None" = None,
    require_gpu: bool = False,
    manifest: "str | PathLike[str] | None" = None,
    lock: "str | PathLike[str] | None" = None,
    declarations: "str | None" = None,
    download: bool = True,
    progress: "Callable[[str, int, int], object] | None" = None,
) -> "Engine":
    """Chooses, fetches and opens the best build of an engine. Every call in a process gives the same one.

    A copy that is already loaded comes first, then <ENGINE>_LIBRARY_PATH, LIBRARY_PATH and the best published build.
    Each fallback is issued as a FallbackWarning.

    Args:
        name: An engine, such as "xgboost".
        version: A PEP 440 specifier. Within it, an older version that can use the GPU beats a newer one that cannot.
        flavor: The only kind of build to accept, such as "cpu", "cu124" or "vulkan". The user's variables override it.
        require_gpu: Whether running on the CPU is an error.
        manifest: A manifest's path, or its URL with #sha256=HASH.
        lock: The path of a lock, whose artifacts are then the only candidates. FLAVORMAN_LOCK overrides it.
        declarations: More C to bind, as it stands in a header. It gives an Engine of its own over the same library.
        download: Whether anything but the caches may be used.
        progress: Called in this thread with a file's name, its bytes so far and its size, in place of flavorman's own
            display. What it raises stops the download, and is raised here.

    Raises:
        FlavormanError: With a `code` such as `no-build`, `gpu-required`, `unavailable`, `load-failed`,
            `already-loaded` or `not-locked`, and a message that says what would fix it.
    """
    arguments = version, flavor, require_gpu, manifest, lock
    engine, is_new = _start(name, arguments, (None, None, False, None, None), download, progress)
    if is_new:
        _issue(engine.warnings)
    if not declarations:
        return engine
    with _defer_forks:
        from flavorman._engines.starts.declarations import with_declarations
    return with_declarations(engine, declarations)


def detect() -> "Host":
    """Describes this machine. The driver is asked from a child, so this process never initialises CUDA."""
    with _defer_forks:
        from flavorman._ground.host.detect import detect_machine
        from flavorman._ground.host.process import this_process

    return detect_machine(this_process()).host


def resolve(
    name: str,
    *,
    host: "Host | str | PathLike[str] | None" = None,
    version: "str | None" = None,
    flavor: "str | None" = None,
    require_gpu: bool = False,
    manifest: "str | PathLike[str] | None" = None,
    lock: "str | PathLike[str] | None" = None,
) -> "Resolution":
    """Says which build would be chosen, and why each other lost. Downloads and loads nothing.

    `host` is a Host, the path of a saved profile, or a short form such as "cu112/sm_61"; by default, this machine. The
    other arguments are those of `load`. Where no build fits, `chosen` is None. Raises FlavormanError only for a
    request, manifest, lock or host that is wrong.
    """
    with _defer_forks:
        from flavorman._engines.loader.context import context_for_this_process
        from flavorman._engines.loader.forecast import forecast
        from flavorman._engines.model.options import options_of

    return forecast(
        context_for_this_process(name, options_of(version, flavor, require_gpu, manifest, lock), host=host)
    )[0]


def fetch(
    name: str,
    *,
    host: "Host | str | PathLike[str] | None" = None,
    version: "str | None" = None,
    flavor: "str | None" = None,
    require_gpu: bool = False,
    manifest: "str | PathLike[str] | None" = None,
    lock: "str | PathLike[str] | None" = None,
    progress: "Callable[[str, int, int], object] | None" = None,
) -> str:
    """Puts what `load` would use in the cache, and returns the library's path. Loads nothing.

    `host` is as for `resolve`, and the other arguments are those of `load`. It does not fall back to another build: if
    the best cannot be downloaded, it raises FlavormanError with the code `unavailable`.
    """
    with _defer_forks:
        from flavorman._engines.starts import cold as cold

    path, warnings = cold.fetch(name, (version, flavor, require_gpu, manifest, lock), host, progress)
    _issue(warnings)
    return path


def check_packages(
    *names: "str | PathLike[str]",
    host: "Host | str | PathLike[str] | list[Any] | None" = None,
    python: "str | PathLike[str] | None" = None,
) -> "list[PackageReport]":
    """Says whether installed packages can use the GPUs, why not, and what would fix it. Imports none of them.

    `names` are packages, folders, wheels, locks or requirements; by default, all that could use a GPU are checked.
    The work is done in another process, and the answer for installed packages is kept until something changes.
    `host` is another machine, as for `resolve`, or a list of them. `python` is another environment's interpreter.
    Raises FlavormanError, with the code `unknown-package` for a name that is not installed.
    """
    with _defer_forks:
        from flavorman._packages import checking

    reports, warnings = checking.check_packages(names, host, python)
    _issue(warnings)
    return reports


def install(
    *requirements: str,
    host: "Host | str | PathLike[str] | list[Any] | None" = None,
    python: "str | PathLike[str] | None" = None,
    require_gpu: bool = False,
    dry_run: bool = False,
    progress: "Callable[[str, int, int], object] | None" = None,
) -> "InstallResult":
    """Installs the release and variant of each package that can use the GPUs, as `flavorman install --yes` does.

    `requirements` are names with any versions, such as "torch<2.8". `host` and `python` are as for `check_packages`,
    and `progress` is as for `load`. The result has the keys of `flavorman install --json` as attributes, and each of
    its warnings is also issued. The work is done in another process. A failure is a FlavormanError, and leaves the
    environment as it was.
    """
    with _defer_forks:
        from flavorman._packages import install_job

    result = install_job.install(requirements, host, python, require_gpu, dry_run, progress)
    _issue(result.warnings)
    return result


def preload(package: str, *, download: bool = True) -> "list[str]":
    """Opens the CUDA libraries that an installed package needs and would not find, and returns their paths.

    Call it before the import. Those that the machine lacks are fetched into the cache, unless `download` is false or
    the package can use no GPU here, which is a FallbackWarning. Each failure is a FlavormanError.
    """
    with _defer_forks:
        from flavorman._packages import preloading

    paths, done = preloading.preload(str(package), download)
    if done and done["warnings"]:
        with _defer_forks:
            from flavorman._ground.base.errors import FallbackWarning
        _issue([FallbackWarning(code, message) for code, message in done["warnings"]])
    return paths


def _start(
    name: str,
    arguments: "GivenOptions",
    flags: "GivenOptions",
    download: bool,
    progress: "Callable[[str, int, int], object] | None" = None,
    is_command: bool = False,
) -> "tuple[Engine, bool]":
    """Returns the engine, and whether this call opened it.

    It tries these in turn: an engine that is already open, a warm start, a portable start and a cold start.
    """
    with _defer_forks:
        from flavorman import _engines
        from flavorman._ground import receipts

    name = str(name).strip().lower()
    request = name, _engines.request_key(arguments), _engines.request_key(flags)
    if engine := _engines.engine_known_to_meet(name, request):
        return engine, False
    missed = receipts.start_warm(request, _engines.open_if_possible)
    if not missed:
        _engines.log_start(name, "a receipt")
        return _engines.answer(name, request), True

    with _defer_forks:
        from flavorman._engines.starts.start_lock import one_start_at_a_time
        from flavorman._ground.base.children.spawn import PrestartedChild
        from flavorman._ground.starts.portable_start import PortableStart
    with PortableStart(*missed) as portable_start:
        with one_start_at_a_time(name):
            is_new = name not in _engines.open_engines and portable_start.adopt(_engines.open_if_possible)
        if is_new:
            _engines.log_start(name, "the receipt of an identical machine")
        else:
            with PrestartedChild(
                "flavorman._ground.starts.helper", role="helper", is_wanted=name not in _engines.open_engines
            ):
                with _defer_forks:
                    from flavorman._engines.starts import cold as cold
                is_new = cold.load(name, arguments, flags, download, portable_start, progress, is_command)
    return _engines.answer(name, request), is_new


def _issue(fallbacks: "list[FallbackWarning]") -> None:
    """Issues warnings as from the line that called flavorman."""
    for fallback in fallbacks:
        with _defer_forks:
            import warnings
        try:
            warnings.warn(fallback, stacklevel=3)
        except Warning:  # the caller's filter has made it an error
            raise
        except Exception:  # sys.stderr may be any object
            pass


def _import_on_first_use(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'flavorman' has no attribute '{name}'")
    with _defer_forks:
        return getattr(__import__(f"flavorman.{_MODULE_OF[name]}", fromlist=[name]), name)


# Not defined by name, so that type checkers still report a misspelt attribute.
globals().update(__getattr__=_import_on_first_use, __dir__=lambda: [*__all__, "__version__"])
