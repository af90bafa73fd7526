"""Builds the request that probes Vulkan's drivers, and lists what its answer depends on.

If the machine has no Vulkan driver, there is no request.
"""

import os
from typing import TYPE_CHECKING

from flavorman._ground.base import recorded, settings

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest, Watch

NAME = "vulkan"
LOADERS = {"linux": "libvulkan.so.1", "windows": "vulkan-1.dll"}

_PROBE = "flavorman._ground.accelerators.vulkan.probe_child"
_VARIABLES = (
    "VK_",
    "GGML_",
    "MESA_",
    "RADV_",
    "ANV_",
    "LVP_",
    "DRI_PRIME",
    "__NV_",
    "__VK_",
    "NODEVICE_SELECT",
    "DISABLE_LAYER_",
)
_NODES = ("/dev/dri/", "/dev/nvidia", "/dev/dxg", "/dev/mali")


def watches(os: str) -> "list[Watch]":
    variables: list[Watch] = [("variables", prefix) for prefix in _VARIABLES]
    if os == "windows":
        return [*variables, ("kernel fact", r"Control\Video")]
    return [*variables, *(("devices", prefix) for prefix in _NODES)] if os == "linux" else []


def on_linux(python_prefix: str) -> "ProbeRequest | None":
    drivers = _drivers(python_prefix)
    return (_PROBE, (LOADERS["linux"], tuple(dict.fromkeys(drivers)), ())) if drivers else None


def on_windows(system_folder: str) -> "ProbeRequest | None":
    """Returns the request if Windows has Vulkan's loader.

    The loader is named by its full path, since a DLL of this name on PATH is not the system's.
    """
    loader = os.path.join(system_folder, LOADERS["windows"])
    return (_PROBE, (loader, (), ())) if recorded.is_file(loader) else None


def with_preloaded(request: "ProbeRequest", libraries: list[str]) -> "ProbeRequest":
    """Returns the same request, for a child that first loads these libraries."""
    _, (loader, drivers, _) = request
    return _PROBE, (loader, drivers, tuple(libraries))


def for_each_driver(request: "ProbeRequest") -> "list[tuple[str, ProbeRequest]]":
    """Returns each driver, with a request that probes it alone and with no loader."""
    _, (_, drivers, held) = request
    return [(driver, (_PROBE, ("", (driver,), held))) for driver in drivers]


def named_by_the_user() -> str | None:
    """Returns the list of drivers' manifests that the user has set in place of the installed ones, if any."""
    return recorded.variable("VK_DRIVER_FILES") or recorded.variable("VK_ICD_FILENAMES")


def _drivers(python_prefix: str) -> list[str]:
    """Lists the libraries that the drivers' manifests name, from the places that the loader documents."""
    named = named_by_the_user()
    places = settings.split_paths(named or recorded.variable("VK_ADD_DRIVER_FILES") or "")
    if not named:
        roots = [
            *settings.split_paths(recorded.variable("XDG_CONFIG_HOME") or "~/.config"),
            *settings.split_paths(recorded.variable("XDG_CONFIG_DIRS") or "/etc/xdg"),
            *("/etc", "/usr/local/etc", "/run/opengl-driver/share"),
            *settings.split_paths(recorded.variable("XDG_DATA_HOME") or "~/.local/share"),
            *settings.split_paths(recorded.variable("XDG_DATA_DIRS") or "/usr/local/share:/usr/share"),
            os.path.join(python_prefix, "share"),
        ]
        places += [os.path.join(root, "vulkan", "icd.d") for root in dict.fromkeys(roots)]
    manifests = []
    for place in places:
        if place.endswith(".json"):
            manifests.append(place)
        else:
            manifests += [os.path.join(place, name) for name in recorded.names_in(place, ending=[".json"])]
    libraries = list(filter(None, map(_library_in, manifests)))
    for library in filter(os.path.isabs, libraries):
        recorded.stamp(library)
    return libraries


def _library_in(manifest: str) -> str | None:
    """Returns the library that a driver's manifest names; None if there is no such manifest."""
    import json

    try:
        library = json.loads(recorded.read_bytes(manifest, 1 << 16))["ICD"]["library_path"]
        return os.path.join(os.path.dirname(manifest), library) if "/" in library else str(library)
    except (ValueError, KeyError, TypeError, RecursionError):
        # An invalid manifest is returned as if it were the library. It then fails to load, and so is reported.
        return manifest if os.path.isfile(manifest) else None
