"""Defines the plan: everything needed to open an engine, as plain data that a receipt can store.

A warm start does not import this module.
"""

from typing import Any, TypedDict

from flavorman._ground.base.codes import WarningCode
from flavorman._ground.model.steps import Lease, Variables


class Summary(TypedDict):
    """A description of the chosen library, and of what it can do on this machine."""

    name: str
    version: str
    flavor: str
    # Each forced flavor that the library satisfies, with that flavor's families.
    flavor_names: list[tuple[str, list[str]]]
    source: str
    accelerator: str  # the name of a GPU API, or `cpu`
    devices: list[int]  # the usable devices, as that API numbers them
    unusable_gpus: dict[int, str]  # the reason for each CUDA ordinal that the library cannot use
    visible_gpus: str  # a sentence on the GPUs that this process sees
    artifacts: list[tuple[str, str]]  # the file name and SHA-256 of each artifact


class Opening(TypedDict):
    """The variables to set and the libraries to open, in order to load the engine."""

    variables: Variables  # set before anything is opened
    system_libraries: list[str]  # opened first, if the engine would not find them by name
    preload: list[str]
    library: str
    more_libraries: list[str]  # libraries whose functions cannot be reached through the main library's handle
    plugin_loader: tuple[str, str] | None  # a C function to call after opening, and the folder to pass to it
    from_process: list[str]  # the libraries that the engine needs and that were already loaded
    # Loaded libraries that must not have been opened with RTLD_GLOBAL. Each maps to one of its functions, which is
    # visible process-wide only if the library is global.
    rivals: dict[str, str]
    programs: list[str]


class Binding(TypedDict):
    """The data from which cffi and `Engine.call` get the engine's C API."""

    tables: dict[str, Any]
    signatures: str  # what `Engine.call` needs in addition to the tables
    c_source: tuple[Any, ...]  # the C that the tables came from, for a caller that adds declarations
    last_error: str | None
    hooks: str | None


class LoadPlan(TypedDict):
    """The result of a cold start, from which the engine can be opened with no further decisions."""

    summary: Summary
    opening: Opening
    binding: Binding
    leases: list[Lease]
    exports: Variables  # variables that are set after opening, for the engine's own Python package
    warnings: list[tuple[WarningCode, str]]
    rejected: str  # the rejected builds as JSON text, which a warm start need not parse
    request_variables: list[str]  # a later call is the same request while these keep their values
