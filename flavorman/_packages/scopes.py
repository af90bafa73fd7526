"""Works out what `check` is asked about: installed packages, wheels, folders, other environments or an image."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary.library import read_library
from flavorman._packages.facts import places
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import list_environment, read_environment, with_facts_read
from flavorman._packages.facts.metadata import binaries_under, distributions_in
from flavorman._packages.facts.wheel import read_wheel
from flavorman._packages.families.interest import distributions_named
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.proposal import Arrival, Proposal, inventory_after


class CheckScope(NamedTuple):
    """An environment, and which of its distributions to report on."""

    environment: Environment
    inventory: Inventory
    named: Sequence[str] = ()  # distributions that always get a verdict
    among: Sequence[str] = ()  # distributions that get a verdict if they have to do with GPUs
    is_installed: bool = False  # they are really installed there, and not only judged as if they were
    files: Mapping[str, str] = MappingProxyType({})  # by distribution, the name of its wheel


def scopes_of(arguments: Sequence[object], environment: Environment) -> list[CheckScope]:
    """Returns the scopes for the arguments of `check`. No arguments mean the whole environment."""
    if not arguments:
        return [_environment_scope(environment)]
    listed = list_environment(environment)
    names: list[str] = []
    wheels: list[str] = []
    scopes: list[CheckScope] = []
    for each in arguments:
        if installed := _installed_names(each, listed, environment):
            names += installed
        elif (path := _existing_path(each)).endswith(".whl") and not os.path.isdir(path):
            wheels.append(path)
        else:
            scopes += _scopes_at(path, listed, environment)
    if names:
        scopes.insert(0, CheckScope(environment, with_facts_read(listed, names), names, is_installed=True))
    return scopes + list(_wheel_scopes(wheels, environment, are_named=True))


def _environment_scope(environment: Environment) -> CheckScope:
    inventory = read_environment(environment)
    return CheckScope(environment, inventory, among=list(inventory.by_name), is_installed=True)


def _installed_names(argument: object, listed: Inventory, environment: Environment) -> list[str]:
    """Names the installed distributions that an argument refers to.

    A path refers to none, unless it is an installed package's own folder.
    """
    if not isinstance(argument, str | os.PathLike):
        raise FlavormanError("bad-setting", f"A package is a name or a path, not {argument!r}.")
    text = os.fsdecode(argument)
    if isinstance(argument, str) and os.path.basename(text) == text and not text.endswith((".whl", ".")):
        try:
            return [each.name for each in distributions_named(text, listed, environment.executable)]
        except FlavormanError:
            if not (text and "\0" not in text and os.path.exists(text)):
                raise
    path = _existing_path(argument)
    if os.path.dirname(path) not in environment.import_folders or not os.path.isdir(path):
        return []
    binaries = binaries_under(*os.path.split(path))
    owners = [owner.name for binary in binaries for owner, _ in listed.owners_of(binary.path)]
    return owners[:1]


def _existing_path(argument: object) -> str:
    assert isinstance(argument, str | os.PathLike)
    text = os.fsdecode(argument)
    path = os.path.abspath(os.path.expanduser(text)) if "\0" not in text else ""
    if not os.path.exists(path):
        raise FlavormanError("unknown-package", f"{text} does not exist.")
    return path


def _scopes_at(path: str, listed: Inventory, environment: Environment) -> list[CheckScope]:
    """Returns the scopes for a path: a library, an import folder, environments, wheels or a package's folder."""
    if not os.path.isdir(path):
        read_library(path)  # This raises an error for a file that is not a library.
        return [_loose_scope(path, [Binary(path, os.path.basename(path))], environment)]
    if found := distributions_in(path):  # The path is an import folder.
        is_ours = path in environment.import_folders
        elsewhere = replace(environment, prefix=path, import_folders=[path, *environment.import_folders])
        environment = environment if is_ours else elsewhere
        names = [each.name for each in found]
        return [CheckScope(environment, read_environment(environment), among=names, is_installed=is_ours)]
    if environments := places.environments_at(path):
        return list(map(_environment_scope, environments))
    binaries = list(binaries_under(*os.path.split(path)))
    if wheels := places.wheels_in(path, at_any_depth=not binaries):
        return list(_wheel_scopes(wheels, environment, are_named=False))
    return [_loose_scope(path, binaries, environment)]


def _loose_scope(path: str, binaries: list[Binary], environment: Environment) -> CheckScope:
    """Returns a scope for loose libraries, or another environment's package folder, as if on the import path."""
    parent, name = os.path.split(path)
    beside = replace(environment, import_folders=[parent, *environment.import_folders])
    listed = list_environment(beside)
    owners = [owner.name for binary in binaries for owner, _ in listed.owners_of(binary.path)]
    if owners and os.path.isdir(path):
        return CheckScope(beside, with_facts_read(listed, owners[:1]), owners[:1])
    listed = replace(listed, by_name={**listed.by_name, name: Distribution(name, "unknown", parent, tuple(binaries))})
    return CheckScope(beside, with_facts_read(listed, [name]), [name])


def _wheel_scopes(paths: list[str], environment: Environment, are_named: bool) -> Iterator[CheckScope]:
    """Yields scopes in which each wheel is judged as it would be once installed, beside the other wheels.

    Wheels that are releases or variants of one package go into separate scopes.
    """
    files = {read_wheel(path, environment.site): os.path.basename(path) for path in paths}
    now = read_environment(environment) if files else Inventory({})
    required = {requirement.name for wheel in files for requirement in wheel.requirements}
    groups: list[dict[str, Distribution]] = []
    for wheel in sorted(files, key=lambda each: each.name not in required):
        free = [each for each in groups if not any(_are_alternatives(wheel, other) for other in each.values())]
        group = max(free, key=lambda each: _requirements_met(wheel, each), default={})
        if not group:
            groups.append(group)
        group[wheel.name] = wheel
    for group in groups:
        others = [
            each for each in groups[0].values() if not any(_are_alternatives(each, wheel) for wheel in group.values())
        ]
        arriving = [*others, *group.values()]
        proposal = Proposal().installing("the wheels", map(Arrival, arriving))
        for installed in now:
            if any(_are_alternatives(installed, wheel) and installed.name != wheel.name for wheel in arriving):
                proposal = proposal.removing(installed.name)
        inventory = replace(
            inventory_after(now, proposal), awaiting_dependencies=frozenset(each.name for each in arriving)
        )
        named, among = (list(group), []) if are_named else ([], list(group))
        yield CheckScope(
            environment, inventory, named, among, files={name: files[each] for name, each in group.items()}
        )


def _requirements_met(wheel: Distribution, beside: Mapping[str, Distribution]) -> int:
    return sum(each.name in beside and beside[each.name].is_among(str(each.specifier)) for each in wheel.requirements)


def _are_alternatives(one: Distribution, other: Distribution) -> bool:
    """Returns whether two distributions are releases or variants of one package."""
    project = project_of(one.name)
    is_a_variant = matches(one.name, project.distributions) and matches(other.name, project.distributions)
    return one.name == other.name or is_a_variant
