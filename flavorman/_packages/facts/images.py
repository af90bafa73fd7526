"""The system's libraries in an unpacked container image."""

import glob
import os

from flavorman._ground.base import recorded

_OF_A_SYSTEM = ("lib", "lib64", "usr/lib", "usr/lib64", "usr/local/lib", "lib/*-linux-*", "usr/lib/*-linux-*")
_OF_TOOLKITS = ("usr/local/cuda*/lib64", "usr/local/cuda*/targets/*/lib", "usr/local/nvidia/lib*", "opt/rocm*/lib")
_MOST_LINKS = 40


def library_folders(root: str) -> list[str]:
    """Lists where its loader looks. Toolkits' folders count, since images put them on the loader path."""
    folders = []
    for name in ("etc/ld.so.conf", *sorted(glob.glob("etc/ld.so.conf.d/*.conf", root_dir=root))):
        text = os.fsdecode(recorded.read_bytes(as_it_is_there(root, os.path.join(root, name)), 1 << 16))
        folders += [line.partition("#")[0].strip().lstrip("/") for line in text.splitlines() if line.startswith("/")]
    folders += [
        each for pattern in (*_OF_TOOLKITS, *_OF_A_SYSTEM) for each in sorted(glob.glob(pattern, root_dir=root))
    ]
    return [os.path.join(root, folder) for folder in dict.fromkeys([*folders, "usr/lib"])]


def as_it_is_there(root: str, path: str) -> str:
    """Follows links as they lead inside the image, and never to this machine's own files."""
    inner = os.path.relpath(path, root) if path.startswith(os.path.join(root, "")) else path
    waiting, done, links = inner.split(os.sep), list[str](), 0
    while waiting:
        step = waiting.pop(0)
        place = os.path.join(root, *done, step)
        if step == os.pardir:
            done = done[:-1]
        elif step in ("", os.curdir):
            continue
        elif not os.path.islink(place):
            done.append(step)
        elif (links := links + 1) > _MOST_LINKS:
            return root
        else:
            target = os.readlink(place)
            waiting, done = [*target.split("/"), *waiting], [] if target.startswith("/") else done
    return os.path.join(root, *done)
