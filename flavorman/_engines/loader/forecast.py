"""`resolve`: what a load would take, with nothing downloaded or loaded."""

import os
from dataclasses import replace

from flavorman._engines.loader.attempt import AttemptDepth
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.origins import select
from flavorman._engines.resolver.resolution import Override, Resolution, resolution_of
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError


def forecast(situation: LoadContext) -> tuple[Resolution, FlavormanError | None]:
    """Also returns the error that a load would end in, where that can be told already."""
    resolution, request = resolution_of(situation.outcome), situation.request
    if request.override:
        named = Override(settings.override_variable(request.name), os.pathsep.join(request.override))
        resolution = replace(resolution, override=named)
    try:
        selection = select(situation, AttemptDepth.JUDGE)
    except FlavormanError as error:
        if resolution.override and situation.is_this_machine:
            resolution = replace(resolution, override=replace(resolution.override, problem=error.message))
        return resolution, error
    if selection.found:
        path = resolution.override.path if resolution.override else selection.found
        summary = selection.attempt.summary if selection.attempt else None
        runs_on = (summary["accelerator"], summary["devices"]) if summary else None
        gpus = (runs_on[1] if runs_on[0] == "cuda" else []) if runs_on else None
        resolution = replace(
            resolution, override=Override(selection.source, path, selection.found, gpus, _runs_on=runs_on)
        )
    return replace(resolution, warnings=selection.warnings), None
