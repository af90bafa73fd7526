"""Turns a change into commands, for a launcher or a person to run instead of flavorman."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from flavorman._ground.base import documents, words
from flavorman._packages.apply.installers import Command, from_source, own_pip_for, uses_uv
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.users_environment import own_python
from flavorman._packages.families import indexes
from flavorman._packages.model.change import Change, name_in
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target


class Program(NamedTuple):
    """pip or uv, aimed at one environment."""

    start: Command
    target: Sequence[str] = ()  # the options that name the environment, which go after the subcommand
    is_uv: bool = False
    set_up: Sequence[Command] = ()  # commands that must run first

    def install(self, requirements: Iterable[str], *options: str) -> Command:
        return [*self.start, "install", *self.target, *options, *requirements]

    def reinstall(self, requirements: Iterable[str], *options: str) -> Command:
        return self.install(requirements, "--reinstall" if self.is_uv else "--force-reinstall", "--no-deps", *options)

    def uninstall(self, names: Iterable[str]) -> Command:
        return [*self.start, "uninstall", *self.target, *([] if self.is_uv else ["-y"]), *names]


def program_for(environment: Environment, inventory: Inventory) -> Program:
    python = environment.executable
    if uses_uv(environment, inventory):
        return Program(["uv", "pip"], ["--python", python], is_uv=True)
    if "pip" in inventory.by_name:
        return Program([python, "-m", "pip"])
    if own_pip_for(environment):
        return Program([own_python(), "-m", "pip", "--python", python])
    return Program([python, "-m", "pip"], set_up=[[python, "-m", "ensurepip"]])


def steps_of(change: Change, program: Program) -> list[Command]:
    """Returns the installer commands that make a change, in order."""

    def sources(requirements: Sequence[str]) -> list[str]:
        return [word for page in indexes.pages_for(requirements) for word in ("--find-links", page)]

    steps = []
    if change.uninstall:
        steps.append(program.uninstall(change.uninstall))
    # AMD's and Intel's builds need projects that only their own index has, so they take everything from there.
    by_source = {each: indexes.source_of(each) for each in change.install}
    from_vendors = {each: source for each, source in by_source.items() if source and source.has_dependencies_of_its_own}
    for root in dict.fromkeys(source.root for source in from_vendors.values()):
        option = "--default-index" if program.is_uv else "--index-url"
        steps.append(program.install(from_vendors, option, root if "://" in root else Path(root).as_uri()))
    if others := [each for each in change.install if each not in from_vendors]:
        steps.append(program.install(others, *sources(others)))
    if change.evict:
        steps.append(program.uninstall(change.evict))
    if change.reinstall:
        steps.append(program.reinstall(change.reinstall, *sources(change.reinstall)))
    if change.rebuild:
        steps.append(program.reinstall(change.rebuild, *from_source(map(name_in, change.rebuild))))
    return [*program.set_up, *steps] if steps else []


def flavorman_command(arguments: Iterable[str], environment: Environment, targets: Iterable[Target] = ()) -> str:
    """Returns a flavorman command line that asks no questions, and means the same in any shell and any folder."""
    hosts = [word for target in targets if target.name for word in ("--host", _host_argument(target))]
    python = environment.executable or environment.short_version
    return for_a_shell([own_python(), "-m", "flavorman", *arguments, "--yes", "--python", python, *hosts])


def unsetting(variables: Iterable[str]) -> list[str]:
    """Returns the shell lines that unset these variables."""
    return [f'set "{variable}="' if os.name == "nt" else f"unset {variable}" for variable in variables]


def preloading(packages: Iterable[str], environment: Environment) -> list[str]:
    """Returns the line that puts these packages' libraries on this shell's loader path, if there are any."""
    named = [word for name in packages for word in ("--package", name)]
    command = [own_python(), "-m", "flavorman", "env", *named]
    if environment.executable != own_python():
        command += ["--python", environment.executable]
    line = for_a_shell(command)
    if not named:
        return []
    return [f"{line} | Invoke-Expression" if os.name == "nt" else f'eval "$({line} || echo false)"']


def for_a_shell(command: Command) -> str:
    """Returns a command as one quoted line. A mirror's address with credentials is replaced by its variable."""
    return " ".join(map(_quoted, command))


def _host_argument(target: Target) -> str:
    """Returns a value for --host that names the target from any folder.

    A profile that came through a pipe cannot be read again, so its short form is used.
    """
    path = os.path.expanduser(target.name or "")
    if os.path.exists(path) and documents.names_a_descriptor(path):
        return str(target.host)
    return os.path.abspath(path) if os.path.isfile(path) else str(target.name)


def _quoted(word: str) -> str:
    for index in indexes.indexes().values():
        if word.startswith(index.location) and words.redacted(index.location) != index.location:
            rest = word.removeprefix(index.location)  # Naming the variable keeps the credentials hidden.
            return f'"%{index.variable}%{rest}"' if os.name == "nt" else f'"${{{index.variable}%/}}{rest}"'
    if os.name == "nt":
        return word if re.fullmatch(r"[\w:/\\.+-]+", word) else f'"{word}"'
    return shlex.quote(word)
