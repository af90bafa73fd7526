"""Describes the CUDA toolkit files that packages need to compile, from manifests/packages/toolkit_files.toml."""

from collections.abc import Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from flavorman._ground.model.releases import as_version
from flavorman._packages.families.rules import Project, read_data


class ToolkitFile(NamedTuple):
    """A file of the CUDA toolkit, and where to find it. The fields are the keys of toolkit_files.toml."""

    title: str
    places: Sequence[str]  # shell patterns, relative to a toolkit's root
    wheel: Mapping[str, str]  # by CUDA major, the wheel that has the file; other majors do not need it
    # By CUDA major, another wheel whose minor version that wheel must match.
    same_minor_as: Mapping[str, str] = MappingProxyType({})
    variable: Sequence[str] = ("", "")  # a variable that can locate the file, and the text in it that does so
    stops_everything: bool = True  # False if only some operations fail without the file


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
