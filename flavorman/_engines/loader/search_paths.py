"""Chooses the folders that lead another program to a build's libraries and executables, and to nothing else.

A folder goes on a search path as it is if that is harmless. Otherwise a folder of links takes its place. That is needed
for a library whose file is not named by its soname, and for files that are mixed with unrelated ones, as in a conda
environment.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from flavorman._engines.model.plan import Opening
from flavorman._ground.accelerators import registry
from flavorman._ground.base import system_libraries
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary.library import on_search_path, read_library
from flavorman._ground.host.loaded import soname_of
from flavorman._ground.host.systems import facts
from flavorman._ground.model.steps import Lease
from flavorman._ground.store.cache.links import fits_on_a_search_path, folder_of_links
from flavorman._ground.system import system


def library_folders(opening: Opening, leases: list[Lease], users_own: list[str]) -> list[str]:
    """Lists the folders to put on the loader path. `users_own` has the folders that are on it already."""
    in_cache = tuple(folder + os.sep for folder, _ in leases)
    known_to_all = {*users_own, *facts.standard_folders(), *facts.system_library_folders()}
    of_python = [*opening["system_libraries"], *opening["from_process"]]
    libraries = [*opening["preload"], *(path for path in of_python if os.path.dirname(path) not in known_to_all)]
    if opening["programs"]:  # the programs must get this very library, whatever else is on the loader path
        libraries.insert(0, opening["library"])
    # The cache's folders come first, since a folder of the host may hold another copy of the same library.
    libraries.sort(key=lambda path: not path.startswith(in_cache))

    whole: list[str] = []
    links: dict[str, str] = {}
    for folder, paths in _by_folder(libraries).items():
        if facts.is_standard(folder):
            continue
        needed = _with_companions(paths)
        if (folder + os.sep).startswith(in_cache) or folder in users_own or _is_harmless(folder, needed, opening):
            whole.append(folder)
            needed = {name: path for name, path in needed.items() if not _is_found_by(name, path, folder)}
        links |= needed
    return _links_or_folders(links) + whole


def program_folders(programs: list[str]) -> list[str]:
    """Lists the folders to put on PATH.

    A folder that also holds other programs is replaced by links, since its `python`, say, would hide the user's own.
    """
    whole: list[str] = []
    links: dict[str, str] = {}
    for folder, paths in _by_folder(programs).items():
        others = set(_files_in(folder)) - set(paths)
        hides_others = any(os.access(path, os.X_OK) and not system_libraries.is_library_name(path) for path in others)
        if hides_others or not fits_on_a_search_path(folder):
            links |= {os.path.basename(path): path for path in paths}
        else:
            whole.append(folder)
    return _links_or_folders(links) + whole


def _links_or_folders(links: dict[str, str]) -> list[str]:
    """Returns one folder of links to these files, or the files' own folders if links cannot be made, as on Windows."""
    folder = folder_of_links(links) if links and system.NAME != "windows" else None
    return [folder] if folder else list(_by_folder(links.values()))


def _with_companions(paths: list[str]) -> dict[str, str]:
    """Returns these libraries by soname, together with the libraries that they look for in their own folder.

    A library that is reached through a link would no longer find those.
    """
    found: dict[str, str] = {}
    waiting = list(paths)
    for path in waiting:  # the list grows during the loop
        if (soname := soname_of(path)) in found:
            continue
        found[soname] = path
        try:
            library = read_library(path)
        except FlavormanError:  # the file has been deleted since this process loaded it
            continue
        waiting += filter(None, (on_search_path(needed, path, library) for needed in library.needed))
    for path in paths:
        family = re.split(r"[._-]", os.path.basename(path))[0]  # libmkl_rt opens libmkl_core, and so on
        for part in _files_in(os.path.dirname(path)):
            if os.path.basename(part).startswith(f"{family}_") and system_libraries.is_library_name(part):
                found.setdefault(os.path.basename(part), part)
    return {soname: path for soname, path in found.items() if not system_libraries.is_part_of_libc(soname)}


def _is_harmless(folder: str, needed: dict[str, str], opening: Opening) -> bool:
    """Returns whether a folder is a toolkit's own, or holds no libraries but the engine and those that it needs."""
    is_conda_environment = os.path.isdir(os.path.join(folder, os.pardir, "conda-meta"))
    if any(map(registry.is_vendor_library, needed)) and not is_conda_environment:
        return True
    wanted = set(map(os.path.realpath, [*needed.values(), opening["library"], *opening["more_libraries"]]))
    libraries = filter(system_libraries.is_library_name, _files_in(folder))
    return fits_on_a_search_path(folder) and wanted.issuperset(map(os.path.realpath, libraries))


def _is_found_by(soname: str, path: str, folder: str) -> bool:
    """Returns whether the loader finds a library once `folder` is on its path.

    A library in another folder counts as found, since a RUNPATH leads to it.
    """
    return os.path.dirname(path) != folder or os.path.exists(os.path.join(folder, soname))


def _by_folder(paths: Iterable[str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for path in paths:
        grouped[os.path.dirname(path)].append(path)
    return grouped


def _files_in(folder: str) -> list[str]:
    try:
        return [entry.path for entry in os.scandir(folder) if entry.is_file()]
    except OSError:
        return []
