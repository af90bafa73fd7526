"""Works out the environment variables that an engine's manifest, runtimes and hooks set before it is opened."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._engines.hooks.reading import VariableSetting
from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.model.steps import Variables
from flavorman._ground.store.cache.entry import Entry

_LIST_OF_FLAGS = "_FLAGS"  # the suffix of variables such as XLA_FLAGS, to which `env` appends as well
CHOOSES_DEVICES = "_VISIBLE_DEVICES"


class EngineVariables(NamedTuple):
    variables: Variables
    warnings: list[FallbackWarning]


def variables_of(
    artifacts: Iterable[tuple[Artifact, Entry | None]],
    settings: dict[str, VariableSetting],
    set_by_parent: dict[str, str],
) -> EngineVariables:
    """Merges the variables that these artifacts and the hooks ask for.

    A value that the user set is kept. `set_by_parent` has the values that flavorman set in a parent process, which do
    not count as the user's.
    """
    wanted: dict[str, str] = {}
    appended: dict[str, list[str]] = {}
    for artifact, entry in artifacts:
        wanted |= _filled_in(artifact.env, entry)
        for name, value in _filled_in(artifact.env_append, entry).items():
            appended.setdefault(name, []).append(value)
    wanted |= {name: value for name, (value, _) in settings.items()}

    # First undo what a parent process set.
    variables: Variables = {}
    for name, value in set_by_parent.items():
        if recorded.variable(name) == value:
            was_appended = name.endswith(_LIST_OF_FLAGS) or name in appended
            variables[name] = _without_last_flag(value) if was_appended else None

    def current(name: str) -> str:
        value = variables[name] if name in variables else recorded.variable(name)
        return value or ""

    for name, value in wanted.items():
        # A hook's list of devices replaces the user's, since it was chosen among the devices that the user's list
        # allows.
        if not current(name).strip() or (name in settings and name.endswith(CHOOSES_DEVICES)):
            variables[name] = _in_users_numbering(current(name), value) if name.startswith("HIP_") else value
        elif name.endswith(_LIST_OF_FLAGS) and value.startswith("--") and _can_append(current(name), value):
            variables[name] = f"{current(name)} {value}"
    for name, values in appended.items():
        for value in values:
            if not current(name).strip() or _can_append(current(name), value):
                variables[name] = f"{current(name)} {value}".strip()
    warnings = [
        FallbackWarning("engine-setting", why) for name, (_, why) in settings.items() if why and name in variables
    ]
    return EngineVariables(variables, warnings)


def _in_users_numbering(users: str, indexes: str) -> str:
    """Translates HIP's device indexes, which count within the user's own list of devices, to entries of that list."""
    listed = (users or recorded.variable("CUDA_VISIBLE_DEVICES") or "").split(",")
    return ",".join(listed[int(index)] for index in indexes.split(",")) if listed != [""] else indexes


def _can_append(flags: str, flag: str) -> bool:
    """Returns whether a flag can be appended to the user's value.

    It cannot if the user already gives that flag, or if the value holds no flags: XLA then reads it as a file name.
    """
    name = re.split(r"[= ]", flag)[0]
    is_a_file = flag.startswith("--") and not flags.lstrip().startswith("-")
    return not is_a_file and not re.search(rf"(?<!\S){re.escape(name)}(?![\w-])", flags)


def _without_last_flag(flags: str) -> str | None:
    match = re.fullmatch(r'(?s)(.*?)\s+[\w-]+(=("[^"]*"|\S*))?', flags)
    return match[1] if match else None


def _filled_in(env: dict[str, str], entry: Entry | None) -> dict[str, str]:
    """Replaces `{root}` in each value by the entry's folder. With no entry, such variables are dropped."""
    if not entry:
        return {variable: value for variable, value in env.items() if "{root}" not in value}
    return {variable: value.replace("{root}", entry.root) for variable, value in env.items()}
