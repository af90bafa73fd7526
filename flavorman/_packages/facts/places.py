"""Finds the environments in a folder without running them: a virtual environment's own folder, or an image's root."""

import glob
import os
import re
import sys

from flavorman._packages.facts.environment import Environment

_SITE_NAMES = ("site-packages", "dist-packages")
_DEEPEST = 8  # as in home/user/miniforge3/envs/name/lib/python3.12/site-packages
_NOT_FILES = ("proc", "sys", "dev", "run")
_OF_A_SYSTEM = ("lib", "lib64", "usr/lib", "usr/lib64", "usr/local/lib", "lib/*-linux-*", "usr/lib/*-linux-*")
_OF_TOOLKITS = ("usr/local/cuda*/lib64", "usr/local/cuda*/targets/*/lib", "usr/local/nvidia/lib*", "opt/rocm*/lib")


def is_an_image(folder: str) -> bool:
    has_a_system = any(os.path.isdir(os.path.join(folder, name)) for name in ("usr", "etc", "opt"))
    return has_a_system and not is_an_environment(folder)


def is_an_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))


def environments_under(root: str) -> list[Environment]:
    """Returns one for each Python that has packages there. Nothing can be installed in them."""
    sites_by_python: dict[tuple[str, str], list[str]] = {}
    for site in _sites_under(root):
        steps = os.path.relpath(site, root).split(os.sep)
        version = re.fullmatch(r"python(3\.[0-9]+)t?", steps[-2] if steps[1:] else "")
        prefix = os.path.join(root, *steps[: -3 if steps[-2:-1] and steps[-2].startswith("python") else -2])
        sites_by_python.setdefault((prefix, version[1] if version else ""), []).append(site)
    patterns = (*_OF_TOOLKITS, *_OF_A_SYSTEM) if is_an_image(root) else ()
    folders = [os.path.join(root, each) for pattern in patterns for each in sorted(glob.glob(pattern, root_dir=root))]
    # A link such as usr/local/cuda may lead out of the image, to this machine's own files.
    inside = os.path.join(os.path.realpath(root), "")
    folders = [folder for folder in folders if os.path.realpath(folder).startswith(inside)]
    return [
        Environment(
            executable="",
            version=f"{version or '{}.{}'.format(*sys.version_info)}.0",
            prefix=prefix,
            import_folders=sites,
            site=sites[0],
            image_folders=tuple(folders or [os.path.join(root, "usr", "lib")]) if is_an_image(root) else (),
        )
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
