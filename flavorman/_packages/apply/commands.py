"""Puts a change into the commands that make it, for the installer that an environment has."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import settings, urls, words
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.releases import Release
from flavorman._packages.facts.users_environment import own_python
from flavorman._packages.families.rules import project_of, read_data
from flavorman._packages.families.torch import COMPANIONS
from flavorman._packages.model.change import Change, name_in
from flavorman._packages.model.inventory import Inventory

Command = list[str]

_NEW_ENVIRONMENT = "gpu-venv"


class Installer(NamedTuple):
    """pip or uv, aimed at one environment."""

    start: Command
    target: Command  # after the subcommand
    is_uv: bool = False

    def install(self, requirements: Iterable[str], *options: str) -> Command:
        return [*self.start, "install", *self.target, *options, *requirements]

    def reinstall(self, requirements: Iterable[str], *options: str) -> Command:
        return self.install(requirements, "--reinstall" if self.is_uv else "--force-reinstall", "--no-deps", *options)

    def uninstall(self, names: Iterable[str]) -> Command:
        return [*self.start, "uninstall", *self.target, *([] if self.is_uv else ["-y"]), *names]


class Manager(NamedTuple):
    """Whatever must make the change in flavorman's place."""

    why: str
    command: str
    to_write: str = ""


def installer_for(environment: Environment) -> Installer:
    has_uv = shutil.which("uv")
    if has_uv and (environment.is_made_by_uv or not environment.has_pip):
        return Installer(["uv", "pip"], ["--python", environment.executable], is_uv=True)
    if environment.has_pip:
        return Installer([environment.executable, "-m", "pip"], [])
    return Installer([own_python(), "-m", "pip", "--python", environment.executable], [])


def steps_of(change: Change, installer: Installer, links: list[str] | None = None) -> list[Command]:
    """`links` are the places that have PyTorch's wheels, if not its index."""

    def sources(requirements: tuple[str, ...]) -> list[str]:
        pages = links if links is not None and pytorch_pages(requirements) else pytorch_pages(requirements)
        return [word for page in pages for word in ("--find-links", page)]

    steps = []
    if change.uninstall:
        steps.append(installer.uninstall(change.uninstall))
    if change.install:
        steps.append(installer.install(change.install, *sources(change.install)))
    if change.evict:
        steps.append(installer.uninstall(change.evict))
    if change.reinstall:
        steps.append(installer.reinstall(change.reinstall, *sources(change.reinstall)))
    for requirement in change.rebuild:
        options = ["--no-cache-dir", "--no-build-isolation", "--no-binary", name_in(requirement)]
        steps.append(installer.reinstall([requirement], *options))
    return steps


def command_for(change: Change, environment: Environment) -> str:
    """Nothing is removed unless what replaces it can be had."""
    installer = installer_for(environment)
    steps = steps_of(change, installer)
    if change.uninstall and change.install:
        steps.insert(0, [*steps_of(Change(install=change.install), installer)[0], "--dry-run", "--quiet"])
    return " && ".join(map(for_a_shell, steps))


def in_this_shell(change: Change, environment: Environment) -> list[str]:
    if os.name == "nt":
        unset = [f"set {variable}=" for variable in change.unset]
    else:
        unset = [f"unset {variable}" for variable in change.unset]
    if not change.preload:
        return unset
    command = [
        own_python(),
        "-m",
        "flavorman",
        "env",
        *(word for name in change.preload for word in ("--package", name)),
    ]
    command += [] if environment.executable == own_python() else ["--python", environment.executable]
    return [
        *unset,
        f"{for_a_shell(command)} | Invoke-Expression"
        if os.name == "nt"
        else f'eval "$({for_a_shell(command)} || echo false)"',
    ]


def manager_of(
    change: Change, inventory: Inventory, environment: Environment, releases: Iterable[Release]
) -> Manager | None:
    """Returns None where pip or uv may make the change."""
    names = [*change.uninstall, *(name_in(each) for each in change.requirements)]
    touched = [inventory.by_name[name] for name in dict.fromkeys(names) if name in inventory.by_name]
    if not names:
        return None
    if of_conda := [each.name for each in touched if each.is_condas and each.name != "numpy"]:
        return Manager(f"conda installed {words.join(of_conda)}.", _for_conda(change, of_conda, environment, releases))
    if project := environment.uv_project:
        return _for_a_uv_project(change, project)
    is_read_only = any(not os.access(each.site, os.W_OK) for each in touched)
    if environment.is_externally_managed or is_read_only:
        why = "may not be written" if is_read_only else "belongs to the system's package manager (PEP 668)"
        return Manager(f"This Python {why}, so use a virtual environment.", _in_a_new_environment(change, environment))
    return None


