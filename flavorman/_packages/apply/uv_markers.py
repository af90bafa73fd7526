"""Builds the markers that limit a change in a uv project to the platform and the Pythons that it was planned for.

uv locks for every platform and every Python that a project allows, and a GPU build exists for only some of them.
"""

from collections.abc import Iterable
from typing import NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from flavorman._packages.facts.release import Release
from flavorman._packages.model.target import Target

_OPPOSITES = {"==": "!=", ">=": "<", "<": ">="}
_MINORS = range(6, 30)


class PlatformMarker(NamedTuple):
    """An environment marker for one platform and a range of Pythons."""

    clauses: list[tuple[str, str, str]]  # a variable, an operator and a value

    def here(self, within: object = None) -> str:
        """Returns the marker's text. `within` is another marker that must hold too."""
        ours = " and ".join(f"{name} {operator} '{value}'" for name, operator, value in self.clauses)
        return ours if not within or self.is_same_as(within) else _both(within, ours)

    def elsewhere(self, within: object = None) -> str:
        """Returns the text of the opposite marker. `within` is another marker that must hold too."""
        others = " or ".join(f"{name} {_OPPOSITES[operator]} '{value}'" for name, operator, value in self.clauses)
        return _both(within, f"({others})") if within else others

    def is_same_as(self, marker: object) -> bool:
        """Returns whether `marker` is this same marker, as an earlier change has written it.

        Its requirement then applies to no other platform.
        """
        return bool(marker) and Marker(str(marker)) == Marker(self.here())


def platform_marker_for(target: Target, releases: Iterable[Release], requires_python: str) -> PlatformMarker:
    """Returns the marker for the target's platform, and for its Python and any later ones that the releases support.

    Limits on Python that the project's own `requires-python` already sets are left out.
    """
    markers, allowed = target.markers, SpecifierSet(requires_python)
    minors = [minor for minor in _MINORS if f"3.{minor}.99" in allowed or f"3.{minor}" in allowed]
    own = int(markers["python_version"].partition(".")[2])
    limits = [SpecifierSet(release.python) for release in releases]
    too_new = [minor for minor in minors if minor > own and not all(f"3.{minor}" in limit for limit in limits)]
    clauses = [(name, "==", markers[name]) for name in ("sys_platform", "platform_machine")]
    if any(minor < own for minor in minors):
        clauses.append(("python_version", ">=", f"3.{own}"))
    if too_new:
        clauses.append(("python_version", "<", f"3.{too_new[0]}"))
    return PlatformMarker(clauses)


def _both(first: object, second: str) -> str:
    text = str(first).replace('"', "'")
    return f"({text}) and {second}" if " or " in text else f"{text} and {second}"
