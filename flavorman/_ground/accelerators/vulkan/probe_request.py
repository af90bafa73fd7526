"""The question to Vulkan's drivers, and what its answer depends on. With no driver on the machine, there is none."""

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
    variables: list[Watch] = [("variables", start) for start in _VARIABLES]
    if os == "windows":
        return [*variables, ("kernel fact", r"Control\Video")]
    return [*variables, *(("devices", start) for start in _NODES)] if os == "linux" else []


def on_linux(python_prefix: str) -> "ProbeRequest | None":
    drivers = _drivers(python_prefix)
    return (_PROBE, (LOADERS["linux"], tuple(dict.fromkeys(drivers)), ())) if drivers else None


def on_windows(system_folder: str) -> "ProbeRequest | None":
    """By full path: a DLL of this name on PATH is not the system's."""
    loader = os.path.join(system_folder, LOADERS["windows"])
    return (_PROBE, (loader, (), ())) if recorded.is_file(loader) else None


def holding(question: "ProbeRequest", libraries: list[str]) -> "ProbeRequest":
    """Returns the same question, for a child that first loads these libraries."""
    return _PROBE, (*question[1][:2], tuple(libraries))


def one_by_one(question: "ProbeRequest") -> "list[tuple[str, ProbeRequest]]":
    """Returns each driver, with the question that asks it alone and with no loader."""
    _, drivers, held = question[1]
    return [(driver, (_PROBE, ("", (driver,), held))) for driver in drivers]


def named_by_the_user() -> str | None:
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
        names = [""] if place.endswith(".json") else recorded.names_in(place, ending=[".json"])
        manifests += [os.path.join(place, name) if name else place for name in names]
    libraries = list(filter(None, map(_library_in, manifests)))
    for library in filter(os.path.isabs, libraries):
        recorded.stamp(library)
    return libraries


def _library_in(manifest: str) -> str | None:
    import json

    try:
        library = json.loads(recorded.read_bytes(manifest, 1 << 16))["ICD"]["library_path"]
        return os.path.join(os.path.dirname(manifest), library) if "/" in library else str(library)
    except (ValueError, KeyError, TypeError, RecursionError):
        return manifest if os.path.isfile(manifest) else None  # which then fails to load, and so is told of
