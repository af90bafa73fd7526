"""The note that goes with a build that flavorman hands to other programs.

`<ENGINE>_LIBRARY_PATH` then names flavorman's own choice. The note lets a flavorman further down tell
that from an override, and repeat the request on its own machine.
"""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from flavorman._base import settings


@dataclass(frozen=True)
class Exported:
    path: str = ""
    override: str | None = None  # the user's own value of the variable
    specifiers: list[str] = field(default_factory=list)
    flags: dict[str, str] = field(default_factory=dict)  # flavor and manifest, which beat variables
    arguments: dict[str, str] = field(default_factory=dict)  # the same, which variables beat
    require_gpu: bool = False
    folders: list[str] = field(default_factory=list)  # added to the loader path
    variables: dict[str, str] = field(default_factory=dict)  # set for this build

    def as_text(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value})


def inherited(name: str) -> Exported | None:
    """The parent's note, unless the user has pointed the variable elsewhere since."""
    note = _parsed(os.environ.get(settings.exported_variable(name), ""))
    return note if note and note.path == settings.text(settings.override_variable(name)) else None


def all_folders() -> set[str]:
    notes = (_parsed(value) for variable, value in os.environ.items() if is_note(variable))
    return {folder for note in notes if note for folder in note.folders}


def is_note(variable: str) -> bool:
    return re.fullmatch("FLAVORMAN_.+_EXPORTED", variable) is not None


def _parsed(text: str) -> Exported | None:
    try:
        data = json.loads(text)
    except ValueError:
        return None
    if not isinstance(data, dict):
        return None
    # Another release may have written more keys than this one knows.
    kinds = {key: str if value is None else type(value) for key, value in asdict(Exported()).items()}
    known: dict[str, Any] = {key: value for key, value in data.items() if type(value) is kinds.get(key)}
    return Exported(**known)
