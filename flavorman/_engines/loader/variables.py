"""The variables that are set before an engine is opened: its manifest's, its runtimes' and its hooks'."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._engines.hooks.reading import Setting
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.model.steps import Variables
from flavorman._ground.store.cache.entry import Entry

_LIST_OF_FLAGS = "_FLAGS"  # how the names end of variables such as XLA_FLAGS, which `env` adds to as well
CHOOSES_DEVICES = "_VISIBLE_DEVICES"


class EngineVariables(NamedTuple):
    variables: Variables
    warnings: list[FallbackWarning]


def variables_of(
    artifacts: Iterable[tuple[Artifact, Entry | None]], settings: dict[str, Setting], parents: dict[str, str]
) -> EngineVariables:
    """The user's own value stands. `parents` has what a parent's flavorman set, which is not the user's word."""
    wanted: dict[str, str] = {}
    appended: dict[str, list[str]] = {}
    for artifact, entry in artifacts:
        wanted |= _filled_in(artifact.env, entry)
        for name, value in _filled_in(artifact.env_append, entry).items():
            appended.setdefault(name, []).append(value)
    wanted |= {name: value for name, (value, _) in settings.items()}

    variables: Variables = {
        name: _without_last_flag(value) if name.endswith(_LIST_OF_FLAGS) or name in appended else None
        for name, value in parents.items()
        if recorded.variable(name) == value
    }

    def current(name: str) -> str:
        return (variables[name] if name in variables else recorded.variable(name)) or ""

    for name, value in wanted.items():
        # The devices were chosen among those that the user's value leaves, so that choice is theirs too.
        if not current(name).strip() or (name in settings and name.endswith(CHOOSES_DEVICES)):
            variables[name] = _through(current(name), value) if name.startswith("HIP_") else value
        elif name.endswith(_LIST_OF_FLAGS) and value.startswith("--") and _can_take(current(name), value):
            variables[name] = f"{current(name)} {value}"
    for name, value in ((name, value) for name, values in appended.items() for value in values):
        if not current(name).strip() or _can_take(current(name), value):
            variables[name] = f"{current(name)} {value}".strip()
    warnings = [
        FallbackWarning("engine-setting", why) for name, (_, why) in settings.items() if why and name in variables
    ]
    return EngineVariables(variables, warnings)


def _through(users: str, indexes: str) -> str:
    """HIP's devices are numbered within the user's own list."""
    listed = (users or recorded.variable("CUDA_VISIBLE_DEVICES") or "").split(",")
    return ",".join(listed[int(index)] for index in indexes.split(",")) if listed != [""] else indexes


def _can_take(flags: str, flag: str) -> bool:
    """Not if the user gives that flag too, or gives no flags at all: XLA then reads the value as a file's name."""
    name = re.split(r"[= ]", flag)[0]
    is_a_file = flag.startswith("--") and not flags.lstrip().startswith("-")
    return not is_a_file and not re.search(rf"(?<!\S){re.escape(name)}(?![\w-])", flags)


def _without_last_flag(flags: str) -> str | None:
    match = re.fullmatch(r'(?s)(.*?)\s+[\w-]+(=("[^"]*"|\S*))?', flags)
    return match[1] if match else None


def _filled_in(env: dict[str, str], entry: Entry | None) -> dict[str, str]:
    if not entry:
        return {variable: value for variable, value in env.items() if "{root}" not in value}
    return {variable: value.replace("{root}", entry.root) for variable, value in env.items()}
