"""A manifest entry's values, from an artifact's name and its binaries."""

import os
import posixpath
import re
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from flavorman._accelerators.cuda import drivers
from flavorman._accelerators.cuda import libraries as cuda_libraries
from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._base.versions import older
from flavorman._model import platforms
from flavorman._publish.inspect import Inspection

_VERSION_IN_NAME = re.compile(r"(?:^|[-_])v?([0-9]+(?:\.[0-9]+)+(?:(?:a|b|rc|\.dev|\.post)[0-9]+)*)(?=[-_.+])")


def measured(path: str, inspection: Inspection) -> dict[str, Any]:
    """The keys that the binaries decide. None and [] mean that a key is left out."""
    found = inspection.survey
    first = min(map(posixpath.basename, inspection.libraries))
    return {
        "platform": _platform(os.path.basename(path), inspection),
        "cuda": found.cuda,
        "sass": cuda_libraries.supported_sass(first, version_of(os.path.basename(path)), found.sass),
        "ptx": found.ptx,
        "glibcxx": found.glibcxx,
        "needs": found.needs,
    }


def _platform(file: str, inspection: Inspection) -> str:
    """A wheel's own tag, unless the binaries contradict it."""
    found = inspection.survey
    minimum = found.glibc or found.os_version
    tags = file.removesuffix(".whl").rpartition("-")[2] if file.endswith(".whl") else "any"
    try:
        claims = platforms.parse(tags)
    except ValueError:
        claims = ()
    fitting = [claim for claim in claims if claim.os == found.os and found.arch in claim.arches]
    if fitting and not any(older(claim.minimum, minimum) or (minimum and not claim.minimum) for claim in fitting):
        return tags
    return platforms.tag_for(found.os, found.arch, minimum)


def version_of(file: str) -> str | None:
    try:
        return parse_wheel_filename(file)[1].public
    except (InvalidWheelFilename, ValueError):
        match = _VERSION_IN_NAME.search(file)
        return match[1] if match else None


def flavor_of(cuda: str | None, cpu_features: list[str]) -> str:
    return drivers.flavor_name(cuda) if cuda else cpu_features[-1] if cpu_features else "cpu"


def library_of(name: str, file: str, inspection: Inspection) -> str:
    def stem(path: str) -> str:
        return posixpath.basename(path).partition(".")[0].removeprefix("lib").lower()

    libraries = sorted(inspection.libraries, key=len)
    named = [path for path in libraries if stem(path) == name.replace("-", "_") or stem(path) == name]
    if named or len({stem(path) for path in libraries}) == 1:
        return (named or libraries)[0]
    raise FlavormanError(
        "bad-binary", f"{file} holds {words.join(libraries[:8])}; say which is the engine with --library."
    )


def provided_by(inspection: Inspection) -> list[str]:
    """NVIDIA's wheels also hold helpers that no engine names."""
    libraries = sorted(inspection.libraries)
    of_cuda = [
        path for path in libraries if cuda_libraries.is_cuda_family(posixpath.basename(path)) and ".alt." not in path
    ]
    return of_cuda or libraries
