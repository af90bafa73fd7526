"""Finds the system's libraries in an unpacked container image."""

import glob
import os

from flavorman._ground.base import recorded

_SYSTEM_FOLDERS = ("lib", "lib64", "usr/lib", "usr/lib64", "usr/local/lib", "lib/*-linux-*", "usr/lib/*-linux-*")
_TOOLKIT_FOLDERS = ("usr/local/cuda*/lib64", "usr/local/cuda*/targets/*/lib", "usr/local/nvidia/lib*", "opt/rocm*/lib")
_MOST_LINKS = 40


def library_folders(root: str) -> list[str]:
    """Lists the folders that the image's loader searches.

    Toolkits' folders count, since images put them on the loader path.
    """
    folders = []
    for name in ("etc/ld.so.conf", *sorted(glob.glob("etc/ld.so.conf.d/*.conf", root_dir=root))):
        text = os.fsdecode(recorded.read_bytes(resolve_in_image(root, os.path.join(root, name)), 1 << 16))
        folders += [line.partition("#")[0].strip().lstrip("/") for line in text.splitlines() if line.startswith("/")]
    folders += [
        each for pattern in (*_TOOLKIT_FOLDERS, *_SYSTEM_FOLDERS) for each in sorted(glob.glob(pattern, root_dir=root))
    ]
    return [os.path.join(root, folder) for folder in dict.fromkeys([*folders, "usr/lib"])]


def resolve_in_image(root: str, path: str) -> str:
    """Resolves a path's symbolic links as if `root` were `/`, so that none leads to this machine's own files."""
    inner = os.path.relpath(path, root) if path.startswith(os.path.join(root, "")) else path
    remaining = inner.split(os.sep)
    resolved: list[str] = []
    links_followed = 0
    while remaining:
        step = remaining.pop(0)
        place = os.path.join(root, *resolved, step)
        if step == os.pardir:
            resolved = resolved[:-1]
        elif step in ("", os.curdir):
            continue
        elif not os.path.islink(place):
            resolved.append(step)
        else:
            links_followed += 1
            if links_followed > _MOST_LINKS:
                return root
            target = os.readlink(place)
            remaining = [*target.split("/"), *remaining]
            if target.startswith("/"):
                resolved = []
    return os.path.join(root, *resolved)
