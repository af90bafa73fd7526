"""Recognises project files and requirements among the arguments of `check`, and opens them."""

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
    """One thing to check that is not installed: a lock, a pyproject.toml, a requirements file or some requirements."""

    label: str  # as the user wrote it
    path: str | None  # None for requirements that were given on the command line
    extras: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()

    @property
    def is_uv_project_file(self) -> bool:
        """Whether the file belongs to a project that uv can lock."""
        return os.path.basename(self.path or "") in ("uv.lock", "pyproject.toml")

    @property
    def is_a_uv_lock(self) -> bool:
        return bool(self.path and self.path.endswith(("uv.lock", ".py.lock")))

    @property
    def is_a_standard_lock(self) -> bool:
        return bool(re.fullmatch(r"pylock.*\.toml", os.path.basename(self.path or "")))


def projects_among(arguments: Sequence[str]) -> list[ProjectInput]:
    """Returns an input for each file among the arguments, and one more for all the plain requirements together."""
    files = list(map(_file_in, arguments))
    loose = tuple(text for text, file in zip(arguments, files, strict=True) if not file)
    inputs = list(filter(None, files))
    if loose:
        inputs.append(ProjectInput(" ".join(loose), None, requirements=loose))
    return inputs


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
    """Reads all these inputs into one list of requirements."""
    requirements = RequirementList()
    for project_input in projects:
        name = os.path.basename(project_input.path or "")
        if name.endswith((".lock", ".toml")) and name != "pyproject.toml" and not name.startswith("requirements"):
            is_known = project_input.is_a_uv_lock or project_input.is_a_standard_lock
            problem = (
                "is a lock, which --with does not take" if is_known else "is in a format that flavorman does not read"
            )
            raise FlavormanError("bad-lock", f"{project_input.label} {problem}. Export it as a requirements file.")
        if project_input.path and project_input.is_uv_project_file:
            requirements.add_project(project_input.path, project_input.extras)
            requirements.project = project_input.path if len(projects) == 1 else None
            requirements.chosen = project_input.extras
        elif project_input.path:
            requirements.add_file(project_input.path)
        for text in project_input.requirements:
            requirements.add_requirement(text)
    return requirements


class UnresolvedRequirements:
    """Requirements that have no lock, and so are resolved once for each platform."""

    def __init__(self, project_input: ProjectInput, display: Display) -> None:
        self.requires_python, self.left_out = SpecifierSet(), list[str]()
        if project_input.path and project_input.is_uv_project_file:
            project = ProjectFile(project_input.path)
            project_input = project_input._replace(extras=(*project_input.extras, *project.default_groups))
            self.requires_python = project.requires_python
            self.left_out = [name for name in (*project.extras, *project.groups) if name not in project_input.extras]
        self.requirements = requirements_in([project_input])
        self._display = display
        self._resolved: dict[tuple[str, str | None], list[LockedPackage]] = {}

    def resolved_for(self, target: Target, environment: Environment) -> list[LockedPackage]:
        platform = platform_for_uv(target), target.host.os_version
        if platform not in self._resolved:
            self._resolved[platform] = Resolver(self.requirements, environment, self._display).resolve_from_scratch(
                target
            )
        return self._resolved[platform]


def open_input(project_input: ProjectInput, display: Display) -> UvLock | StandardLock | UnresolvedRequirements:
    """Opens an input with the reader for its format."""
    if project_input.path and project_input.is_a_uv_lock:
        return UvLock(project_input.path, project_input.extras)
    if project_input.path and project_input.is_a_standard_lock:
        return StandardLock(project_input.path, project_input.extras)
    return UnresolvedRequirements(project_input, display)
