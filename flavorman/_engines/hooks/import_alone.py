"""Imports a module without running the `__init__` of the packages that contain it.

A framework's `__init__` usually calls `load`, which must not happen just because its hooks are needed.
"""

import _thread
import importlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_imported_alone: "dict[str, ModuleType]" = {}


class _NeedsItsPackage(BaseException):
    """The signal that a module tried to import its own package.

    It derives from BaseException, so that no `except Exception` in the module can catch it.
    """


class _Guard:
    """A finder that stops this thread from importing these packages."""

    def __init__(self, packages: list[str]) -> None:
        self._packages, self._thread = packages, _thread.get_ident()

    def find_spec(self, name: str, *where: object) -> None:
        if name in self._packages and _thread.get_ident() == self._thread:
            raise _NeedsItsPackage


def imports_no_package(name: str) -> bool:
    """Returns whether importing a module would run no `__init__`, as it or its package is already in `sys.modules`."""
    return name in sys.modules or name.rpartition(".")[0] in sys.modules


def import_alone(name: str) -> "ModuleType":
    """Imports a module without its packages, where that is possible.

    The usual import is used if the package is already imported, or if the module fails without its package.
    """
    if "." in name and not imports_no_package(name) and not name.startswith("flavorman."):
        try:
            if name not in _imported_alone:
                _imported_alone[name] = _run_alone(name)
            return _imported_alone[name]
        except (_NeedsItsPackage, Exception):  # the usual import below reports any real error
            pass
    return importlib.import_module(name)


def _run_alone(name: str) -> "ModuleType":
    """Runs a module while imports of its parent packages are blocked, and returns it.

    The module is not left in `sys.modules`, so that a later import of its package works as usual.
    """
    import importlib.util

    spec, guard = _spec_of(name), _Guard(_packages_above(name))
    assert spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.meta_path = [guard, *sys.meta_path]
    try:
        spec.loader.exec_module(module)
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not guard]
        if sys.modules.get(name) is module:
            del sys.modules[name]
    return module


def _spec_of(name: str) -> "ModuleSpec":
    """Finds a module's spec without importing its parent packages, which `importlib.util.find_spec` would do."""
    import importlib.util
    import pkgutil

    package = name.rpartition(".")[0]
    if not package:
        specs = [importlib.util.find_spec(name)]
    else:
        finders = map(pkgutil.get_importer, _spec_of(package).submodule_search_locations or ())
        specs = [finder.find_spec(name) for finder in finders if finder]
    if found := next(filter(None, specs), None):
        return found
    raise ModuleNotFoundError(name)


def _packages_above(name: str) -> list[str]:
    steps = name.split(".")
    return [".".join(steps[:length]) for length in range(1, len(steps))]
