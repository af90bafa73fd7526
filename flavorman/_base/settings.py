"""Every environment variable that flavorman reads. A warm start only compares them, and does without this module."""

import os
import sys

from flavorman._system import system
from flavorman._warm import engine_prefix, variable_names, working_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def text(variable: str) -> "str | None":
    return _unquoted(os.environ.get(variable, "")) or None


def path(variable: str) -> "str | None":
    value = text(variable)
    return value and os.path.abspath(os.path.expanduser(value))


def paths(variable: str) -> "list[str]":
    return split_paths(text(variable) or "")


def split_paths(value: str) -> "list[str]":
    entries = (_unquoted(entry) for entry in value.split(os.pathsep))
    return [os.path.abspath(os.path.expanduser(entry)) for entry in entries if entry]


def switch(variable: str) -> bool:
    value = (text(variable) or "0").lower()
    if value not in _ON + _OFF:
        _refuse(variable, f"use one of {', '.join(_ON)} or {', '.join(_OFF)}")
    return value in _ON


def seconds(variable: str, default: float) -> float:
    try:
        value = float(text(variable) or default)
    except ValueError:
        value = 0
    if not 0 < value <= 1e6:
        _refuse(variable, "use a number of seconds above 0, such as 30 or 2.5")
    return value


def override_variable(name: str) -> str:
    return variable_names(name)["override"]


def flavor_variables(name: str) -> "tuple[str, str]":
    return variable_names(name)["flavor"], "FLAVORMAN_FLAVOR"


def version_variable(name: str) -> str:
    return variable_names(name)["version"]


def exported_variable(name: str) -> str:
    return f"FLAVORMAN_{engine_prefix(name)}_EXPORTED"


def import_folders() -> "list[str]":
    here = working_folder()
    entries = [entry for entry in sys.path if isinstance(entry, str) and (here or os.path.isabs(entry))]
    return [entry if os.path.isabs(entry) else os.path.abspath(entry) for entry in entries]


def cache_dir() -> "str | None":
    """The default is where platformdirs puts it, which a warm start cannot afford to import."""
    return path("FLAVORMAN_CACHE_DIR") or system.default_cache_dir()


def shared_caches() -> "list[str]":
    return paths("FLAVORMAN_SHARED_CACHE")


def manifest_folders() -> "list[str]":
    return paths("FLAVORMAN_MANIFEST_PATH")


def mirrors() -> "list[str]":
    entries = (_unquoted(entry) for entry in (text("FLAVORMAN_MIRROR") or "").split(","))
    return [entry if "://" in entry else os.path.abspath(os.path.expanduser(entry)) for entry in entries if entry]


def offline() -> bool:
    return switch("FLAVORMAN_OFFLINE")


def require_gpu() -> bool:
    return switch("FLAVORMAN_REQUIRE_GPU")


def probe_timeout() -> float:
    return seconds("FLAVORMAN_PROBE_TIMEOUT", 30)


def trial_timeout(library_bytes: int) -> float:
    """The default allows for reading the libraries at 25 MB a second, as a busy network disk does."""
    return seconds("FLAVORMAN_TRIAL_TIMEOUT", 60 + library_bytes // 25_000_000)


def network_timeout() -> float:
    return seconds("FLAVORMAN_NETWORK_TIMEOUT", 15)


def bind_timeout() -> float:
    return seconds("FLAVORMAN_BIND_TIMEOUT", 60)


def stall_timeout() -> float:
    """The default outlasts a silent server's retries, and the longest Retry-After."""
    return seconds("FLAVORMAN_STALL_TIMEOUT", min(60 + 4 * network_timeout(), 1e6))


def python() -> "str | None":
    value = text("FLAVORMAN_PYTHON")
    return value and os.path.expanduser(value)


def _unquoted(value: str) -> str:
    """Env files and cmd.exe leave their quotes in the value."""
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" and value[0] not in value[1:-1]
    return value[1:-1].strip() if quoted else value


def _refuse(variable: str, fix: str) -> "NoReturn":
    from flavorman._base.errors import FlavormanError

    raise FlavormanError("bad-setting", f"{variable} is '{os.environ[variable]}'; {fix}.")
