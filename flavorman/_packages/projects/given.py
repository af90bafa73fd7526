"""Tells a project's files and requirements from the other things that `check` takes, and opens them."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._packages.facts.environment import Environment
from flavorman._packages.model.target import Target
from flavorman._packages.projects.locked import LockedPackage
from flavorman._packages.projects.project_file import ProjectFile
from flavorman._packages.projects.pylock import StandardLock
from flavorman._packages.projects.requirements import RequirementList
from flavorman._packages.projects.resolving import Resolver, platform_for_uv
from flavorman._packages.projects.uv_lock import UvLock

_WITH_EXTRAS = re.compile(r"(.*)\[([\w., -]*)\]")


class ProjectInput(NamedTuple):
    label: str  # as the user wrote it
    path: str | None  # None for requirements that stand on the command line
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    @property
    def is_uvs(self) -> bool:
        """Returns whether it is a file of a project that uv can lock."""
        return os.path.basename(self.path or "") in ("uv.lock", "pyproject.toml")

    @property
    def is_a_uv_lock(self) -> bool:
        return bool(self.path and self.path.endswith(("uv.lock", ".py.lock")))

    @property
    def is_a_standard_lock(self) -> bool:
        return bool(re.fullmatch(r"pylock.*\.toml", os.path.basename(self.path or "")))


def projects_among(given: Sequence[str]) -> list[ProjectInput]:
    """All the requirements among them are taken together."""
    files = list(map(_file_in, given))
    loose = tuple(text for text, file in zip(given, files, strict=True) if not file)
    return [*filter(None, files), *([ProjectInput(" ".join(loose), None, requirements=loose)] if loose else [])]


def _file_in(text: str) -> ProjectInput | None:
    with_extras = None if os.path.exists(text) else _WITH_EXTRAS.fullmatch(text)
    path = os.path.expanduser(with_extras[1] if with_extras else text)
    if not os.path.exists(path) or os.path.isdir(path) or path.endswith(".whl"):
        if text.endswith((".txt", ".toml", ".lock")):
            raise FlavormanError("unknown-package", f"{text} does not exist.")
        return None
    extras = tuple(filter(None, map(str.strip, with_extras[2].split(",")))) if with_extras else ()
    return ProjectInput(text, os.path.abspath(path), extras)


def requirements_in(projects: Sequence[ProjectInput]) -> RequirementList:
    """Reads them all into one set of requirements."""
    requirements = RequirementList()
    for given in projects:
        name = os.path.basename(given.path or "")
        if name.endswith((".lock", ".toml")) and name != "pyproject.toml" and not name.startswith("requirements"):
            is_known = given.is_a_uv_lock or given.is_a_standard_lock
            problem = (
                "is a lock, which --with does not take" if is_known else "is in a format that flavorman does not read"
            )
            raise FlavormanError("bad-lock", f"{given.label} {problem}. Export it as a requirements file.")
        if given.path and given.is_uvs:
            requirements.add_project(given.path, given.extras)
            requirements.project, requirements.chosen = given.path if len(projects) == 1 else None, given.extras
        elif given.path:
            requirements.add_file(given.path)
        for text in given.requirements:
            requirements.add_requirement(text)
    return requirements


class UnresolvedRequirements:
    """Requirements, which are resolved once for each platform."""

    def __init__(self, given: ProjectInput, display: Display) -> None:
        self.requires_python, self.left_out = SpecifierSet(), list[str]()
        if given.path and given.is_uvs:
            project = ProjectFile(given.path)
            given = given._replace(extras=(*given.extras, *project.default_groups))
            self.requires_python = project.requires_python
            self.left_out = [name for name in (*project.extras, *project.groups) if name not in given.extras]
        self.requirements = requirements_in([given])
        self._display = display
        self._resolved: dict[tuple[str, str | None], list[LockedPackage]] = {}

    def resolved_for(self, target: Target, environment: Environment) -> list[LockedPackage]:
        platform = platform_for_uv(target), target.host.os_version
        if platform not in self._resolved:
            self._resolved[platform] = Resolver(self.requirements, environment, self._display).afresh(target)
        return self._resolved[platform]


def opened(given: ProjectInput, display: Display) -> UvLock | StandardLock | UnresolvedRequirements:
    if given.path and given.is_a_uv_lock:
        return UvLock(given.path, given.extras)
    if given.path and given.is_a_standard_lock:
        return StandardLock(given.path, given.extras)
    return UnresolvedRequirements(given, display)
