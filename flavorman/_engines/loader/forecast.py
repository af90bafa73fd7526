"""Implements `resolve`, which predicts what a load would choose without downloading or loading anything."""

import os
from dataclasses import replace

from flavorman._engines.loader.attempt import AttemptDepth
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.origins import search_origins
from flavorman._engines.resolver.resolution import Override, Resolution, resolution_of
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError


def forecast(context: LoadContext) -> tuple[Resolution, FlavormanError | None]:
    """Returns the predicted choice, and the error that a load would end in, if that is already known."""
    resolution, request = resolution_of(context.ranked_builds), context.request
    if request.override:
        named = Override(settings.override_variable(request.name), os.pathsep.join(request.override))
        resolution = replace(resolution, override=named)
    try:
        search = search_origins(context, AttemptDepth.JUDGE)
    except FlavormanError as error:
        if resolution.override and context.is_this_machine:
            resolution = replace(resolution, override=replace(resolution.override, problem=error.message))
        return resolution, error
    if search.found:
        path = resolution.override.path if resolution.override else search.found
        runs_on, gpus = None, None
        if search.attempt:
            accelerator, devices = search.attempt.summary["accelerator"], search.attempt.summary["devices"]
            runs_on = accelerator, devices
            gpus = devices if accelerator == "cuda" else []
        override = Override(search.source, path, search.found, gpus, _runs_on=runs_on)
        resolution = replace(resolution, override=override)
    return replace(resolution, warnings=search.warnings), None
