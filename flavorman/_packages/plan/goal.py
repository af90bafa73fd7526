"""What the planner is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from packaging.specifiers import SpecifierSet


class Purpose(Enum):
    NEWEST = auto()  # the user has asked for the project, so the newest release that serves is wanted
    LEAST_CHANGE = auto()  # it is needed by something else
    FIX = auto()  # it is installed, and must end better than it is, with the least change


@dataclass(frozen=True)
class Goal:
    """What is wanted of one project."""

    project: str
    purpose: Purpose
    versions: SpecifierSet = field(default_factory=SpecifierSet)
    companions: Mapping[str, SpecifierSet] = field(default_factory=dict)  # of torch's, that must come with it
    may_harm: bool = False  # other packages may be left worse off

    @property
    def is_narrowed(self) -> bool:
        """Returns whether the user has ruled some versions out."""
        return bool(self.versions or any(self.companions.values()))
