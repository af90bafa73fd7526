"""Decides where an install goes, and checks that Python would find it there and that there is room."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import takewhile

from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._packages.apply.installers import pip_for
from flavorman._packages.facts.environment import Environment
from flavorman._packages.model.inventory import Inventory

_UNPACKED_PER_DOWNLOADED = 2  # a wheel of libraries unpacks to about twice its size


def site_for(environment: Environment, inventory: Inventory, names: Iterable[str]) -> str:
    """Returns the folder to install these distributions in.

    That is the user's own site folder if one of them is there already, or if pip is set to install there.
    """
    user_site = environment.user_site
    if not user_site or environment.is_virtual:
        return environment.site
    is_there = any(inventory.by_name[name].site == user_site for name in names if name in inventory.by_name)
    return user_site if is_there or _is_pip_set_to_user(environment, inventory) else environment.site


def is_writable(site: str) -> bool:
    return os.access(_nearest_that_exists(site), os.W_OK)


def require_no_hiding_copy(modules: Iterable[str], environment: Environment, site: str, going: Iterable[str]) -> None:
    """Raises an error if Python would import another copy of one of these modules than the one in `site`.

    `going` are the paths that the change removes.
    """
    is_user_site = site == environment.user_site
    # Python lists the user's folder only once it exists, and then just before the environment's.
    last = [site, environment.site] if is_user_site else [site]
    earlier = list(takewhile(lambda folder: folder not in last, environment.import_folders))
    gone = tuple(going)
    for name in modules:
        spec = PathFinder.find_spec(name, earlier)
        if spec and spec.origin and not spec.origin.startswith(gone):
            copy = os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin
            folder = os.path.dirname(copy)
            named = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
            advice = f"Take {folder} off PYTHONPATH" if folder in named else "Remove or rename that copy"
            message = f"Python would go on importing {copy}, which comes before {site}. {advice}, and try again."
            raise FlavormanError("install-failed", message)


def warnings_about_room(site: str, download_size: int | None) -> list[FallbackWarning]:
    """Warns if the disk seems too full for the install.

    This is not an error, since the size is an estimate. A disk that does fill up stops the install with no change.
    """
    needed, free = _UNPACKED_PER_DOWNLOADED * (download_size or 0), _free_at(site)
    message = (
        f"This needs about {words.size(needed)} of disk space at {site}, where {words.size(free)} is free. The "
        "replaced packages are kept for --undo, so they free no space."
    )
    return [FallbackWarning("disk-space", message)] if needed > free else []


def folder_for_downloads(beside: str, download_size: int | None) -> str:
    """Returns the usual temporary folder, or `beside` if the usual one is too small, as /tmp often is."""
    usual = tempfile.gettempdir()
    is_too_small = _free_at(usual) < _UNPACKED_PER_DOWNLOADED * (download_size or 0)
    return beside if is_too_small and _free_at(beside) > _free_at(usual) else usual


def _is_pip_set_to_user(environment: Environment, inventory: Inventory) -> bool:
    pip, listed = pip_for(environment, inventory), ""
    if pip:
        with suppress(OSError, subprocess.SubprocessError):
            command, variables = [*pip.command(os.devnull), "config", "list"], os.environ | pip.variables()
            listed = subprocess.check_output(
                command, env=variables, stderr=subprocess.DEVNULL, timeout=settings.probe_timeout(), errors="replace"
            )
    values = dict(re.findall(r"(?m)^(\S+)\.user='(\w+)'", listed))
    value = next((values[source] for source in (":env:", "install", "global") if source in values), "")
    return value.lower() in ("1", "y", "yes", "t", "true", "on")


def _free_at(path: str) -> int:
    return shutil.disk_usage(_nearest_that_exists(path)).free


def _nearest_that_exists(path: str) -> str:
    while not os.path.exists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path
