"""What was asked for, and by whom, so that a message can say what to change."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._base.errors import FlavormanError
from flavorman._base.versions import major


class Wish(NamedTuple):
    value: str
    source: str  # a flag, a variable or "the program"


class Bound(NamedTuple):
    specifier: SpecifierSet
    source: str

    def __str__(self) -> str:
        return f"{self.specifier} (from {self.source})"


@dataclass(frozen=True)
class Request:
    bounds: tuple[Bound, ...] = ()
    flavor: Wish | None = None
    gpu_required_by: str | None = None

    def bound_against(self, version: Version) -> Bound | None:
        return next((b for b in self.bounds if not b.specifier.contains(version, prereleases=True)), None)

    def names_a_prerelease(self) -> bool:
        return any(
            re.search(r"[0-9][._-]?(a|b|c|rc|alpha|beta|pre|preview|dev)", clause.version.split("+")[0], re.IGNORECASE)
            for bound in self.bounds
            for clause in bound.specifier
            if clause.operator != "!="
        )

    def pins_a_version(self) -> bool:
        return any(
            clause.operator in ("==", "===") and not clause.version.endswith("*")
            for bound in self.bounds
            for clause in bound.specifier
        )


def parse_bound(text: str, source: str) -> Bound:
    text = text.strip()
    try:
        return Bound(SpecifierSet(text if text[:1] in "<>=!~" else f"=={text}"), source)
    except ValueError:
        raise FlavormanError(
            "bad-setting", f"'{text}' (from {source}) is not a version or a specifier such as 1.9.1 or >=1.9,<2."
        ) from None


def flavors_meant(asked: str, on_offer: Sequence[tuple[str, str | None]]) -> set[str]:
    """Which of the (flavor, CUDA version) pairs a forced flavor names. Other loaders' spellings work too."""
    names = {flavor for flavor, _ in on_offer}
    whole = asked.strip().lower()
    without_target = whole.partition("/")[0]
    plain = re.sub(r"[-_]?mkl$", "", without_target) or "cpu"
    for spelling in (whole, without_target, plain):
        if spelling in names:
            return {spelling}
    family = re.fullmatch(r"cu([0-9]{1,2})", plain)
    return {flavor for flavor, cuda in on_offer if family and cuda and major(cuda) == int(family[1])}
