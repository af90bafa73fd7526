"""Works out which files leave an environment and which arrive, before any is touched."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.apply import moves
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.metadata import distributions_in
from flavorman._packages.facts.records import files_of
from flavorman._packages.model.distribution import Distribution


@dataclass
class Swap:
    """The distributions and the files that a change takes out of an environment, and the files that it puts in."""

    leaving: list[Distribution]
    staying: list[Distribution]
    set_aside: list[str] = field(default_factory=list)  # the files and whole folders that leave
    # The new files and whole folders: from where each is unpacked to where it goes.
    arriving: dict[str, str] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)  # every new file
    new_folders: list[str] = field(default_factory=list)


def swap_for(environment: Environment, site: str, names: Collection[str], unpacked: Mapping[str, set[str]]) -> Swap:
    """Returns the swap for a change, or raises an error if a file is in the way.

    `names` are the distributions that leave. `unpacked` has the new files, by the folder that stands for `site`.
    """
    installed = installed_in(environment)
    # An install in the user's own folder only hides the shared copy, and does not remove it.
    leaving = [
        each for each in installed if each.name in names and (each.site == site or site != environment.user_site)
    ]
    swap = Swap(leaving, [each for each in installed if each not in leaving])
    for folder, files in unpacked.items():
        swap.added += [_in_site(path, folder, site) for path in sorted(files)]
        swap.arriving |= {path: _in_site(path, folder, site) for path in moves.fewest_paths(files, [folder])}

    # An installer would delete the files that another distribution owns too. Here they are spared.
    owned = {path for each in swap.leaving for path in files_of(each) if moves.is_below(path, [_prefix_of(each.site)])}
    shared = {path for each in swap.staying for path in files_of(each)} if owned else set()
    going = {path for path in (*(owned - shared), *swap.added) if _is_a_file(path)}
    going.update(moves.compiled_from(going))
    swap.set_aside = moves.fewest_paths(going, environment.own_sites)

    folders_set_aside = [path for path in swap.set_aside if path not in going]

    def is_vacated(path: str) -> bool:
        return path in going or path in folders_set_aside or moves.is_below(path, folders_set_aside)

    parents = sorted(set(_parents_of(swap.added)))
    swap.new_folders = [folder for folder in parents if is_vacated(folder) or not os.path.isdir(folder)]
    for path in (*swap.new_folders, *swap.added):
        if os.path.lexists(path) and not is_vacated(path):
            raise FlavormanError(
                "install-failed",
                f"{path} is in the way, and does not belong to a package that is being replaced. Move it away, and "
                "try again.",
            )
    return swap


def installed_in(environment: Environment) -> list[Distribution]:
    """Lists the environment's own distributions, even those that another of the same name hides."""
    return [each for site in environment.own_sites for each in distributions_in(site)]


def unpacked_files(distributions: Iterable[Distribution]) -> dict[str, set[str]]:
    """Returns the files of these distributions, by the folder that they were installed in."""
    by_site: dict[str, set[str]] = {}
    for each in distributions:
        files = [path for path in files_of(each) if moves.is_below(path, [_prefix_of(each.site)]) and _is_a_file(path)]
        by_site.setdefault(each.site, set()).update(files)
    return by_site


def _in_site(path: str, folder: str, site: str) -> str:
    return os.path.normpath(os.path.join(site, os.path.relpath(path, folder)))


def _prefix_of(site: str) -> str:
    """Returns the prefix above a site folder. Files outside it are never a distribution's, whatever RECORD says."""
    parent = os.path.dirname(os.path.dirname(site))
    return parent if os.name == "nt" else os.path.dirname(parent)


def _is_a_file(path: str) -> bool:
    return os.path.lexists(path) and not moves.is_real_folder(path)


def _parents_of(paths: Iterable[str]) -> Iterator[str]:
    for folder in set(map(os.path.dirname, paths)):
        while folder != os.path.dirname(folder):
            yield folder
            folder = os.path.dirname(folder)
