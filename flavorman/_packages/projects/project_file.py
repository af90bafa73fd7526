"""Reads what a pyproject.toml says about its dependencies."""

import os
from collections.abc import Iterator
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from flavorman._packages.projects.lock_file import LockFile


class ProjectFile(LockFile):
    """A pyproject.toml."""

    @property
    def tells_its_dependencies(self) -> bool:
        """Whether the file lists the dependencies. If it does not, only building the project could tell them."""
        return "project" in self.data and "dependencies" not in self.value(list, "project", "dynamic")

    @property
    def requires_python(self) -> SpecifierSet:
        try:
            return SpecifierSet(self.value(str, "project", "requires-python"))
        except InvalidSpecifier as error:
            self.refuse(f"{error}. It needs an operator, as in '>=3.11'", "requires-python")

    @property
    def extras(self) -> list[str]:
        return list(self.value(dict, "project", "optional-dependencies"))

    @property
    def groups(self) -> list[str]:
        return list(self.value(dict, "dependency-groups"))

    @property
    def default_groups(self) -> list[str]:
        """The groups that `uv sync` installs unless it is told otherwise."""
        settings = self.value(dict, "tool", "uv")
        if settings.get("default-groups") == "all":
            return self.groups
        return list(self.value(list, "tool", "uv", "default-groups")) if "default-groups" in settings else ["dev"]

    def requirements(self, chosen: tuple[str, ...]) -> Iterator[Any]:
        """Yields the project's own requirements, and those of the chosen extras and groups."""
        yield from self.value(list, "project", "dependencies")
        for extra in chosen:
            yield from self.value(list, "project", "optional-dependencies", extra)
        if "dev" in chosen:
            yield from self.value(list, "tool", "uv", "dev-dependencies")
        groups = list(chosen)
        for group in groups:  # The list grows as groups include others.
            for entry in self.value(list, "dependency-groups", group):
                if not isinstance(entry, dict):
                    yield entry
                elif str(entry.get("include-group")) not in groups:
                    groups.append(str(entry.get("include-group")))


def project_in(folder: str) -> ProjectFile | None:
    path = os.path.join(folder, "pyproject.toml")
    return ProjectFile(path) if os.path.isfile(path) else None
