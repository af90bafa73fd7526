"""Finds the environments and the wheels in a folder. Nothing in an image is run."""

import glob
import os
import re
import sys
from dataclasses import replace

from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.facts.environment import Environment, environment_of

_SITE_NAMES = ("site-packages", "dist-packages")
_DEEPEST = 8  # as in home/user/miniforge3/envs/name/lib/python3.12/site-packages
_NOT_FILES = ("proc", "sys", "dev", "run")


def environments_at(folder: str) -> list[Environment]:
    """Finds those that a folder is or holds: as an environment, a project with a .venv, a prefix or an image."""
    for prefix in (folder, os.path.join(folder, ".venv")):
        if any(os.path.exists(os.path.join(prefix, name)) for name in ("pyvenv.cfg", "conda-meta")):
            try:
                return [environment_of(prefix)]
            except FlavormanError:  # it is another machine's, or its Python has gone
                return _environments_under(prefix)
    if any(os.path.isdir(os.path.join(folder, name)) for name in ("usr", "opt")):
        return [replace(each, image=folder) for each in _environments_under(folder)]
    return _environments_under(folder) if glob.glob("lib*/python3*/*-packages", root_dir=folder) else []


def wheels_in(folder: str, at_any_depth: bool) -> list[str]:
    names = glob.glob("**/*.whl" if at_any_depth else "*.whl", root_dir=folder, recursive=True)
    return sorted(os.path.join(folder, name) for name in names)


def _environments_under(root: str) -> list[Environment]:
    """Returns one for each Python that has packages there. Nothing can be installed in them."""
    sites_by_python: dict[tuple[str, str], list[str]] = {}
    for site in _sites_under(root):
        steps = os.path.relpath(site, root).split(os.sep)
        version = re.fullmatch(r"python(3\.[0-9]+)t?", steps[-2] if steps[1:] else "")
        prefix = os.path.join(root, *steps[: -3 if steps[-2:-1] and steps[-2].startswith("python") else -2])
        sites_by_python.setdefault((prefix, version[1] if version else ""), []).append(site)
    ours = "{}.{}".format(*sys.version_info)
    return [
        Environment("", f"{version or ours}.0", prefix, import_folders=sites, site=sites[0])
        for (prefix, version), sites in sites_by_python.items()
    ]


def _sites_under(root: str) -> list[str]:
    sites = []
    for folder, subfolders, _ in os.walk(root):
        depth = 0 if folder == root else os.path.relpath(folder, root).count(os.sep) + 1
        found = [name for name in subfolders if name in _SITE_NAMES and not os.path.islink(os.path.join(folder, name))]
        sites += [os.path.join(folder, name) for name in found]
        left_out = {*found, *(_NOT_FILES if depth == 0 else ()), *(["pkgs"] if "conda-meta" in subfolders else ())}
        subfolders[:] = sorted(set(subfolders) - left_out) if depth + 1 < _DEEPEST else []
    return sites
