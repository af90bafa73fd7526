"""The variables that hand a build to a program with a loader of its own."""

import os
from dataclasses import replace

from flavorman._base import settings
from flavorman._host.systems import facts
from flavorman._loader.ask import Ask
from flavorman._loader.recipe import Recipe
from flavorman._system import system


def variables_for(ask: Ask, recipe: Recipe, loader_path: str | None = None) -> dict[str, str | None]:
    """None unsets a variable. `loader_path` is the one to add to, if not this process's."""
    if loader_path is None:
        loader_path = os.environ.get(system.LOADER_PATH, "")
    current = [entry for entry in loader_path.split(os.pathsep) if loader_path and entry not in ask.inherited.folders]
    in_cache = tuple(folder + os.sep for folder, _ in recipe["entries"])
    # The cache's folders come first: one of the host's may hold another copy of what they have.
    ordered = sorted(recipe["preload"], key=lambda path: not path.startswith(in_cache))
    wanted = [folder for folder in dict.fromkeys(map(os.path.dirname, ordered)) if not facts.is_standard(folder)]
    note = replace(
        ask.to_repeat,
        path=recipe["path"],
        folders=[folder for folder in wanted if folder not in current],
        variables={variable: value for variable, value in recipe["variables"].items() if value is not None},
    )
    variables: dict[str, str | None] = {settings.override_variable(ask.name): recipe["path"], **recipe["variables"]}
    if wanted or ask.inherited.folders:
        variables[system.LOADER_PATH] = os.pathsep.join([*wanted, *(e for e in current if e not in wanted)]) or None
    return variables | {settings.exported_variable(ask.name): note.as_text()}