def pytorch_pages(requirements: Iterable[str]) -> list[str]:
    """A project's own page adds no source for any other name, as an extra index would."""
    index = (settings.torch_index() or read_data("pytorch")["index"]).rstrip("/")
    named = filter(
        None, (re.fullmatch(r"([\w-]+)==[^+]+\+(cpu|cu[0-9]+|rocm[0-9.]+|xpu)", each) for each in requirements)
    )
    return [f"{index}/{match[2]}/{match[1]}/" for match in named if match[1] in ("torch", *COMPANIONS)]


def for_a_shell(command: Command) -> str:
    return " ".join(map(_quoted, command))


def _quoted(word: str) -> str:
    index = (settings.torch_index() or "").rstrip("/")
    if "://" in index and word.startswith(index) and words.redacted(index) != index:  # its credentials stay unseen
        rest = word.removeprefix(index)
        return f'"%FLAVORMAN_TORCH_INDEX%{rest}"' if os.name == "nt" else f'"${{FLAVORMAN_TORCH_INDEX%/}}{rest}"'
    if os.name == "nt":
        return word if re.fullmatch(r"[\w:/\\.+-]+", word) else f'"{word}"'
    return shlex.quote(word)


def _for_conda(change: Change, names: list[str], environment: Environment, releases: Iterable[Release]) -> str:
    client = next(filter(shutil.which, ("mamba", "micromamba", "conda")), "conda")
    start = [client, "install", "--yes", "--prefix", environment.prefix, "--channel", "conda-forge"]
    majors = [release.cuda_major for release in releases if release.cuda_major]
    specs = [project_of(name).conda or name for name in names]
    if majors:
        # conda-forge builds other CUDA minors than the wheels have, and the major decides the driver and the GPUs.
        return for_a_shell([*start, *dict.fromkeys(specs), f"cuda-version={majors[0]}"])
    plain = dict.fromkeys(spec.partition("=")[0] for spec in specs)
    return for_a_shell([*start, *(["--force-reinstall"] if change.reinstall else []), *plain])


def _for_a_uv_project(change: Change, project: str) -> Manager:
    """`uv run` undoes `uv pip install`, so the project's own files must say it."""
    import tomlkit

    uv = ["uv", "--directory", project]
    direct = _direct_dependencies(project)
    coming = {name_in(each) for each in change.requirements}
    leaving = [name for name in (*change.uninstall, *change.evict) if name not in coming]
    steps = [[*uv, "remove", "--frozen", *removed]] if (removed := [name for name in leaving if name in direct]) else []
    settings_to_write: dict[str, object] = {}
    # A new release drops NVIDIA's wheels that the old one needed. Anything else is required by a package that stays.
    dropped = [name for name in change.uninstall if change.install and wheels.is_nvidias(name)]
    if unwanted := [name for name in leaving if name not in (*direct, *dropped)]:
        settings_to_write["override-dependencies"] = [f"{name}; sys_platform == 'never'" for name in unwanted]
    if pages := pytorch_pages(change.install):
        index = urls.without_secrets(pages[0].rstrip("/").rpartition("/")[0])
        settings_to_write["sources"] = {page.split("/")[-2]: {"index": "pytorch"} for page in pages}
        settings_to_write["index"] = [{"name": "pytorch", "url": index, "explicit": True}]
    if change.install:
        steps.append([*uv, "add", *change.install])
    if change.uninstall or change.evict:  # uv does not put back what a removed package shared with another
        steps.append([*uv, "sync", "--reinstall"])
    elif again := [*map(name_in, change.reinstall + change.rebuild)]:
        steps.append([*uv, "sync", *(word for name in again for word in ("--reinstall-package", name))])
    to_write = tomlkit.dumps({"tool": {"uv": settings_to_write}}).strip() if settings_to_write else ""
    why = (
        f"This is the environment of the uv project in {project}, and `uv run` would undo a change that its files lack."
    )
    return Manager(why, " && ".join(map(for_a_shell, steps)), to_write)


def _in_a_new_environment(change: Change, environment: Environment) -> str:
    folder = os.path.abspath(_NEW_ENVIRONMENT)
    python = os.path.join(folder, *(("Scripts", "python.exe") if os.name == "nt" else ("bin", "python")))
    # A system's Python often lacks ensurepip, so flavorman's own pip fills the new environment.
    installer = Installer([own_python(), "-m", "pip", "--python", python], [])
    steps = steps_of(Change(install=(*change.requirements, "pip")), installer)
    return " && ".join(map(for_a_shell, [[environment.executable, "-m", "venv", "--without-pip", folder], *steps]))


def _direct_dependencies(project: str) -> set[str]:
    import tomlkit

    try:
        with open(os.path.join(project, "pyproject.toml"), encoding="utf-8") as file:
            return set(map(name_in, tomlkit.load(file).unwrap()["project"]["dependencies"]))
    except (OSError, ValueError, KeyError, TypeError):
        return set()
