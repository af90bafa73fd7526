"""What `load` does: answer from this process, else start warm, else start cold."""

import os

from flavorman import _stamps
from flavorman._forks import defer_forks
from flavorman._system import system
from flavorman._warm import receipt
from flavorman._warm.engine import Engine, on_trial, open_engine, open_engines, opening_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    # A version, a flavor, whether a GPU is required, and a manifest: unchecked, as a warm start needs no more.
    GivenOptions = tuple[object, object, object, object]

NOTHING_GIVEN = (None, None, False, None)

_answered: "dict[object, Engine]" = {}
_extended: "dict[tuple[Engine, str], Engine]" = {}


def start(name: str, arguments: "GivenOptions", flags: "GivenOptions", download: bool = True) -> "tuple[Engine, bool]":
    """Returns the engine, and whether this call opened it."""
    name = str(name).strip().lower()
    if name in on_trial:
        return on_trial[name], False
    request = name, _comparable(arguments), _comparable(flags)
    if name in open_engines and _with_variables(request, open_engines[name]) in _answered:
        return open_engines[name], False

    with defer_forks, opening_lock():
        key, process = receipt.key_for(request), _stamps.view_of_process()
        is_new = name not in open_engines and _open_from_receipt(key, process)
    if not is_new:
        with defer_forks:
            from flavorman._cold import start as cold
        is_new = cold.load(name, arguments, flags, download, key, process)
    engine = _answered[_with_variables(request, open_engines[name])] = open_engines[name]
    return engine, is_new


def with_declarations(engine: Engine, declarations: str) -> Engine:
    """Returns an Engine of its own over the same library, with more C bound."""
    known_as = engine, str(declarations)
    if known_as not in _extended:
        with defer_forks, opening_lock():
            key = receipt.key_for((engine.path, engine._plan["binding"], declarations))
            process = _stamps.view_of_process()
            tables = receipt.find(key, process)
        if tables is None:
            with defer_forks:
                from flavorman._cold import start as cold
            tables = cold.bind_more(engine, declarations, key, process)
        with defer_forks:
            _extended.setdefault(known_as, Engine(engine._plan, tables))
    return _extended[known_as]


def issue_warnings(fallbacks: "Iterable[Warning]") -> None:
    """Issues them as from the line that called flavorman."""
    for fallback in fallbacks:
        with defer_forks:
            import warnings
        try:
            warnings.warn(fallback, stacklevel=3)
        except Warning:  # the caller's filter has made it an error
            raise
        except Exception:  # sys.stderr may be any object
            pass


def _open_from_receipt(key: bytes, process: "_stamps.ProcessView") -> bool:
    try:
        if plan := receipt.find(key, process):
            open_engine(plan)
            return True
    except OSError:
        pass  # a cold start will find the cause
    return False


def _comparable(options: "GivenOptions") -> object:
    version, flavor, require_gpu, manifest = options
    path = os.fspath(manifest) if isinstance(manifest, os.PathLike) else manifest
    if path and isinstance(path, str) and not os.path.isabs(path):
        path = path, system.working_folder()
    return repr(version), repr(flavor), bool(require_gpu), repr(path)


def _with_variables(request: object, engine: Engine) -> object:
    return request, tuple(map(os.environ.get, engine._plan["request_variables"]))
