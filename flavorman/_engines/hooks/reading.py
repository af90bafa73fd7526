"""Reads an engine's hooks into a `Hooks` object.

This module imports little, since `Engine.check` uses it after a warm start.
"""

from flavorman._engines.hooks.import_alone import import_alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

    # These types are defined in higher layers, which this module may not import.
    Engine = Any
    Compatibility = Any
    Host = Any
    Build = Any

# A variable's value, and the warning that goes with setting it.
VariableSetting = tuple[str, "str | None"]

PUBLIC_FUNCTIONS = ("version", "error", "self_test", "start_device")
PUBLIC_VALUES = ("manifest", "package", "package_reads_variable", "plugins", "opens_cuda_on_demand")


class Hooks:
    """Everything that an engine's hooks module can define. A hook that the module lacks keeps the default below."""

    # docs/reference/formats.md describes these.
    manifest: object = None
    package: "str | None" = None
    package_reads_variable: bool = False
    plugins: "str | Collection[str] | None" = None
    opens_cuda_on_demand: bool = False
    version: "Callable[[Engine], object] | None" = None
    error: "Callable[[Engine, Any], str | None] | None" = None
    self_test: "Callable[[Engine, int | None], None] | None" = None
    start_device: "Callable[[Engine, int], None] | None" = None

    # Only the shipped engines can have the hooks below. Their modules spell the names with a leading underscore.
    plugin_loader: "str | None" = None  # the name of a C function that takes the folder of the plugins
    functions_also_in: "Collection[str]" = ()  # patterns for linked DLLs whose functions are bound too
    settings: "Callable[[Compatibility, Host], dict[str, VariableSetting]] | None" = None
    slow_on_the_cpu: "Callable[[Build, Host], str | None] | None" = None
    macros: "Callable[[str], str] | None" = None  # returns the #defines that pasted declarations need
    function_tables: "Callable[[Engine], list[Any]] | None" = None
    status_type: "str | None" = None
    new_status: "Callable[[Engine], Any] | None" = None
    status_number: "Callable[[Engine, Any], int] | None" = None
    functions_without_status: "Collection[str]" = ()  # functions whose `int` result is a value
    # Lists the parameters that accept a read-only array.
    inputs_without_const: "Callable[[str], list[int]] | None" = None
    wide_paths: "Callable[[str], list[int]] | None" = None  # lists the parameters that are wchar_t on Windows


def module_of(reference: str) -> str:
    """Returns the module's name from `module` or `module:object`."""
    return reference.partition(":")[0].strip()


def import_hooks(reference: str) -> object:
    """Imports `module`, or `module:object`."""
    found = import_alone(module_of(reference))
    for attribute in filter(None, reference.partition(":")[2].strip().split(".")):
        found = getattr(found, attribute)
    return found


def hooks_of(reference: "str | None") -> Hooks:
    """Imports and reads the hooks at `module` or `module:object`. With no reference, returns the defaults."""
    hooks = Hooks()
    if not reference:
        return hooks
    source = import_hooks(reference)
    attributes = {name: name for name in (*PUBLIC_FUNCTIONS, *PUBLIC_VALUES)}
    if _is_our_own(reference):
        attributes = {name: attributes.get(name, f"_{name}") for name in Hooks.__annotations__}
    for name, attribute in attributes.items():
        if hasattr(source, attribute):
            setattr(hooks, name, getattr(source, attribute))
    return hooks


def own_hooks_of(reference: "str | None") -> Hooks:
    """Returns the hooks of an engine that is shipped with flavorman, and the defaults for any other engine.

    Another package's hooks module must never be imported in a helper.
    """
    return hooks_of(reference if reference and _is_our_own(reference) else None)


def _is_our_own(reference: str) -> bool:
    return reference.startswith("flavorman.")
