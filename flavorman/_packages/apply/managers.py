"""Recognises the environments that flavorman must not change, and says what to run there instead."""

import os
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._ground.accelerators.cuda import drivers, targets
from flavorman._ground.base import words
from flavorman._ground.base.versions import newest, parts
from flavorman._packages.apply import commands, destination, uv_project
from flavorman._packages.apply.installers import Command, find_uv, own_pip_for
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.users_environment import own_python
from flavorman._packages.families.rules import project_of
from flavorman._packages.model.change import Change
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.outcome import Outcome

_NEW_ENVIRONMENT = "gpu-venv"
_OLDEST_CUDA = "11.0"


class Manager(NamedTuple):
    """Why flavorman leaves a change to another tool or person, and the commands for them to run."""

    why: str
    steps: list[Command]


def manager_of(outcome: Outcome, inventory: Inventory, environment: Environment) -> Manager | None:
    """Returns why and how someone else must make a change, or None if flavorman may make it."""
    change = outcome.proposal.change
    if not change.names:
        return None
    # The installer may find that conda's numpy is good enough. If not, the install stops before any change.
    if from_conda := [name for name in installed_by_conda(change.names, inventory, environment) if name != "numpy"]:
        return Manager(f"conda installed {words.join(from_conda)}.", [_conda_command(outcome, from_conda, environment)])
    if why := why_not_to_write(environment, inventory, change.names):
        if environment.is_externally_managed or not environment.uv_project:
            return Manager(f"{why}, so use a virtual environment.", _new_environment_commands(change, environment))
        return Manager(f"{why}, so its owner must run this.", _installer_commands(change, environment, inventory))
    if environment.uv_project:
        try:
            if uv_project.edits_for(environment.uv_project, outcome) and not find_uv():
                raise uv_project.CannotEdit("uv is not on PATH, so its lock cannot be brought up to date.")
        except uv_project.CannotEdit as why_not:
            about = f"This is the environment of the uv project in {environment.uv_project}. {why_not}"
            steps = _installer_commands(change, environment, inventory)
            return Manager(f"{about} The command lasts only until the next `uv sync`.", steps)
    return None


def installed_by_conda(names: Iterable[str], inventory: Inventory, environment: Environment) -> list[str]:
    """Returns those of the named distributions that conda installed in this environment.

    The distributions of a base under a virtual environment do not count, since a change only hides them.
    """
    installed = [inventory.by_name[name] for name in dict.fromkeys(names) if name in inventory.by_name]
    return [each.name for each in installed if each.is_condas and environment.owns(each.site)]


def why_not_to_write(environment: Environment, inventory: Inventory, names: Iterable[str]) -> str:
    """Returns the start of a sentence on why the environment may not be written; empty if it may."""
    if environment.is_externally_managed:
        return "This Python belongs to the system's package manager (PEP 668)"
    if destination.is_writable(environment.site):
        return ""
    is_writable = destination.is_writable(destination.site_for(environment, inventory, names))
    return "" if is_writable else "You cannot write to this Python's environment"


def _installer_commands(change: Change, environment: Environment, inventory: Inventory) -> list[Command]:
    return commands.steps_of(change, commands.program_for(environment, inventory))


def _conda_command(outcome: Outcome, names: list[str], environment: Environment) -> Command:
    """Returns the conda command that makes the equivalent of a change."""
    client = next(filter(shutil.which, ("mamba", "micromamba", "conda")), "conda")
    start = [client, "install", "--yes", "--prefix", environment.prefix, "--channel", "conda-forge"]
    majors = [release.cuda_major for release in outcome.proposal.releases if release.cuda_major]
    specs = [spec for name in names for spec in project_of(name).conda or [name]]
    if majors:
        # conda-forge builds for other CUDA versions than the wheels. Any version that supports the GPUs is allowed, up
        # to the wheel's major.
        gpus = [gpu for target in outcome.targets for gpu in target.host.gpus]
        oldest = newest(_OLDEST_CUDA, *(drivers.first_toolkit_for(targets.parse(gpu.sm).capability) for gpu in gpus))
        return [*_driver_override(outcome), *start, *dict.fromkeys(specs), f"cuda-version>={oldest},<{majors[0] + 1}"]
    plain = dict.fromkeys(spec.partition("=")[0] for spec in specs)
    return [*start, *(["--force-reinstall"] if outcome.proposal.change.reinstall else []), *plain]


def _driver_override(outcome: Outcome) -> Command:
    """Returns the prefix of a command that tells conda about the named machines' driver.

    Without it, conda refuses a GPU build on a machine with no driver, such as a login node.
    """
    cudas = [each.host.driver.cuda for each in outcome.targets if each.name and each.host.driver]
    oldest = min(filter(None, cudas), key=parts, default=None)
    return ["env", f"CONDA_OVERRIDE_CUDA={oldest}"] if oldest and os.name != "nt" else []


def _new_environment_commands(change: Change, environment: Environment) -> list[Command]:
    folder = os.path.abspath(_NEW_ENVIRONMENT)
    python = os.path.join(folder, *(("Scripts", "python.exe") if os.name == "nt" else ("bin", "python")))
    make, wanted = [environment.executable, "-m", "venv"], Change(install=tuple(change.requirements))
    if not own_pip_for(environment):
        return [[*make, folder], *commands.steps_of(wanted, commands.Program([python, "-m", "pip"]))]
    # A system's Python often lacks ensurepip, so flavorman's own pip fills the new environment.
    own_pip = commands.Program([own_python(), "-m", "pip", "--python", python])
    return [[*make, "--without-pip", folder], *commands.steps_of(wanted | Change(install=("pip",)), own_pip)]
