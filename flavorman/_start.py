"""`load`: one build of an engine in a process, from a receipt where there is one.

A warm start runs only this, _receipt, _engine, _settings and the system's module. They lie at the top of the
package, and import nothing dear, because each module and each folder is a twentieth of its time.
"""

import _thread
import os

from flavorman import _receipt, _settings
from flavorman._engine import Engine, open_engine
from flavorman._settings import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._loader.recipe import Wishes

NO_WISHES = (None, None, False, None)

engines: "dict[str, Engine]" = {}
on_trial: "dict[str, Engine]" = {}  # in a trial's child, where an engine's hooks may call `load` themselves
_answered: "dict[object, Engine]" = {}
_lock = _thread.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = _thread.RLock()  # a fork may copy it while another thread holds it


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def start(
    name: str,
    arguments: "Wishes",
    flags: "Wishes" = NO_WISHES,
    declarations: "str | None" = None,
    download: bool = True,
) -> Engine:
    name = str(name).strip().lower()
    request = (_plain(arguments), _plain(flags))
    if engine := on_trial.get(name) or _answered.get((name, request, _settings.of_the_request(name))):
        return _extended(engine, declarations)

    with _lock:
        opened = None if name in engines else _from_receipt(name, request)
    if not opened:
        from flavorman._loader import cold_start

        # Outside the lock, since finding an engine may import a package that calls `load` itself.
        found = None if name in engines else cold_start.find(name, arguments, flags)
        with _lock:
            if found and name not in engines:
                opened = engines[name] = cold_start.load(*found, request, download, engines.values())
            else:
                cold_start.require_to_meet(engines[name], arguments, flags)
    engine = _answered[name, request, _settings.of_the_request(name)] = engines[name]
    if opened and engine.warnings:
        import warnings

        for warning in engine.warnings:
            warnings.warn(warning, stacklevel=3)
    return _extended(engine, declarations)


def _plain(wishes: "Wishes") -> "tuple[object, ...]":
    version, flavor, require_gpu, manifest = wishes
    is_path = isinstance(manifest, (str, os.PathLike)) and manifest != ""
    return (repr(version), repr(flavor), bool(require_gpu), os.path.abspath(manifest) if is_path else repr(manifest))


def _from_receipt(name: str, request: object) -> "Engine | None":
    mapped = system.mapped_libraries()
    recipe = _receipt.read(_receipt.key_for(name, request, mapped), mapped)
    if not recipe:
        return None
    try:
        engines[name] = open_engine(recipe)
    except OSError:
        return None  # a cold start will find the cause
    return engines[name]


def _extended(engine: Engine, declarations: "str | None") -> Engine:
    if not declarations:
        return engine
    with _lock:
        if (engine, str(declarations)) not in _answered:
            key = _receipt.key_of(engine.path, engine._recipe["tables"], declarations)
            tables = _receipt.read(key, [])
            if not tables:
                from flavorman._loader import cold_start

                tables = cold_start.extend(engine, declarations, key)
            _answered[engine, declarations] = Engine(engine._recipe, tables)
        return _answered[engine, declarations]
