"""All that opening an engine takes, as plain data that a receipt stores. A warm start does not import this."""

from typing import Any, TypedDict

from flavorman._ground.base.codes import WarningCode
from flavorman._ground.model.steps import Lease, Variables


class Summary(TypedDict):
    """What the library is, and what it can do here."""

    name: str
    version: str
    flavor: str
    flavor_names: list[tuple[str, list[str]]]  # each flavor that it meets when forced, with that flavor's families
    source: str
    accelerator: str  # or `cpu`
    devices: list[int]  # in that API
    unusable_gpus: dict[int, str]  # each CUDA ordinal that it cannot use, and why
    visible_gpus: str  # a sentence on the GPUs that this process sees
    artifacts: list[tuple[str, str]]  # the file and SHA-256 of each


class Opening(TypedDict):
    variables: Variables  # set before anything is opened
    system_libraries: list[str]  # opened first, where the engine would not find them by name
    preload: list[str]
    library: str
    more_libraries: list[str]  # with functions that the library's own handle does not lead to
    plugin_loader: tuple[str, str] | None  # a function to call once it is open, and the folder to give it
    from_process: list[str]  # what it needs of the libraries that were already loaded
    rivals: dict[str, str]  # loaded libraries that must not be global, each with a function that tells if it is
    programs: list[str]


class Binding(TypedDict):
    tables: dict[str, Any]
    signatures: str  # what `Engine.call` needs beside them
    c_source: tuple[Any, ...]  # what the tables came from, for a caller that declares more
    last_error: str | None
    hooks: str | None


class LoadPlan(TypedDict):
    summary: Summary
    opening: Opening
    binding: Binding
    leases: list[Lease]
    exports: Variables  # set once it is open, for its own Python package
    warnings: list[tuple[WarningCode, str]]
    rejected: str  # JSON, which a warm start need not unpack
    request_variables: list[str]  # a later call is the same request while these keep their values
