"""Reads the hooks of an engine that are plain values.

If reading them could run a package's `__init__` for no other purpose, they are read in a child process.
"""

import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NamedTuple

from flavorman._engines.hooks.import_alone import import_alone, imports_no_package
from flavorman._engines.hooks.reading import PUBLIC_FUNCTIONS, PUBLIC_VALUES, hooks_of, import_hooks, module_of
from flavorman._ground.base import settings, words
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline


class HookValues(NamedTuple):
    """The data in an engine's hooks, in a form that can be sent to another process."""

    manifest: str = ""
    package: str | None = None
    package_reads_variable: bool = False
    plugins: tuple[str, ...] = ()
    opens_cuda_on_demand: bool = False
    plugin_loader: str | None = None
    can_start_devices: bool = False
    misspelt: tuple[tuple[str, str], ...] = ()  # an attribute, and the hook that it nearly names
    module_file: str | None = None
    # Whether another engine must be loaded before the hooks can be read. Only the caller can do that.
    loads_another_engine: bool = False
    failure: str | None = None  # why there are no values


class _ReadHooksTask(NamedTuple):
    engine: str
    reference: str
    import_folders: list[str]


def values_of(reference: str) -> HookValues:
    """Imports the hooks in this process, and returns their values, except for the manifest."""
    hooks = hooks_of(reference)
    plugins = hooks.plugins or ()
    return HookValues(
        package=str(hooks.package) if hooks.package else None,
        package_reads_variable=bool(hooks.package_reads_variable),
        plugins=(plugins,) if isinstance(plugins, str) else tuple(map(str, plugins)),
        opens_cuda_on_demand=bool(hooks.opens_cuda_on_demand),
        plugin_loader=hooks.plugin_loader,
        can_start_devices=bool(hooks.start_device),
        module_file=getattr(import_alone(module_of(reference)), "__file__", None),
    )


def values_of_entry_point(engine: str, reference: str, import_folders: list[str], in_this_process: bool) -> HookValues:
    """Returns the values of the hooks that an entry point names, using a child process where needed."""
    if in_this_process or imports_no_package(module_of(reference)):
        return _read(reference)
    with Child(main, _ReadHooksTask(engine, reference, import_folders)) as child:
        for values in child.messages(Deadline(settings.trial_timeout(0))):
            return _read(reference) if values.loads_another_engine else values
        ending = "took too long (see FLAVORMAN_TRIAL_TIMEOUT)" if child.timed_out else child.ending()
        return HookValues(failure=f"The process that imported it {ending}.{child.quoted_output()}".rstrip("."))


def main(task: _ReadHooksTask, send: Callable[[HookValues], None]) -> None:
    """Reads the hooks in the child process, and sends their values.

    If the hooks import their package, its `__init__` runs only as far as its call of `load`.
    """
    sys.path[:] = dict.fromkeys([*task.import_folders, *sys.path])
    public_names = vars(sys.modules["flavorman"])

    def answer_in_place_of_loading(name: str, **options: object) -> None:
        if str(name).strip().lower() == task.engine:  # `load` would read the hooks at this very point
            send(_read(task.reference))
        elif module_of(task.reference) not in sys.modules and not (values := _read(task.reference)).failure:
            send(values)
        else:
            send(HookValues(loads_another_engine=True))
        os._exit(0)

    public_names["load"] = public_names["fetch"] = answer_in_place_of_loading
    send(_read(task.reference))


def _read(reference: str) -> HookValues:
    """Reads all of the values in this process. An error is returned in `failure`, and not raised."""
    try:
        hooks = import_hooks(reference)
        path = getattr(hooks, "manifest", hooks)
        path = path() if callable(path) else path
        if not isinstance(path, str | os.PathLike):
            near = [f" (it has `{found}`)" for found, hook in _misspelt(hooks) if hook == "manifest"]
            raise TypeError(f"it is neither a manifest's path nor has one as its `manifest`{''.join(near)}")
        return values_of(reference)._replace(manifest="".join(os.fsdecode(path)), misspelt=tuple(_misspelt(hooks)))
    except Exception as error:  # importing another package can raise anything
        return HookValues(failure=f"{type(error).__name__}: {error}")


def _misspelt(hooks: object) -> Iterator[tuple[str, str]]:
    """Yields each attribute that looks like a misspelling of an absent hook, with that hook's name.

    The attribute must be of the hook's kind: a function for a function, and a value for a value.
    """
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
