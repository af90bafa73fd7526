"""Finds the environments and the wheels in a folder. Nothing in a container image is run."""

import glob
import os
import re
import sys
from dataclasses import replace

from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.facts.environment import Environment, environment_of

_SITE_NAMES = ("site-packages", "dist-packages")
_DEEPEST = 8  # as in home/user/miniforge3/envs/name/lib/python3.12/site-packages
_VIRTUAL_FOLDERS = ("proc", "sys", "dev", "run")


def environments_at(folder: str) -> list[Environment]:
    """Finds the environments in a folder, which may be an environment, a project with a .venv, a prefix or an image."""
    for prefix in (folder, os.path.join(folder, ".venv")):
        if any(os.path.exists(os.path.join(prefix, name)) for name in ("pyvenv.cfg", "conda-meta")):
            try:
                return [environment_of(prefix)]
            except FlavormanError:  # The environment is another machine's, or its Python is missing.
                return _environments_under(prefix)
    if any(os.path.isdir(os.path.join(folder, name)) for name in ("usr", "opt")):
        return [replace(each, image=folder) for each in _environments_under(folder)]
    return _environments_under(folder) if glob.glob("lib*/python3*/*-packages", root_dir=folder) else []


def wheels_in(folder: str, at_any_depth: bool) -> list[str]:
    names = glob.glob("**/*.whl" if at_any_depth else "*.whl", root_dir=folder, recursive=True)
    return sorted(os.path.join(folder, name) for name in names)


def _environments_under(root: str) -> list[Environment]:
    """Returns a read-only environment for each Python that has packages under a folder."""
    sites_by_python: dict[tuple[str, str], list[str]] = {}
    for site in _sites_under(root):
        steps = os.path.relpath(site, root).split(os.sep)
        parent = steps[-2] if len(steps) > 1 else ""
        version = re.fullmatch(r"python(3\.[0-9]+)t?", parent)
        # A prefix holds lib/python3.12/site-packages, or Lib/site-packages on Windows.
        depth_in_prefix = 3 if parent.startswith("python") else 2
        prefix = os.path.join(root, *steps[:-depth_in_prefix])
        sites_by_python.setdefault((prefix, version[1] if version else ""), []).append(site)
    own_version = "{}.{}".format(*sys.version_info)
    return [
        Environment("", f"{version or own_version}.0", prefix, import_folders=sites, site=sites[0])
        for (prefix, version), sites in sites_by_python.items()
    ]


def _sites_under(root: str) -> list[str]:
    sites = []
    for folder, subfolders, _ in os.walk(root):
        depth = 0 if folder == root else os.path.relpath(folder, root).count(os.sep) + 1
        found = [name for name in subfolders if name in _SITE_NAMES and not os.path.islink(os.path.join(folder, name))]
        sites += [os.path.join(folder, name) for name in found]
        left_out = set(found)
        if depth == 0:
            left_out.update(_VIRTUAL_FOLDERS)
        if "conda-meta" in subfolders:
            left_out.add("pkgs")  # conda's cache of packages
        subfolders[:] = sorted(set(subfolders) - left_out) if depth + 1 < _DEEPEST else []
    return sites
