"""Defines the request for an engine. Each part records who set it, so that a message can say what to change."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import Version

from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.export_note import ExportNote

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_BEFORE_A_BUILD_NUMBER = re.compile(r"([<>=]\s*)[bB](?=[0-9])")  # llama.cpp's users write 7880 as b7880


class Setting(NamedTuple):
    """A value, and where it was set."""

    value: str
    set_by: str  # a flag, a variable or "the program"


class VersionLimit(NamedTuple):
    """A version specifier such as `>=1.9,<2`, and where it was set."""

    specifier: "SpecifierSet"
    set_by: str

    def __str__(self) -> str:
        return f"{self.specifier} (from {self.set_by})"


class Request(NamedTuple):
    """Everything that flags, variables, the program's arguments and a parent process ask of one engine."""

    name: str
    version_limits: tuple[VersionLimit, ...] = ()
    flavor: Setting | None = None
    gpu_required_by: str | None = None
    manifest: str | None = None
    lock: Setting | None = None
    override: tuple[str, ...] = ()  # the entries of <ENGINE>_LIBRARY_PATH, as the user set it
    inherited: ExportNote = ExportNote()
    to_repeat: ExportNote = ExportNote()  # what a child process needs to make the same request

    def limit_excluding(self, version: Version) -> VersionLimit | None:
        """Returns the first version limit that excludes this version, if any does."""
        return next(
            (limit for limit in self.version_limits if not limit.specifier.contains(version, prereleases=True)), None
        )

    def names_a_prerelease(self) -> bool:
        return any(
            re.search(r"[0-9][._-]?(a|b|c|rc|alpha|beta|pre|preview|dev)", clause.version.split("+")[0], re.IGNORECASE)
            for limit in self.version_limits
            for clause in limit.specifier
            if clause.operator != "!="
        )

    def pins_a_version(self) -> bool:
        return any(
            clause.operator in ("==", "===") and not clause.version.endswith("*")
            for limit in self.version_limits
            for clause in limit.specifier
        )


def parse_version_limit(text: str, set_by: str) -> VersionLimit:
    """Parses a version or a specifier. A bare version means exactly that version."""
    from packaging.specifiers import SpecifierSet

    text = text.strip()
    clauses = text if not text or text.startswith(tuple("<>=!~")) else f"=={text}"
    try:
        return VersionLimit(SpecifierSet(_BEFORE_A_BUILD_NUMBER.sub(r"\1", clauses)), set_by)
    except ValueError:
        raise FlavormanError(
            "bad-setting", f"'{text}' (from {set_by}) is not a version or a specifier such as 1.9.1 or >=1.9,<2."
        ) from None


def flavors_meant(asked: str, available: Sequence[tuple[str, Sequence[str]]]) -> set[str]:
    """Returns the available flavors that a forced flavor refers to. Other loaders' spellings work too.

    Each available flavor comes with the names of its families, as `cu124` does with `cu12`.
    """
    names = {flavor for flavor, _ in available}
    whole = asked.strip().lower()
    without_target = whole.partition("/")[0]
    plain = re.sub(r"[-_]?mkl$", "", without_target) or "cpu"
    for spelling in (whole, without_target, plain):
        if spelling in names:
            return {spelling}
    return {flavor for flavor, families in available if plain in families}
