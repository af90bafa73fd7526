"""Defines what the planner is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from packaging.specifiers import SpecifierSet


class Purpose(Enum):
    """Why a project is wanted, which decides how its releases are ranked."""

    NEWEST = auto()  # the user has asked for the project, so the newest suitable release is wanted
    LEAST_CHANGE = auto()  # another package needs the project
    FIX = auto()  # the project is installed, and must be improved with the least change


@dataclass(frozen=True)
class Goal:
    """What is wanted of one project."""

    project: str
    purpose: Purpose
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    companions: Mapping[str, SpecifierSet] = field(default_factory=dict)  # torch's companions that must come too
    may_harm: bool = False  # other packages may be left worse off

    @property
    def is_narrowed(self) -> bool:
        """Whether the user has ruled some versions out."""
        return bool(self.versions or any(self.companions.values()))
