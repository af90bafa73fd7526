"""The variables that hand a build to a program with a loader of its own."""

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
    """`so_far` has what is to be set for other engines, which the search paths are added to."""

    def entries_of(variable: str) -> list[str]:
        value = so_far[variable] if variable in so_far else recorded.variable(variable)
        return value.split(os.pathsep) if value else []

    users_own = [entry for entry in entries_of(system.LOADER_PATH) if entry not in request.inherited.folders]
    wanted = list(filter(fits_on_a_search_path, library_folders(opening, leases, users_own)))

    variables: Variables = {settings.override_variable(request.name): opening["library"], **opening["variables"]}
    if wanted or request.inherited.folders:
        variables[system.LOADER_PATH] = _first(wanted, users_own) or None
    if opening["programs"]:
        so_far = so_far | variables  # on Windows, PATH is the loader path too
        paths = entries_of("PATH") or os.defpath.split(os.pathsep)
        variables["PATH"] = _first(program_folders(opening["programs"]), paths)
    note = replace(
        request.to_repeat,
        path=opening["library"],
        folders=[folder for folder in wanted if folder not in users_own],
        variables=_set_by_flavorman(request, opening),
    )
    return variables | {settings.exported_variable(request.name): note.as_text()}


def _set_by_flavorman(request: Request, opening: Opening) -> dict[str, str]:
    """A list of devices that the user gave stays theirs, even if it was narrowed, so that no child goes beyond it."""

    def is_the_users(name: str) -> bool:
        is_set = name.endswith(CHOOSES_DEVICES) and recorded.variable(name) is not None
        return is_set and recorded.variable(name) != request.inherited.variables.get(name)

    return {name: value for name, value in opening["variables"].items() if value is not None and not is_the_users(name)}


def _first(ours: list[str], users_own: list[str]) -> str:
    return os.pathsep.join([*ours, *(entry for entry in users_own if entry not in ours)])


def note_on_devices(request: Request, opening: Opening) -> Variables:
    """Children inherit the devices chosen here. A job on another node must not take those for the user's word."""
    chosen = {
        name: value
        for name, value in _set_by_flavorman(request, opening).items()
        if name.endswith(CHOOSES_DEVICES) and recorded.variable(name) != value
    }
    return (
        {
            settings.exported_variable(request.name): replace(
                request.inherited, variables=request.inherited.variables | chosen
            ).as_text()
        }
        if chosen
        else {}
    )
