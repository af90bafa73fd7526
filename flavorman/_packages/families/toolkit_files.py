"""The CUDA toolkit's files that a package needs to compile, from manifests/packages/toolkit_files.toml."""

from collections.abc import Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from flavorman._ground.model.releases import as_version
from flavorman._packages.families.rules import Project, read_data


class ToolkitFile(NamedTuple):
    title: str
    places: Sequence[str]  # shell patterns, from a toolkit's root
    wheel: Mapping[str, str]  # that has it, by CUDA major. Under any other major it is not needed
    same_minor_as: Mapping[str, str] = MappingProxyType({})  # a wheel whose release that one must have
    variable: Sequence[str] = ("", "")  # that can name its place, and the text by which it does
    stops_everything: bool = True  # without it, and not only some operations


@cache
def toolkit_files() -> dict[str, ToolkitFile]:
    return {name: ToolkitFile(**keys) for name, keys in read_data("toolkit_files").items()}


def needed_by(project: Project, version: str) -> list[ToolkitFile]:
    parsed = as_version(version)
    return [
        toolkit_files()[name]
        for name, releases in project.needs_files.items()
        if parsed and SpecifierSet(releases).contains(parsed, prereleases=True)
    ]
