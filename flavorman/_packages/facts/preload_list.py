"""Reads the list of libraries that an environment opens for a package as it is imported."""

import json
import os
from collections.abc import Iterable
from typing import TypedDict

from flavorman._ground.base import recorded

FILE_NAME = "flavorman-preload.json"
_OTHER_FILES = ("flavorman-preload.pth", "_flavorman_preload.py")
_LARGEST = 1 << 20


class PreloadEntry(TypedDict):
    modules: list[str]
    libraries: list[str]  # relative to the folder of the list


def read(site: str) -> dict[str, PreloadEntry]:
    """Returns them by distribution. A list that is damaged, or that nothing calls, opens nothing."""
    try:
        packages = json.loads(recorded.read_bytes(os.path.join(site, FILE_NAME), _LARGEST))["packages"]
        listed = {
            name: PreloadEntry(modules=list(map(str, each["modules"])), libraries=list(map(str, each["libraries"])))
            for name, each in packages.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
    return listed if all(recorded.is_file(os.path.join(site, name)) for name in _OTHER_FILES) else {}


def opened_first_in(sites: Iterable[str]) -> dict[str, dict[str, str]]:
    """Returns, for each distribution, the paths by soname. Python imports only the first folder's hook."""
    for site in sites:
        if listed := read(site):
            return {
                name: {os.path.basename(path): os.path.normpath(os.path.join(site, path)) for path in each["libraries"]}
                for name, each in listed.items()
            }
    return {}
