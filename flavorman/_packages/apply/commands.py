"""Puts a change into commands, for a launcher or a person who runs them in flavorman's place."""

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
    target: Sequence[str] = ()  # after the subcommand
    is_uv: bool = False
    set_up: Sequence[Command] = ()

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
    def sources(requirements: Sequence[str]) -> list[str]:
        return [word for page in indexes.pages_for(requirements) for word in ("--find-links", page)]

    steps = []
    if change.uninstall:
        steps.append(program.uninstall(change.uninstall))
    # AMD's and Intel's builds need projects that only their own index has, so they take everything from there.
    by_source = {each: indexes.source_of(each) for each in change.install}
    of_makers = {each: source for each, source in by_source.items() if source and source.has_dependencies_of_its_own}
    for root in dict.fromkeys(source.root for source in of_makers.values()):
        option = "--default-index" if program.is_uv else "--index-url"
        steps.append(program.install(of_makers, option, root if "://" in root else Path(root).as_uri()))
    if others := [each for each in change.install if each not in of_makers]:
        steps.append(program.install(others, *sources(others)))
    if change.evict:
        steps.append(program.uninstall(change.evict))
    if change.reinstall:
        steps.append(program.reinstall(change.reinstall, *sources(change.reinstall)))
    if change.rebuild:
        steps.append(program.reinstall(change.rebuild, *from_source(map(name_in, change.rebuild))))
    return [*program.set_up, *steps] if steps else []


def flavorman_command(arguments: Iterable[str], environment: Environment, targets: Iterable[Target] = ()) -> str:
    """Returns one that asks nothing, and that means the same in any shell and any folder."""
    hosts = [word for target in targets if target.name for word in ("--host", _from_anywhere(target))]
    return for_a_shell(
        [
            own_python(),
            "-m",
            "flavorman",
            *arguments,
            "--yes",
            "--python",
            environment.executable or environment.short_version,
            *hosts,
        ]
    )


def unsetting(variables: Iterable[str]) -> list[str]:
    return [f'set "{variable}="' if os.name == "nt" else f"unset {variable}" for variable in variables]


def preloading(packages: Iterable[str], environment: Environment) -> list[str]:
    """Returns the line that puts these packages' libraries on this shell's loader path, if there are any."""
    named = [word for name in packages for word in ("--package", name)]
    command = [own_python(), "-m", "flavorman", "env", *named]
    command += [] if environment.executable == own_python() else ["--python", environment.executable]
    line = for_a_shell(command)
    return [f"{line} | Invoke-Expression" if os.name == "nt" else f'eval "$({line} || echo false)"'] if named else []


def for_a_shell(command: Command) -> str:
    return " ".join(map(_quoted, command))


def _from_anywhere(target: Target) -> str:
    """A profile that came through a pipe cannot be read again, so its short form must do."""
    path = os.path.expanduser(target.name or "")
    if os.path.exists(path) and documents.names_a_descriptor(path):
        return str(target.host)
    return os.path.abspath(path) if os.path.isfile(path) else str(target.name)


def _quoted(word: str) -> str:
    for index in indexes.indexes().values():
        if word.startswith(index.location) and words.redacted(index.location) != index.location:
            rest = word.removeprefix(index.location)  # its credentials stay unseen
            return f'"%{index.variable}%{rest}"' if os.name == "nt" else f'"${{{index.variable}%/}}{rest}"'
    if os.name == "nt":
        return word if re.fullmatch(r"[\w:/\\.+-]+", word) else f'"{word}"'
    return shlex.quote(word)
