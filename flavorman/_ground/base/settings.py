"""Reads and validates every environment variable that configures flavorman."""

import os

from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# The variables whose names are the same for every engine.
VARIABLES = tuple(
    f"FLAVORMAN_{name}"
    for name in (
        *("FLAVOR", "REQUIRE_GPU", "MANIFEST_PATH", "CACHE_DIR", "SHARED_CACHE", "MIRROR", "OFFLINE", "PYTHON"),
        *("PROBE_TIMEOUT", "TRIAL_TIMEOUT", "NETWORK_TIMEOUT", "BIND_TIMEOUT", "STALL_TIMEOUT"),
        *("TORCH_INDEX", "AMD_INDEX"),
        *("INTEGRATED_GPU", "LOCK", "MAX_DOWNLOAD"),
    )
)

_READ_BY_PLATFORMDIRS = ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "WIN_PD_OVERRIDE_")
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def text(variable: str) -> str | None:
    """Returns a variable's value without quotes or outer spaces; None if it is unset or empty."""
    return _unquoted(recorded.variable(variable) or "") or None


def path(variable: str) -> str | None:
    value = text(variable)
    if value and value.lower().startswith(("http://", "https://")):
        _refuse(variable, "it takes a path, not a URL")
    return recorded.absolute(value) if value else None


def paths(variable: str) -> list[str]:
    return split_paths(text(variable) or "")


def split_paths(value: str) -> list[str]:
    """Splits a list of paths, and makes each absolute.

    A URL is not split at its colons, since the pieces of a password would then look like paths, and not be redacted.
    """
    url = []
    if "://" in value or "@" in value:
        from flavorman._ground.base import urls

        if (start := urls.start_of_url(value, os.pathsep)) is not None:
            value, rest = value[:start], value[start:]
            url = [urls.without_secrets(rest if "://" in rest else f"https://{rest}")]
    entries = (_unquoted(entry) for entry in value.split(os.pathsep))
    return [recorded.absolute(entry) for entry in entries if entry] + url


def switch(variable: str) -> bool:
    """Reads a variable that is on or off. An unset variable is off."""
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
    return f"{_in_capitals(name)}_LIBRARY_PATH"


def flavor_variables(name: str) -> tuple[str, str]:
    return f"{_in_capitals(name)}_FLAVOR", "FLAVORMAN_FLAVOR"


def version_variable(name: str) -> str:
    return f"FLAVORMAN_{_in_capitals(name)}_VERSION"


def exported_variable(name: str) -> str:
    return f"FLAVORMAN_{_in_capitals(name)}_EXPORTED"


def cache_dir() -> str | None:
    """Returns the user's own cache; None where there is no home to keep it in."""
    return path("FLAVORMAN_CACHE_DIR") or _platformdirs_cache()


def shared_caches() -> list[str]:
    """Lists the read-only caches.

    These include the cache of version 0.1.0, which did not use platformdirs, and so may have chosen another folder.
    """
    caches = paths("FLAVORMAN_SHARED_CACHE")
    earlier = None if text("FLAVORMAN_CACHE_DIR") else system.default_cache_dir()
    if earlier and os.path.normpath(earlier) != _platformdirs_cache() and recorded.is_folder(earlier):
        caches.append(os.path.normpath(earlier))
    return caches


def _platformdirs_cache() -> str | None:
    import platformdirs

    recorded.watch([("variables", prefix) for prefix in _READ_BY_PLATFORMDIRS])
    try:
        folder = platformdirs.user_cache_dir("flavorman", appauthor=False)
    except (KeyError, OSError, RuntimeError, ValueError):
        folder = ""
    # Older releases of platformdirs accept a relative XDG_CACHE_HOME, which the specification says to ignore.
    return os.path.normpath(folder) if os.path.isabs(folder) else system.default_cache_dir()


def manifest_folders() -> list[str]:
    return paths("FLAVORMAN_MANIFEST_PATH")


def mirrors() -> list[str]:
    from flavorman._ground.base import urls

    entries = [entry for entry in map(_unquoted, urls.split_at_commas(text("FLAVORMAN_MIRROR") or "")) if entry]
    if any(map(urls.is_url_without_scheme, entries)):
        raise FlavormanError(
            "bad-setting", "FLAVORMAN_MIRROR holds an address with credentials; start it with https://."
        )
    return [urls.well_formed(entry) if "://" in entry else recorded.absolute(entry) for entry in entries]


def vendor_index(variable: str) -> str | None:
    """Returns the mirror of PyTorch's or AMD's index that a variable names."""
    from flavorman._ground.base import urls

    value = text(variable)
    if not value:
        return None
    if urls.is_url_without_scheme(value):
        raise FlavormanError("bad-setting", f"{variable} has credentials; start it with https://.")
    return urls.well_formed(value) if "://" in value else recorded.absolute(value)


def offline() -> bool:
    return switch("FLAVORMAN_OFFLINE")


def require_gpu() -> bool:
    return switch("FLAVORMAN_REQUIRE_GPU")


def integrated_gpu() -> bool:
    return switch("FLAVORMAN_INTEGRATED_GPU")


def max_download() -> int | None:
    """Returns the limit on downloads in bytes, if there is one.

    A kB is 1000 bytes, as in flavorman's messages, and a KiB is 1024.
    """
    import re

    value = text("FLAVORMAN_MAX_DOWNLOAD")
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", (value or "").strip().lower())
    if value and not match:
        _refuse("FLAVORMAN_MAX_DOWNLOAD", "give a size such as 500MB or 2GiB")
    if not match:
        return None
    number, prefix, is_binary = match.groups()
    base = 1024 if is_binary else 1000
    exponent = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * base**exponent)


def probe_timeout() -> float:
    """Returns how many seconds a probe may take.

    The default exceeds the 30 s for which NVIDIA's driver waits for Fabric Manager before it reports an error.
    """
    return seconds("FLAVORMAN_PROBE_TIMEOUT", 45)


def trial_timeout(library_bytes: int) -> float:
    """Returns how many seconds a trial may take.

    The default allows for reading the libraries at 25 MB a second, the speed of a busy network disk.
    """
    return seconds("FLAVORMAN_TRIAL_TIMEOUT", 60 + library_bytes // 25_000_000)


def network_timeout() -> float:
    return seconds("FLAVORMAN_NETWORK_TIMEOUT", 15)


def bind_timeout() -> float:
    return seconds("FLAVORMAN_BIND_TIMEOUT", 60)


def stall_timeout() -> float:
    """Returns for how many seconds a helper may make no progress.

    The default exceeds the retries for a silent server, and the longest Retry-After.
    """
    return seconds("FLAVORMAN_STALL_TIMEOUT", min(60 + 4 * network_timeout(), 1e6))


def python() -> str | None:
    value = text("FLAVORMAN_PYTHON")
    return os.path.expanduser(value) if value else None


def _in_capitals(name: str) -> str:
    return name.upper().replace("-", "_")


def _unquoted(value: str) -> str:
    """Strips spaces and one pair of quotes, which env files and cmd.exe leave in a value."""
    value = value.strip()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" and value[0] not in value[1:-1]
    return value[1:-1].strip() if quoted else value


def _refuse(variable: str, fix: str) -> "NoReturn":
    raise FlavormanError("bad-setting", f"{variable} is '{os.environ[variable]}'; {fix}.")
