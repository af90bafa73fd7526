"""A change to an environment, in the words that an installer takes."""

from dataclasses import dataclass, fields

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Change:
    """Its steps are taken in the order of these fields."""

    uninstall: tuple[str, ...] = ()  # names
    install: tuple[str, ...] = ()  # requirements
    evict: tuple[str, ...] = ()  # names that the install brings, and that overwrite another package's files
    reinstall: tuple[str, ...] = ()  # requirements, without their dependencies
    rebuild: tuple[str, ...] = ()  # requirements, from source
    unset: tuple[str, ...] = ()  # variables
    preload: tuple[str, ...] = ()  # packages

    def __or__(self, other: "Change") -> "Change":
        names = [field.name for field in fields(self)]
        return Change(**{name: tuple(dict.fromkeys(getattr(self, name) + getattr(other, name))) for name in names})

    def __bool__(self) -> bool:
        return self != Change()

    @property
    def requirements(self) -> list[str]:
        return [*self.install, *self.reinstall, *self.rebuild]

    @property
    def names(self) -> list[str]:
        """The distributions that it installs or removes."""
        return list(dict.fromkeys([*self.uninstall, *map(name_in, self.requirements), *self.evict]))


def name_in(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
