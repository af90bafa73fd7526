"""Reads the list of libraries that an environment's import hook opens when a package is imported."""

import json
import os
from collections.abc import Iterable
from typing import TypedDict

from flavorman._ground.base import recorded

FILE_NAME = "flavorman-preload.json"
_OTHER_FILES = ("flavorman-preload.pth", "_flavorman_preload.py")
_LARGEST = 1 << 20


class PreloadEntry(TypedDict):
    """The modules whose import triggers the hook for one package, and the libraries that the hook then opens."""

    modules: list[str]
    libraries: list[str]  # relative to the folder of the list


def read(site: str) -> dict[str, PreloadEntry]:
    """Returns a site folder's entries by distribution.

    There are none if the list is damaged or the hook's other files are missing, since nothing is then opened.
    """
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
    """Returns, by distribution and then by soname, the paths that the hook opens.

    Only the first folder with a hook counts, as Python imports only that one.
    """
    for site in sites:
        if listed := read(site):
            return {
                name: {os.path.basename(path): os.path.normpath(os.path.join(site, path)) for path in each["libraries"]}
                for name, each in listed.items()
            }
    return {}
