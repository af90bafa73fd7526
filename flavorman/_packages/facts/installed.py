"""Reads the distributions of an environment."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from flavorman._packages.facts import preload_list
from flavorman._packages.facts.binaries import has_recorded_size, is_on_disk, with_binaries_read
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.metadata import distributions_in
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.inventory import Inventory


def list_environment(environment: Environment, first_folders: Iterable[str] = ()) -> Inventory:
    """Lists an environment's distributions from their metadata alone, which is enough to find a package by name."""
    by_name: dict[str, Distribution] = {}
    for site in dict.fromkeys([*first_folders, *environment.import_folders]):
        for distribution in distributions_in(site, environment.prefix):
            if _is_hidden_by_a_variant(distribution, by_name):
                continue
            # As for an import, the first folder wins. In one folder, a failed upgrade may have left old metadata.
            earlier = by_name.setdefault(distribution.name, distribution)
            is_a_duplicate = earlier is not distribution and earlier.site == site
            if is_a_duplicate and _count_matching_files(distribution) > _count_matching_files(earlier):
                by_name[distribution.name] = distribution
    by_name |= {each.name: _with_hiding_copy(each, environment) for each in by_name.values() if each.binaries}
    return Inventory(by_name, environment.site, preload_list.opened_first_in(environment.import_folders))


def with_facts_read(listed: Inventory, named: Collection[str] = ()) -> Inventory:
    """Reads the binaries of every distribution. `named` are the distributions that the user has asked about."""
    read = replace(listed, by_name={each.name: with_binaries_read(each, each.name in named) for each in listed})
    return replace(read, by_name={each.name: _with_overwrites_marked(each, read) for each in read})


def read_environment(environment: Environment) -> Inventory:
    """Lists an environment's distributions, and reads their binaries."""
    return with_facts_read(list_environment(environment))


def _with_hiding_copy(distribution: Distribution, environment: Environment) -> Distribution:
    """Sets `hidden_by` if an earlier import folder has another copy of the package."""
    folders = environment.import_folders
    earlier = folders[: folders.index(distribution.site)] if distribution.site in folders else []
    name = project_of(distribution.name).name.replace("-", "_")
    copies = (os.path.join(folder, name) for folder in earlier)
    copy = next((each for each in copies if os.path.isfile(os.path.join(each, "__init__.py"))), None)
    is_itself = copy and any(
        os.path.realpath(each.path).startswith(os.path.realpath(copy)) for each in distribution.binaries
    )
    return replace(distribution, hidden_by=copy) if copy and not is_itself else distribution


def _is_hidden_by_a_variant(distribution: Distribution, earlier: Mapping[str, Distribution]) -> bool:
    """Returns whether another import folder, listed earlier, has a variant of the same project.

    A virtual environment's xgboost hides the xgboost-cpu of its base, as both are imported under one name.
    """
    variants = project_of(distribution.name).distributions
    if len(variants) < 2 or not matches(distribution.name, variants):
        return False
    earlier_variants = [each for each in earlier.values() if matches(each.name, variants)]
    return any(os.path.realpath(each.site) != os.path.realpath(distribution.site) for each in earlier_variants)


def _with_overwrites_marked(distribution: Distribution, inventory: Inventory) -> Distribution:
    """Marks the distribution's files that another owner has overwritten."""

    def settled(binary: Binary) -> Binary:
        others = [each for _, each in inventory.owners_of(binary.path) if each.digest not in ("", binary.digest)]
        if not binary.digest or not others or binary.state == "gone":
            return binary
        if not all(is_on_disk(binary, other) for other in others):
            return replace(binary, state="overwritten")
        return binary

    return replace(distribution, binaries=tuple(map(settled, distribution.binaries)))


def _count_matching_files(distribution: Distribution) -> int:
    """Counts the binaries whose size on disk matches RECORD."""
    return sum(map(has_recorded_size, distribution.binaries))
