"""Reads and writes the note that flavorman leaves in the environment when it hands a build to other programs.

`<ENGINE>_LIBRARY_PATH` then names flavorman's own choice. With the note, flavorman in a child program can distinguish
that choice from a user's override, and repeat the request on its own machine.
"""

import os
import re
from dataclasses import dataclass, field
from typing import TypeVar

from flavorman._ground.base import recorded, settings

T = TypeVar("T")


@dataclass(frozen=True)
class ExportNote:
    """The request that led to an exported build, and what was changed in the environment for that build."""

    path: str = ""
    override: str | None = None  # the user's own value of `<ENGINE>_LIBRARY_PATH`
    specifiers: list[str] = field(default_factory=list)
    flags: dict[str, str] = field(default_factory=dict)  # the flavor and manifest from flags, which override variables
    arguments: dict[str, str] = field(default_factory=dict)  # the same from arguments, which variables override
    require_gpu: bool = False
    folders: list[str] = field(default_factory=list)  # added to the loader path
    variables: dict[str, str] = field(default_factory=dict)  # set for this build

    def as_text(self) -> str:
        import json

        keys = {
            "path": self.path,
            "override": self.override,
            "specifiers": self.specifiers,
            "flags": self.flags,
            "arguments": self.arguments,
            "require_gpu": self.require_gpu,
            "folders": self.folders,
            "variables": self.variables,
        }
        return json.dumps({key: value for key, value in keys.items() if value})


def inherited(name: str) -> ExportNote | None:
    """Returns the parent's note for an engine, unless the user has changed the engine's library path since."""
    note = _parsed(recorded.variable(settings.exported_variable(name)) or "")
    return note if note and note.path == settings.text(settings.override_variable(name)) else None


def all_folders() -> set[str]:
    """Returns the folders that parents have added to the loader path, for all engines."""
    notes = (_parsed(value) for variable, value in os.environ.items() if is_note(variable))
    return {folder for note in notes if note for folder in note.folders}


def was_set_by_flavorman(variable: str) -> bool:
    """Returns whether a variable's value is a parent's choice for its own machine, and not the user's setting."""
    value = recorded.variable(variable)
    notes = (_parsed(text) for name, text in os.environ.items() if is_note(name))
    return value is not None and any(note.variables.get(variable) == value for note in notes if note)


def is_note(variable: str) -> bool:
    return re.fullmatch("FLAVORMAN_.+_EXPORTED", variable) is not None


def _parsed(text: str) -> ExportNote | None:
    import json

    try:
        data = json.loads(text)
    except ValueError:
        return None
    if not isinstance(data, dict):
        return None

    # Unknown keys are ignored, since another release may have written the note.
    def value(key: str, default: T) -> T:
        found: T = data.get(key, default)
        return found if type(found) is type(default) else default

    return ExportNote(
        path=value("path", ""),
        override=value("override", "") or None,
        specifiers=value("specifiers", []),
        flags=value("flags", {}),
        arguments=value("arguments", {}),
        require_gpu=value("require_gpu", False),
        folders=value("folders", []),
        variables=value("variables", {}),
    )
