"""Chooses the version of Python that a project is judged for."""

import os
import re
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from flavorman._ground.base import documents
from flavorman._ground.base.errors import FallbackWarning
from flavorman._packages.facts.environment import Environment
from flavorman._packages.projects.given import ProjectInput

_MINORS = range(8, 30)


def with_version(environment: Environment, version: str) -> Environment:
    """Returns the environment with another version of Python, which need not be installed.

    A version such as 3.12 stands for its newest patch release.
    """
    if version in (environment.version, environment.short_version):
        return environment
    return replace(environment, version=version if version.count(".") == 2 else f"{version}.99", executable="")


def python_for(
    project_input: ProjectInput, allowed: SpecifierSet, environment: Environment, was_named: bool
) -> tuple[Environment, list[FallbackWarning]]:
    """Returns the environment with the Python to judge for, and any warning about that choice.

    That is the Python that the user has named, or else the project's pinned one, or else the environment's. If the
    project does not allow it, the oldest allowed version is used.
    """
    if not was_named and project_input.path and (pinned := _pinned_above(Path(project_input.path))):
        environment = with_version(environment, pinned)
    if environment.version in allowed or not (versions := versions_in(allowed)):
        return environment, []
    oldest = with_version(environment, versions[0])
    message = (
        f"{project_input.label} is for Python {allowed}, so it is judged for {oldest.short_version}. "
        "To choose another version, give --python."
    )
    return oldest, [FallbackWarning("versions-differ", message)]


def versions_in(allowed: SpecifierSet) -> list[str]:
    """Returns one version of each minor release that is allowed."""
    versions = (f"3.{minor}.{patch}" for minor in _MINORS for patch in range(100))
    return list({version.rpartition(".")[0]: version for version in allowed.filter(versions)}.values())


def _pinned_above(file: Path) -> str | None:
    """Returns the version in the nearest .python-version above a file."""
    path = next(filter(os.path.isfile, (folder / ".python-version" for folder in file.parents)), None)
    found = path and re.search(r"(?m)^[^#\d\n]*(3\.\d+(\.\d+)?)", documents.read_text(str(path), "bad-setting"))
    return found[1] if found else None
