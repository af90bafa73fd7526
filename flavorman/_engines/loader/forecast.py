"""Implements `resolve`, which predicts what a load would choose without downloading or loading anything."""

import os
from dataclasses import replace

from flavorman._engines.loader.attempt import AttemptDepth
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.origins import select
from flavorman._engines.resolver.resolution import Override, Resolution, resolution_of
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError


def forecast(situation: LoadContext) -> tuple[Resolution, FlavormanError | None]:
    """Returns the predicted choice, and the error that a load would end in, if that is already known."""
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
        runs_on, gpus = None, None
        if selection.attempt:
            accelerator, devices = selection.attempt.summary["accelerator"], selection.attempt.summary["devices"]
            runs_on = accelerator, devices
            gpus = devices if accelerator == "cuda" else []
        override = Override(selection.source, path, selection.found, gpus, _runs_on=runs_on)
        resolution = replace(resolution, override=override)
    return replace(resolution, warnings=selection.warnings), None
