"""Chooses pip or uv for an environment, and builds its commands."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Protocol

from packaging.specifiers import SpecifierSet

from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.apply import pip_child
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.script import command_for_script
from flavorman._packages.model.inventory import Inventory

Command = list[str]

_REPORTS_PROGRESS = ">=24.1"  # the releases of pip that can report a download's progress to a program


class Installer(Protocol):
    """The commands and settings in which pip and uv differ."""

    def unpack_command(self, prefix: str, stand_ins: str) -> Command:
        """Returns the start of a command that installs under a prefix, beside the distributions in `stand_ins`."""

    def variables(self) -> dict[str, str]:
        """Returns the environment variables that make the output plain, whatever the user's settings are."""

    def without_other_sources(self, page: str) -> tuple[Command, dict[str, str]]:
        """Returns the options and variables that put a page in place of the user's own find-links."""

    def fail_fast_options(self) -> Command:
        """Returns the options that make the installer give up soon on an index that may be out of reach."""


@dataclass(frozen=True)
class Pip:
    python: str
    folder: str  # the folder or wheel from which pip is imported
    reports_progress: bool

    def command(self, stand_ins: str) -> Command:
        return [*command_for_script(pip_child, self.python), self.folder, stand_ins]

    def unpack_command(self, prefix: str, stand_ins: str) -> Command:
        # These options override any settings that would send the files elsewhere.
        destination = [f"--prefix={prefix}", f"--root={Path(prefix).anchor}", "--target=", "--no-user"]
        progress = f"--progress-bar={'raw' if self.reports_progress else 'off'}"
        return [*self.command(stand_ins), "install", *destination, progress, "--no-color", "--no-warn-script-location"]

    def variables(self) -> dict[str, str]:
        plain = {"PIP_QUIET": "0", "PIP_VERBOSE": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONUNBUFFERED": "1"}
        # With its `python` setting, pip would otherwise start again in an interpreter that sees the real distributions.
        return plain | {"PYTHONIOENCODING": "utf-8", "PYTHONPYCACHEPREFIX": "", "_PIP_RUNNING_IN_SUBPROCESS": "1"}

    def without_other_sources(self, page: str) -> tuple[Command, dict[str, str]]:
        return [], {"PIP_FIND_LINKS": page if "://" in page else Path(page).as_uri()}  # pip splits the value at spaces.

    def fail_fast_options(self) -> Command:
        return ["--retries=1", f"--timeout={settings.network_timeout():g}"]


@dataclass(frozen=True)
class Uv:
    program: str
    python: str
    project: str | None  # the uv project whose settings apply, wherever the command is run

    def unpack_command(self, prefix: str, stand_ins: str) -> Command:
        in_the_project = [f"--directory={self.project}"] if self.project else []
        return [self.program, *in_the_project, "pip", "install", f"--python={self.python}", f"--prefix={prefix}"]

    def variables(self) -> dict[str, str]:
        return {"NO_COLOR": "1", "UV_NO_PROGRESS": "1"}

    def without_other_sources(self, page: str) -> tuple[Command, dict[str, str]]:
        return [f"--config-file={os.devnull}"], {"UV_FIND_LINKS": page}

    def fail_fast_options(self) -> Command:
        return []


def installer_for(environment: Environment, inventory: Inventory) -> Installer:
    if uses_uv(environment, inventory) and (uv := find_uv()):
        return Uv(uv, environment.executable, environment.uv_project)
    if pip := pip_for(environment, inventory):
        return pip
    raise FlavormanError(
        "install-failed",
        f"{environment.executable} has no pip, and flavorman's own does not run on Python "
        f"{environment.short_version}. Install pip for it, or put uv on PATH.",
    )


def uses_uv(environment: Environment, inventory: Inventory) -> bool:
    belongs_to_uv = environment.is_made_by_uv or environment.uv_project
    return bool(find_uv() and (belongs_to_uv or "pip" not in inventory.by_name))


def pip_for(environment: Environment, inventory: Inventory) -> Pip | None:
    """Returns the pip to use for an environment, or None if there is none.

    The environment's own pip is preferred, unless it is old and flavorman's can run in its place.
    """
    python, installed = environment.executable, inventory.by_name.get("pip")
    if installed and installed.is_among(_REPORTS_PROGRESS):
        return Pip(python, installed.site, reports_progress=True)
    if ours := own_pip_for(environment):
        return Pip(python, ours, reports_progress=True)
    folder = installed.site if installed else environment.bundled_pip
    return Pip(python, folder, reports_progress=False) if folder else None


def own_pip_for(environment: Environment) -> str | None:
    """Returns the folder that holds flavorman's pip, if that supports the environment's Python."""
    try:
        pip = metadata.distribution("pip")
    except metadata.PackageNotFoundError:
        return None
    is_supported = SpecifierSet(pip.metadata["Requires-Python"] or "").contains(environment.version)
    return str(pip.locate_file("")) if is_supported else None


def find_uv() -> str | None:
    """Returns the path of uv: from PATH, or from the variable that uv sets for the programs that it starts."""
    return next(filter(None, map(shutil.which, ("uv", os.environ.get("UV", "uv")))), None)


def from_source(names: Iterable[str]) -> Command:
    """Returns the options that build these distributions against what is installed. pip and uv share them."""
    return ["--no-cache-dir", "--no-build-isolation", *(word for name in names for word in ("--no-binary", name))]
