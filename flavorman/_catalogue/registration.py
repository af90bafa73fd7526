"""What this Python's packages say about an engine: its entry point, its hooks and its own package's version.

This runs in the caller, as a package may call `load` while it is imported, or read the caller's state. The
helper gets only the values.
"""

import os
import re
import sys
import time
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from flavorman._base import recorded, words
from flavorman._base.errors import FlavormanError
from flavorman._base.hooks import PUBLIC_FUNCTIONS, PUBLIC_VALUES, hooks_of, import_hooks
from flavorman._catalogue import distributions
from flavorman._catalogue.distributions import Distribution
from flavorman._catalogue.shipped import SHIPPED, manifests_in

_GROUP = "flavorman.engines"
_FLAVORED = r"(-(cpu|gpu|native|mkl|cu[0-9]+(mkl)?))?"  # as in mxnet-cu112


class Registration(NamedTuple):
    manifest: str | None = None
    hooks: str | None = None  # `module` or `module:object`
    package_version: str | None = None  # of the engine's own Python package, where that bears on the choice
    package_reads_variable: bool = False
    plugins: tuple[str, ...] = ()
    opens_libraries_on_demand: bool = False
    plugin_loader: str | None = None  # a function that takes the folder of the plugins
    can_start_devices: bool = False  # it has the hook for that
    misspelt_hooks: tuple[tuple[str, str], ...] = ()  # an attribute, and the hook that it nearly names
    is_for_programs: bool = False  # the build is handed to other programs, its own among them


def registration_of(name: str, import_folders: list[str], for_its_package: bool = False) -> Registration:
    since = time.time_ns()
    installed = distributions.installed(import_folders)
    entry = next((entry for entry in distributions.entry_points(installed, _GROUP) if entry.name.lower() == name), None)
    if entry:
        reference = entry.reference
        manifest = _manifest_from(name, reference)
        distributions.stamp(entry.distribution, "entry_points.txt", since)
    elif manifest := manifests_in(SHIPPED).get(name, ""):
        reference = f"flavorman._engines.{name}"
    else:
        return Registration(is_for_programs=for_its_package)
    hooks = hooks_of(reference)
    _stamp_modules(reference, import_folders if entry else [], since)

    package = hooks.package if hooks.package_reads_variable or for_its_package else None
    plugins = hooks.plugins or ()
    return Registration(
        manifest,
        reference,
        package_version=_installed_version(str(package), installed, since) if package else None,
        package_reads_variable=bool(hooks.package_reads_variable),
        plugins=(plugins,) if isinstance(plugins, str) else tuple(map(str, plugins)),
        opens_libraries_on_demand=bool(hooks.opens_cuda_on_demand),
        plugin_loader=hooks.plugin_loader,
        can_start_devices=bool(hooks.start_device),
        misspelt_hooks=tuple(_misspelt(import_hooks(reference))) if entry else (),
        is_for_programs=for_its_package,
    )


def registered_names() -> list[str]:
    installed = distributions.installed([entry or os.curdir for entry in sys.path if isinstance(entry, str)])
    return [entry.name.lower() for entry in distributions.entry_points(installed, _GROUP)]


def _manifest_from(name: str, reference: str) -> str:
    try:
        hooks = import_hooks(reference)
        path = getattr(hooks, "manifest", hooks)
        path = path() if callable(path) else path
        if not isinstance(path, str | os.PathLike):
            near = [f" (it has `{found}`)" for found, hook in _misspelt(hooks) if hook == "manifest"]
            raise TypeError(f"it is neither a manifest's path nor has one as its `manifest`{''.join(near)}")
    except Exception as error:  # importing another package can raise anything
        raise FlavormanError(
            "bad-manifest",
            f"The entry point '{name} = {reference}' cannot be used: {type(error).__name__}: {error}. "
            "Reinstall or remove the package that brings it.",
        ) from None
    return recorded.absolute(os.fsdecode(path))


def _misspelt(hooks: object) -> Iterator[tuple[str, str]]:
    """Yields each attribute that is named nearly like a hook that is absent, and is of that hook's kind."""
    if isinstance(hooks, str | os.PathLike):
        return
    absent = [hook for hook in (*PUBLIC_FUNCTIONS, *PUBLIC_VALUES) if not hasattr(hooks, hook)]
    for name in dir(hooks):
        hook = None if name.startswith("_") else words.nearest(name, absent, words.NEARLY_THE_SAME)
        if not hook or name in (*PUBLIC_FUNCTIONS, *PUBLIC_VALUES):
            continue
        value = getattr(hooks, name, None)
        is_of_its_kind = hook == "manifest" or callable(value) == (hook in PUBLIC_FUNCTIONS)
        if is_of_its_kind and not isinstance(value, ModuleType | type):
            yield name, hook


def _installed_version(package: str, installed: list[Distribution], since: int) -> str | None:
    for distribution in installed:
        name, version = distributions.name_and_version(distribution)
        if re.fullmatch(re.escape(package) + _FLAVORED, name):
            distributions.stamp(distribution, "METADATA", since)
            return version
    return None


def _stamp_modules(reference: str, import_folders: list[str], since: int) -> None:
    """Watches the hooks' module and the packages above it, and the places where another could shadow them."""
    steps = reference.partition(":")[0].strip().split(".")
    modules = [sys.modules.get(".".join(steps[:length])) for length in range(1, len(steps) + 1)]
    recorded.stamp_after_reading(filter(None, (getattr(module, "__file__", None) for module in modules)), since)
    for folder in import_folders:
        recorded.exists(os.path.join(folder, steps[0]))
        recorded.exists(os.path.join(folder, f"{steps[0]}.py"))
