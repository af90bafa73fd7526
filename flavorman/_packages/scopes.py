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
from flavorman._packages.plan.proposal import Arrival, Proposal, after


class CheckScope(NamedTuple):
    environment: Environment
    inventory: Inventory
    named: Sequence[str] = ()  # distributions that get a verdict whatever they are
    among: Sequence[str] = ()  # those that get one if they bear on the GPUs
    is_installed: bool = False  # they are installed there, and are not only seen beside it
    files: Mapping[str, str] = MappingProxyType({})  # by distribution, the name of its wheel


def scopes_of(given: Sequence[object], environment: Environment) -> list[CheckScope]:
    if not given:
        return [_whole(environment)]
    listed, names, wheels, scopes = list_environment(environment), list[str](), list[str](), list[CheckScope]()
    for each in given:
        if installed := _installed_names(each, listed, environment):
            names += installed
        elif (path := _existing_path(each)).endswith(".whl") and not os.path.isdir(path):
            wheels.append(path)
        else:
            scopes += _at(path, listed, environment)
    if names:
        scopes.insert(0, CheckScope(environment, with_facts_read(listed, names), names, is_installed=True))
    return scopes + list(_of_wheels(wheels, environment, are_named=True))


def _whole(environment: Environment) -> CheckScope:
    inventory = read_environment(environment)
    return CheckScope(environment, inventory, among=list(inventory.by_name), is_installed=True)


def _installed_names(given: object, listed: Inventory, environment: Environment) -> list[str]:
    """Returns nothing for a path, unless that is an installed package's own folder."""
    if not isinstance(given, str | os.PathLike):
        raise FlavormanError("bad-setting", f"A package is a name or a path, not {given!r}.")
    text = os.fsdecode(given)
    if isinstance(given, str) and os.path.basename(text) == text and not text.endswith((".whl", ".")):
        try:
            return [each.name for each in distributions_named(text, listed, environment.executable)]
        except FlavormanError:
            if not (text and "\0" not in text and os.path.exists(text)):
                raise
    path = _existing_path(given)
    if os.path.dirname(path) not in environment.import_folders or not os.path.isdir(path):
        return []
    return [
        owner.name for binary in binaries_under(*os.path.split(path)) for owner, _ in listed.owners_of(binary.path)
    ][:1]


def _existing_path(given: object) -> str:
    assert isinstance(given, str | os.PathLike)
    text = os.fsdecode(given)
    path = os.path.abspath(os.path.expanduser(text)) if "\0" not in text else ""
    if not os.path.exists(path):
        raise FlavormanError("unknown-package", f"{text} does not exist.")
    return path


def _at(path: str, listed: Inventory, environment: Environment) -> list[CheckScope]:
    if not os.path.isdir(path):
        read_library(path)  # so that a file of another kind is an error
        return [_loose(path, [Binary(path, os.path.basename(path))], environment)]
    if found := distributions_in(path):  # it is an import folder
        is_ours = path in environment.import_folders
        elsewhere = replace(environment, prefix=path, import_folders=[path, *environment.import_folders])
        environment = environment if is_ours else elsewhere
        return [CheckScope(environment, read_environment(environment), (), [each.name for each in found], is_ours)]
    if environments := places.environments_at(path):
        return list(map(_whole, environments))
    binaries = list(binaries_under(*os.path.split(path)))
    if wheels := places.wheels_in(path, at_any_depth=not binaries):
        return list(_of_wheels(wheels, environment, are_named=False))
    return [_loose(path, binaries, environment)]


def _loose(path: str, binaries: list[Binary], environment: Environment) -> CheckScope:
    """Judges a package's folder in another environment, or any libraries, as if they were on the import path."""
    parent, name = os.path.split(path)
    beside = replace(environment, import_folders=[parent, *environment.import_folders])
    listed = list_environment(beside)
    owners = [owner.name for binary in binaries for owner, _ in listed.owners_of(binary.path)]
    if owners and os.path.isdir(path):
        return CheckScope(beside, with_facts_read(listed, owners[:1]), owners[:1])
    listed = replace(listed, by_name={**listed.by_name, name: Distribution(name, "unknown", parent, tuple(binaries))})
    return CheckScope(beside, with_facts_read(listed, [name]), [name])


def _of_wheels(paths: list[str], environment: Environment, are_named: bool) -> Iterator[CheckScope]:
    """Judges each as it would be once installed, beside the others. Of one name, each wheel gets a turn of its own."""
    files = {read_wheel(path, environment.site): os.path.basename(path) for path in paths}
    now = read_environment(environment) if files else Inventory({})
    required = {requirement.name for wheel in files for requirement in wheel.requirements}
    turns: list[dict[str, Distribution]] = []
    for wheel in sorted(files, key=lambda each: each.name not in required):
        free = [each for each in turns if not any(_are_rivals(wheel, other) for other in each.values())]
        turn = max(free, key=lambda each: _requirements_met(wheel, each), default={})
        turns += [] if turn else [turn]
        turn[wheel.name] = wheel
    for turn in turns:
        others = [each for each in turns[0].values() if not any(_are_rivals(each, wheel) for wheel in turn.values())]
        arriving = [*others, *turn.values()]
        proposal = Proposal().installing("the wheels", map(Arrival, arriving))
        for installed in now:
            if any(_are_rivals(installed, wheel) and installed.name != wheel.name for wheel in arriving):
                proposal = proposal.removing(installed.name)
        inventory = replace(after(now, proposal), awaiting_dependencies=frozenset(each.name for each in arriving))
        named, among = (list(turn), []) if are_named else ([], list(turn))
        yield CheckScope(environment, inventory, named, among, files={name: files[each] for name, each in turn.items()})


def _requirements_met(wheel: Distribution, beside: Mapping[str, Distribution]) -> int:
    return sum(each.name in beside and beside[each.name].is_among(str(each.specifier)) for each in wheel.requirements)


def _are_rivals(one: Distribution, other: Distribution) -> bool:
    """Returns whether they are releases or variants of one package."""
    project = project_of(one.name)
    is_a_variant = matches(one.name, project.distributions) and matches(other.name, project.distributions)
    return one.name == other.name or is_a_variant
