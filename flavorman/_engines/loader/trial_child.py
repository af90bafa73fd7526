"""Runs in a trial's child process: opens a library as the caller would, and makes it do a little work."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import _cffi_backend

from flavorman._engines import Engine, has_function, load_plugins, on_trial
from flavorman._engines.hooks.reading import Hooks, hooks_of
from flavorman._engines.model.plan import LoadPlan
from flavorman._ground import open_library, set_variables
from flavorman._ground.base.words import shortened
from flavorman._ground.system import system


class TrialTask(NamedTuple):
    """The instructions for a trial's child process."""

    plan: LoadPlan  # a plan with the tables that the hooks expect
    already_loaded: dict[str, str]  # the caller's libraries by soname, in an order in which they load
    from_system: list[str]  # the sonames that are left to the system's loader
    on_demand: list[str]  # the sonames in `from_system` that nothing links to
    symbols: list[str]  # the symbols to look for
    check_function: str | None
    version_function: str | None
    import_folders: list[str]  # the caller's import path
    held_globally: Sequence[str] = ()  # the paths in `already_loaded` that the caller opened with RTLD_GLOBAL
    gpu: int | None = None
    only_starts_device: bool = False  # whether to run the `start_device` hook on the GPU, in place of the self-test
    only_asks_version: bool = False


class StepStarted(NamedTuple):
    """The message that is sent before each step, so that a crash or a hang can be traced to that step."""

    what: str
    library: str | None = None  # the library that is being opened


class StepFailed(NamedTuple):
    """The message for a step that raised an error."""

    cause: str
    missing: list[str]
    in_full: str = ""  # the exception's type and its whole text


class Passed(NamedTuple):
    """The message for a trial that passed."""

    version: str | None
    absent: set[str]  # the symbols that were looked for and not found
    has_self_test: bool
    mapped: list[str]
    mapped_by_python: list[str]  # the libraries in `mapped` that were loaded before the trial


def main(task: TrialTask, send: Callable[[StepStarted | StepFailed | Passed], None]) -> None:
    """Runs the trial, and sends a message for each step and for the result."""
    mapped_by_python = system.mapped_libraries()
    try:
        library = _open(task, send)
    except OSError as error:
        missing = [soname for soname in task.from_system if not _can_open(soname)]  # the loader names only the first
        send(StepFailed(f"The system's loader reports: {_loader_message(error)}", missing))
        return

    sys.path += task.import_folders  # a child leaves out the working folder, but the hooks may be there
    engine = on_trial[task.plan["summary"]["name"]] = Engine(task.plan)
    libraries = [library, *map(open_library, task.plan["opening"]["more_libraries"])]
    absent = {name for name in task.symbols if not any(has_function(each, name) for each in libraries)}
    doing = StepStarted("telling its version")
    try:
        hooks = hooks_of(task.plan["binding"]["hooks"])
        load_plugins(engine)
        send(doing)
        version = _version_of(engine, task, hooks)
        if task.only_asks_version:
            send(Passed(version, absent, bool(hooks.self_test), [], []))
            return
        if task.check_function and not task.only_starts_device:
            doing = StepStarted(f"calling {task.check_function}")
            send(doing)
            _check(engine, task.check_function)
        if hooks.start_device and task.only_starts_device and task.gpu is not None:
            doing = StepStarted("starting the device")
            send(doing)
            hooks.start_device(engine, task.gpu)
        elif hooks.self_test:
            doing = StepStarted("running a small operation")
            send(doing)
            hooks.self_test(engine, task.gpu)
    except Exception as error:  # the engine's hooks may raise anything
        cause = shortened(" ".join(str(error).split()), 600) or type(error).__name__
        send(StepFailed(f"It failed while {doing.what}: {cause}", [], f"{type(error).__name__}: {error}"))
        return
    send(Passed(version, absent, bool(hooks.self_test), system.mapped_libraries(), mapped_by_python))


def _open(task: TrialTask, send: Callable[[StepStarted], None]) -> Any:
    opening = task.plan["opening"]
    as_the_caller = [path for soname, path in task.already_loaded.items() if not system.is_loaded(soname)]
    set_variables(opening["variables"])
    first = [*as_the_caller, *opening["system_libraries"], *opening["preload"]]
    for path in [*first, opening["library"]]:
        send(StepStarted(f"opening {path}", path))
        open_library(path)
        if path in task.held_globally and sys.platform != "win32":
            _cffi_backend.load_library(path, system.OPEN_FLAGS | os.RTLD_GLOBAL)
    send(StepStarted("opening the system's libraries"))
    for soname in task.on_demand:
        open_library(soname)
    return open_library(opening["library"])


def _can_open(soname: str) -> bool:
    try:
        open_library(soname)
    except OSError:
        return False
    return True


def _loader_message(error: OSError) -> str:
    text = str(error)
    return text.partition("': ")[2] if text.startswith("cannot load library") and os.name == "posix" else text


def _version_of(engine: Engine, task: TrialTask, hooks: Hooks) -> str | None:
    if task.version_function:
        return str(engine.ffi.string(getattr(engine.lib, task.version_function)()).decode(errors="replace"))
    version = hooks.version(engine) if hooks.version else None
    return str(version) if version else None


def _check(engine: Engine, function: str) -> None:
    """Calls the manifest's `check` function, and raises RuntimeError unless it returns zero."""
    status = getattr(engine.lib, function)()
    if not status:
        return
    try:
        if engine._plan["binding"]["last_error"]:
            engine.check(status)
    except Exception as error:
        raise RuntimeError(f"it returned {status} ({error})") from None
    raise RuntimeError(f"it returned {status}")
