"""Runs `flavorman.install`: the caller's side, and the helper's job.

The caller imports this module in its own process, so it must import little.
"""

import importlib
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from flavorman._ground import defer_forks
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.stderr import Display, OnProgress
from flavorman._ground.host.process import this_process
from flavorman._ground.model.process import ProcessState
from flavorman._ground.starts.helper import ask_helper
from flavorman._ground.starts.messages import JobResult

if TYPE_CHECKING:
    from flavorman._packages.install import Result

_SECONDS_TO_ROLL_BACK = 600


class InstallResult(SimpleNamespace):
    """What `install` has done or would do. Attributes are the keys of `flavorman install --json`, at every depth."""

    packages: list[Any]
    environment: Any
    fix: Any
    warnings: list[FallbackWarning]
    checked: list[Any] | None  # None if nothing was changed


class _Answer(NamedTuple):
    document: dict[str, Any]
    modules: list[str]  # the modules that have changed in the caller's own environment
    has_a_new_hook: bool


class _Program:
    """The `User` for a calling program, which has agreed beforehand and gets its warnings at the end."""

    def __init__(self, display: Display) -> None:
        self.display = display

    def show(self, result: "Result") -> None:
        pass

    def agrees(self) -> bool:
        return True

    def tell(self, text: str) -> None:
        if not self.display.report:
            self.display.write(words.printable(f"flavorman: {text}") + "\n")

    def warn(self, warning: FallbackWarning) -> None:
        pass


class InstallJob(NamedTuple):
    """The helper's job of planning an install and, unless it is a dry run, making it."""

    requirements: tuple[str, ...]
    hosts: list[Any]
    python: Any
    is_callers_python: bool
    require_gpu: bool
    dry_run: bool
    process: ProcessState

    def drivers_to_ask(self) -> None:
        return None

    def run(self, display: Display) -> JobResult[_Answer]:
        from dataclasses import replace

        from flavorman._packages.facts.environment import environment_of
        from flavorman._packages.facts.targets import machines_named
        from flavorman._packages.install import Installation, intent_to_install

        intent = intent_to_install(self.requirements, "require_gpu" if self.require_gpu else None)
        environment = environment_of(self.python)
        if self.is_callers_python:
            environment = replace(environment, import_folders=self.process.import_folders)
        installation = Installation(intent, environment, machines_named(self.hosts), _Program(display))
        result = installation.plan() if self.dry_run else installation.carry_out()
        has_changed_here = result.checked is not None and environment.prefix == self.process.python_prefix
        is_hooked = bool(result.plan.outcome.proposal.preloaded_by_hook)
        return JobResult(
            _Answer(result.as_json(), result.modules if has_changed_here else [], has_changed_here and is_hooked)
        )


def install(
    requirements: tuple[str, ...], host: Any, python: Any, require_gpu: bool, dry_run: bool, progress: OnProgress | None
) -> InstallResult:
    if not requirements:
        raise FlavormanError("bad-setting", 'Name a package to install, as in install("torch").')
    if python is None and (getattr(sys, "frozen", False) or not sys.executable):
        raise FlavormanError("bad-setting", "This program has no environment of its own to install in. Give `python`.")
    hosts = list(host) if isinstance(host, list | tuple) else [host]
    with defer_forks:
        executable = sys.executable if python is None else python
        job = InstallJob(requirements, hosts, executable, python is None, require_gpu, dry_run, this_process())
    answer = ask_helper(job, progress=progress, cleanup_seconds=_SECONDS_TO_ROLL_BACK).answer
    importlib.invalidate_caches()
    warnings = [FallbackWarning(each["code"], each["message"]) for each in answer.document["warnings"]]
    attributes = {"checked": None} | {key: _with_attributes(value) for key, value in answer.document.items()}
    return InstallResult(**attributes | {"warnings": warnings + _about_restarting(answer)})


def _about_restarting(answer: _Answer) -> list[FallbackWarning]:
    if imported := [name for name in answer.modules if name in sys.modules]:
        why = f"This process has already imported the old {words.join(imported)}"
    elif answer.has_a_new_hook:
        why = "Python looks for the hook that opens the GPU's libraries only when it starts"
    else:
        return []
    return [FallbackWarning("restart-needed", f"{why}. Start it again, or restart the notebook's kernel.")]


def _with_attributes(value: Any) -> Any:
    """Turns the dictionaries in a JSON value into objects with attributes, at every depth."""
    if isinstance(value, dict):
        return SimpleNamespace(**{key: _with_attributes(inner) for key, inner in value.items()})
    return list(map(_with_attributes, value)) if isinstance(value, list) else value
