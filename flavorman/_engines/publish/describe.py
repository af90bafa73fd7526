"""Derives the values of a manifest entry from an artifact's name and its binaries."""

import os
import posixpath
import re
from collections.abc import Iterable
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from flavorman._engines.publish.inspect import Inspection
from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import older
from flavorman._ground.model import platforms
from flavorman._ground.model.conda import ENDINGS, parse_file_name
from flavorman._ground.model.requirements import GpuCode

_VERSION_IN_NAME = re.compile(r"(?:^|[-_])v?([0-9]+(?:\.[0-9]+)+(?:(?:a|b|rc|\.dev|\.post)[0-9]+)*)(?=[-_.+])")
_BUILD_NUMBER_IN_NAME = re.compile(r"-b([0-9]+)-")  # as in llama.cpp's releases


def measured(path: str, inspection: Inspection) -> dict[str, Any]:
    """Returns the keys of an entry that the binaries decide. None and [] mean that a key is left out."""
    found = inspection.survey
    file, first = os.path.basename(path), min(map(posixpath.basename, inspection.libraries))
    gpu_code = [
        registry.accelerator_of(code).libraries.supported_code(first, version_of(file), code) for code in found.gpu_code
    ]
    return {
        "platform": _platform(file, inspection),
        **registry.keys_of(found.requirements._replace(gpu_code=tuple(gpu_code))),
        "glibcxx": found.glibcxx,
        "executable_stack": found.executable_stack,
        "needs": found.needs,
    }


def _platform(file: str, inspection: Inspection) -> str:
    """Returns a wheel's own platform tag, unless the binaries contradict it.

    Otherwise makes a tag from the binaries.
    """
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
    """Returns the version in the name of a wheel, a conda package or another archive, if there is one."""
    try:
        return parse_wheel_filename(file)[1].public
    except (InvalidWheelFilename, ValueError):
        pass
    try:
        return str(Version(parse_file_name(file).version))
    except ValueError:
        match = _VERSION_IN_NAME.search(file) or _BUILD_NUMBER_IN_NAME.search(file)
        return match[1] if match else None


def flavor_of(file: str, inspection: Inspection, keys: dict[str, Any]) -> str:
    """Names a build's flavor after its first accelerator, or else after its processor features.

    `keys` are the keys of its entry, with the corrections applied.
    """
    for accelerator in registry.ACCELERATORS:
        found = inspection.survey.requirements.code_for(accelerator.name)
        toolkit = keys.get(accelerator.name)
        if toolkit:
            return accelerator.entries.flavor_name(GpuCode(accelerator.name, str(toolkit)))
        if found and found.targets:
            flag = f"--{accelerator.name}"
            raise FlavormanError(
                "bad-binary",
                f"{file} has GPU code, but does not show which toolkit version it was built with. Give that with "
                f"{flag}.",
            )
    features = keys.get("cpu_features")
    return str(features[-1]) if features else "cpu"


def runs_on_cpu(inspection: Inspection, library: str) -> bool:
    """Returns whether a GPU build loads with no driver and no toolkit."""
    links = inspection.links_of.get(library)
    return bool(inspection.survey.gpu_code) and links is not None and not any(map(registry.kind_of, links))


def usual_library(name: str, paths: Iterable[str]) -> str | None:
    """Returns the library that is named after the engine, or the only one."""

    def stem(path: str) -> str:
        return posixpath.basename(path).partition(".")[0].removeprefix("lib").lstrip("_").lower()

    libraries = sorted(paths, key=len)
    named = [path for path in libraries if stem(path) == name.replace("-", "_") or stem(path) == name]
    if named:
        return named[0]
    is_one_library = len({stem(path) for path in libraries}) == 1
    return libraries[0] if is_one_library else None


def library_of(name: str, file: str, inspection: Inspection) -> str:
    """Returns the engine's library in an archive. Raises `bad-binary` if it is not evident which one that is."""
    if usual := usual_library(name, inspection.libraries):
        return usual
    some = words.join(sorted(inspection.libraries, key=len)[:8])
    raise FlavormanError("bad-binary", f"{file} holds {some}; say which is the engine with --library.")


def provided_by(file: str, inspection: Inspection) -> list[str]:
    """Lists the libraries that a runtime provides.

    If it has a vendor's known libraries, only those are listed. NVIDIA's wheels also hold helpers that no engine names.
    """
    # A conda package has several links to each library.
    libraries = sorted(inspection.by_soname.values() if file.endswith(ENDINGS) else inspection.libraries)
    of_vendors = [
        path for path in libraries if registry.is_vendor_library(posixpath.basename(path)) and ".alt." not in path
    ]
    return of_vendors or libraries
