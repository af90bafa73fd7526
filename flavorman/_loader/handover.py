"""The variables that hand a build to a program with a loader of its own."""

import os
from dataclasses import replace

from flavorman._base import recorded, settings
from flavorman._host.systems import facts
from flavorman._model.plan import Lease, Opening, Variables
from flavorman._model.request import Request
from flavorman._system import system


def fits_on_the_loader_path(folder: str) -> bool:
    """It has no way to quote, and glibc splits it at semicolons too."""
    return os.pathsep not in folder and (system.NAME != "linux" or ";" not in folder)


def variables_for(request: Request, opening: Opening, leases: list[Lease], loader_path: str | None = None) -> Variables:
    """`loader_path` is the one to add to, if not this process's."""
    if loader_path is None:
        loader_path = recorded.variable(system.LOADER_PATH)
    entries = loader_path.split(os.pathsep) if loader_path else []
    users_own = [entry for entry in entries if entry not in request.inherited.folders]

    # The cache's folders come first: one of the host's may hold another copy of what they have.
    in_cache = tuple(folder + os.sep for folder, _ in leases)
    libraries = sorted(opening["preload"], key=lambda path: not path.startswith(in_cache))
    wanted = [folder for folder in dict.fromkeys(map(os.path.dirname, libraries)) if not facts.is_standard(folder)]
    wanted = [folder for folder in wanted if fits_on_the_loader_path(folder)]

    variables: Variables = {settings.override_variable(request.name): opening["library"], **opening["variables"]}
    if wanted or request.inherited.folders:
        variables[system.LOADER_PATH] = os.pathsep.join(dict.fromkeys([*wanted, *users_own])) or None
    if opening["program_folders"]:
        paths = (recorded.variable("PATH") or os.defpath).split(os.pathsep)
        variables["PATH"] = os.pathsep.join(dict.fromkeys([*opening["program_folders"], *paths]))
    note = replace(
        request.to_repeat,
        path=opening["library"],
        folders=[folder for folder in wanted if folder not in users_own],
        variables={variable: value for variable, value in opening["variables"].items() if value is not None},
    )
    return variables | {settings.exported_variable(request.name): note.as_text()}


def note_on_devices(request: Request, opening: Opening) -> Variables:
    """Children inherit the devices chosen here. A job on another node must not take those for the user's word."""
    chosen = {
        name: value for name, value in opening["variables"].items() if value and name.endswith("_VISIBLE_DEVICES")
    }
    chosen = {name: value for name, value in chosen.items() if recorded.variable(name) != value}
    return (
        {
            settings.exported_variable(request.name): replace(
                request.inherited, variables=request.inherited.variables | chosen
            ).as_text()
        }
        if chosen
        else {}
    )
