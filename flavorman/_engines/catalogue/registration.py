"""Finds what this Python's packages say about an engine: its entry point, its hooks and its package's version.

This runs in the caller, since a package may call `load` while it is imported, or read the caller's state. The helper
gets only the resulting values.
"""

import os
import re
import sys
import time
from typing import NamedTuple

from flavorman._engines.catalogue import distributions
from flavorman._engines.catalogue.distributions import MetadataFolder
from flavorman._engines.catalogue.hook_values import HookValues, values_of, values_of_entry_point
from flavorman._engines.hooks.reading import module_of
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.manifests.shipped import SHIPPED, manifests_in

_GROUP = "flavorman.engines"
_FLAVORED = r"(-(cpu|gpu|native|mkl|cu[0-9]+(mkl)?))?"  # as in mxnet-cu112


class Registration(NamedTuple):
    """What an installed package, or flavorman itself, declares about an engine."""

    manifest: str | None = None
    hooks: str | None = None  # `module` or `module:object`
    package_version: str | None = None  # the version of the engine's Python package, if that affects the choice
    package_reads_variable: bool = False
    plugins: tuple[str, ...] = ()
    opens_libraries_on_demand: bool = False
    plugin_loader: str | None = None  # a function that takes the folder of the plugins
    can_start_devices: bool = False  # whether there is a `start_device` hook
    misspelt_hooks: tuple[tuple[str, str], ...] = ()  # an attribute, and the hook that it nearly names
    package_folders: tuple[str, ...] = ()  # the folders that hold this Python's packages
    is_shipped: bool = False  # whether the engine comes with flavorman
    is_for_programs: bool = False  # whether the build is handed to other programs, such as the engine's own tools


def registration_of(
    name: str, import_folders: list[str], for_its_package: bool = False, in_this_process: bool = False
) -> Registration:
    """Looks an engine up among the entry points, and then among the shipped engines.

    `for_its_package` means that the build is for another program, as with `flavorman run`. `in_this_process` means that
    the hooks are imported here and never in a child process.
    """
    since = time.time_ns()
    installed = distributions.installed(import_folders)
    entry = next((entry for entry in distributions.entry_points(installed, _GROUP) if entry.name.lower() == name), None)
    if entry:
        reference = entry.reference
        values = _values_from(name, reference, import_folders, in_this_process)
        distributions.stamp(entry.distribution, "entry_points.txt", since)
    elif manifest := manifests_in(SHIPPED).get(name, ""):
        reference = f"flavorman._engines.shipped.{name}"
        values = values_of(reference)._replace(manifest=manifest)
    else:
        return Registration(package_folders=tuple(import_folders), is_for_programs=for_its_package)
    recorded.stamp_after_reading(filter(None, [values.module_file]), since)
    own_folder = _watch_its_packages(reference, values.module_file, import_folders, since) if entry else []

    package = values.package if values.package_reads_variable or for_its_package else None
    return Registration(
        recorded.absolute(values.manifest),
        reference,
        package_version=_installed_version(package, installed, since) if package else None,
        package_reads_variable=values.package_reads_variable,
        plugins=values.plugins,
        opens_libraries_on_demand=values.opens_cuda_on_demand,
        plugin_loader=values.plugin_loader,
        can_start_devices=values.can_start_devices,
        misspelt_hooks=values.misspelt,
        package_folders=(*own_folder, *import_folders),
        is_shipped=not entry,
        is_for_programs=for_its_package,
    )


def registered_names() -> list[str]:
    """Lists the engines that installed packages register through an entry point."""
    installed = distributions.installed([entry or os.curdir for entry in sys.path if isinstance(entry, str)])
    return [entry.name.lower() for entry in distributions.entry_points(installed, _GROUP)]


def _values_from(name: str, reference: str, import_folders: list[str], in_this_process: bool) -> HookValues:
    values = values_of_entry_point(name, reference, import_folders, in_this_process)
    if values.failure:
        raise FlavormanError(
            "bad-manifest",
            f"The entry point '{name} = {reference}' cannot be used: {values.failure.rstrip('.')}. "
            "Reinstall or remove the package that brings it.",
        )
    return values


def _installed_version(package: str, installed: list[MetadataFolder], since: int) -> str | None:
    for distribution in installed:
        name, version = distributions.name_and_version(distribution)
        if re.fullmatch(re.escape(package) + _FLAVORED, name):
            distributions.stamp(distribution, "METADATA", since)
            return version
    return None


def _watch_its_packages(reference: str, module_file: str | None, import_folders: list[str], since: int) -> list[str]:
    """Makes the receipt watch the packages above the hooks' module, and the places where others could shadow them.

    Returns the folder that holds the topmost package, which an editable install does not put on the import path.
    """
    steps = module_of(reference).split(".")
    for folder in import_folders:
        recorded.exists(os.path.join(folder, steps[0]))
        recorded.exists(os.path.join(folder, f"{steps[0]}.py"))
    if not module_file:
        return []
    folder = os.path.dirname(module_file)
    for _ in steps if os.path.basename(module_file).startswith("__init__.") else steps[1:]:
        recorded.stamp_after_reading([os.path.join(folder, "__init__.py")], since)
        folder = os.path.dirname(folder)
    return [folder]
