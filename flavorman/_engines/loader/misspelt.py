"""Warns of hooks and environment variables whose names are nearly right, and would otherwise be silently ignored."""

import os
import re

from flavorman._engines.catalogue.registration import Registration
from flavorman._engines.loader.request import request_variables
from flavorman._ground.base import recorded, settings, words
from flavorman._ground.base.errors import FallbackWarning

_OURS = "FLAVORMAN_"


def about_hooks(registration: Registration) -> list[FallbackWarning]:
    return [
        FallbackWarning(
            "unknown-hook",
            f"{registration.hooks} has `{name}`, which is not the name of a hook, so it is not used. Did you mean "
            f"`{hook}`? If not, start its name with an underscore.",
        )
        for name, hook in registration.misspelt_hooks
    ]


def about_variables(engine: str) -> list[FallbackWarning]:
    """Returns a warning for each variable that looks like a misspelling of one that flavorman reads.

    A name that resembles no known variable gets no warning, since it may belong to a later release or to the engine.
    """
    known = [*settings.VARIABLES, *request_variables(engine)]
    of_engine = settings.flavor_variables(engine)[0].removesuffix("FLAVOR")
    starts = ("FLAVO", "flavo", f"{of_engine}FLAV", f"{of_engine}LIB")
    recorded.watch([("variables", start) for start in starts])
    unknown = sorted(name for name, value in os.environ.items() if value and name.startswith(starts))
    return [
        FallbackWarning("unknown-variable", f"{name} is set, but flavorman does not read it. Did you mean {meant}?")
        for name in unknown
        if name not in known and (meant := _meant_by(name, known)) and not os.environ.get(meant)
    ]


def _meant_by(name: str, known: list[str]) -> str | None:
    """Returns the known variable that a name is probably a misspelling of, if there is one."""
    rest = re.sub(r"^FLAVOU?R_?MAN_", "", name.upper())
    by_rest = {variable.removeprefix(_OURS).lower(): variable for variable in known}
    if rest.lower() in by_rest:
        return by_rest[rest.lower()] if rest != name or name.startswith(_OURS) else None
    is_for_another_engine = rest.endswith(("_VERSION", "_EXPORTED", "_FLAVOR", "_LIBRARY_PATH"))
    near = None if is_for_another_engine else words.nearest(rest, by_rest, words.NEARLY_THE_SAME)
    return by_rest[near] if near else None
