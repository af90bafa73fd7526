"""Works out the environment variables that hand a build to a program which loads the library itself."""

import os
from dataclasses import replace

from flavorman._engines.loader.search_paths import library_folders, program_folders
from flavorman._engines.loader.variables import CHOOSES_DEVICES
from flavorman._engines.model.plan import Opening
from flavorman._engines.model.request import Request
from flavorman._ground.base import recorded, settings
from flavorman._ground.model.steps import Lease, Variables
from flavorman._ground.store.cache.links import fits_on_a_search_path
from flavorman._ground.system import system


def variables_for(request: Request, opening: Opening, leases: list[Lease], so_far: Variables) -> Variables:
    """Returns the variables that make another program use this build and its libraries.

    `so_far` has the variables that are to be set for other engines. The search paths in it are extended.
    """

    def entries_of(variable: str) -> list[str]:
        value = so_far[variable] if variable in so_far else recorded.variable(variable)
        return value.split(os.pathsep) if value else []

    users_own = [entry for entry in entries_of(system.LOADER_PATH) if entry not in request.inherited.folders]
    wanted = list(filter(fits_on_a_search_path, library_folders(opening, leases, users_own)))

    variables: Variables = {settings.override_variable(request.name): opening["library"], **opening["variables"]}
    if wanted or request.inherited.folders:
        variables[system.LOADER_PATH] = _join_search_path(wanted, users_own) or None
    if opening["programs"]:
        so_far = so_far | variables  # on Windows, PATH is the loader path too
        paths = entries_of("PATH") or os.defpath.split(os.pathsep)
        variables["PATH"] = _join_search_path(program_folders(opening["programs"]), paths)
    note = replace(
        request.to_repeat,
        path=opening["library"],
        folders=[folder for folder in wanted if folder not in users_own],
        variables=_set_by_flavorman(request, opening),
    )
    return variables | {settings.exported_variable(request.name): note.as_text()}


def _set_by_flavorman(request: Request, opening: Opening) -> dict[str, str]:
    """Returns the variables whose values count as flavorman's, and not as the user's.

    A list of devices that the user set stays the user's, even if flavorman narrowed it, so that no child process goes
    beyond that list.
    """

    def is_the_users(name: str) -> bool:
        is_set = name.endswith(CHOOSES_DEVICES) and recorded.variable(name) is not None
        return is_set and recorded.variable(name) != request.inherited.variables.get(name)

    return {name: value for name, value in opening["variables"].items() if value is not None and not is_the_users(name)}


def _join_search_path(ours: list[str], users_own: list[str]) -> str:
    """Joins two lists of folders into a search path, with ours first."""
    return os.pathsep.join([*ours, *(entry for entry in users_own if entry not in ours)])


def note_on_devices(request: Request, opening: Opening) -> Variables:
    """Returns a variable that tells child processes which lists of devices were set by flavorman.

    Children inherit those lists, and a job on another node must not mistake them for the user's choice.
    """
    chosen = {
        name: value
        for name, value in _set_by_flavorman(request, opening).items()
        if name.endswith(CHOOSES_DEVICES) and recorded.variable(name) != value
    }
    if not chosen:
        return {}
    note = replace(request.inherited, variables=request.inherited.variables | chosen)
    return {settings.exported_variable(request.name): note.as_text()}
