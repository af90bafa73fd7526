"""Describes a change to an environment, as the names and requirements that an installer accepts."""

from dataclasses import dataclass, fields

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Change:
    """The steps that change an environment. They are carried out in the order of these fields."""

    uninstall: tuple[str, ...] = ()  # distribution names
    install: tuple[str, ...] = ()  # requirements
    # Distributions to remove after the install, which adds them over another package's files.
    evict: tuple[str, ...] = ()
    reinstall: tuple[str, ...] = ()  # requirements to install again, without their dependencies
    rebuild: tuple[str, ...] = ()  # requirements to build from source
    unset: tuple[str, ...] = ()  # environment variables
    preload: tuple[str, ...] = ()  # packages whose libraries must be opened before the import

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
        """The names of the distributions that the change installs or removes."""
        return list(dict.fromkeys([*self.uninstall, *map(name_in, self.requirements), *self.evict]))


def name_in(requirement: str) -> str:
    """Returns the canonical distribution name in a requirement string."""
    return canonicalize_name(Requirement(requirement).name)
