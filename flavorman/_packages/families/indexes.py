"""The makers' own indexes of torch, from manifests/packages/pytorch.toml, and what must be taken from them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from flavorman._ground.base import settings
from flavorman._ground.base.versions import older
from flavorman._packages.families.rules import matches, read_data

PYTORCH, AMD = "pytorch", "amd"

_PROJECTS = ("torch", "torchvision", "torchaudio")
_PIN = re.compile(r"([\w-]+)(?:\[[^]]*\])?==[^+]+\+(cpu|cu[0-9]+|rocm[0-9.]+|xpu)")
_FIRST_ROCM_OF_AMDS = "7.9"  # from which AMD's own builds name all three parts of its version


class Index(NamedTuple):
    title: str
    address: str
    variable: str  # that names a mirror
    publishes: Sequence[str]  # shell patterns
    has_a_folder_for_each_flavor: bool = False
    only_as_source: Sequence[str] = ()  # those of its projects that have no wheel
    megabytes_for_a_target: int | None = None  # to download

    @property
    def location(self) -> str:
        return (settings.makers_index(self.variable) or self.address).rstrip("/")


@dataclass(frozen=True)
class TorchSource:
    """Where one flavor of torch and its companions are."""

    index: Index
    flavor: str

    @property
    def root(self) -> str:
        return (
            f"{self.index.location}/{self.flavor}" if self.index.has_a_folder_for_each_flavor else self.index.location
        )

    @property
    def has_dependencies_of_its_own(self) -> bool:
        return self.flavor.startswith(("rocm", "xpu"))

    def page_of(self, project: str) -> str:
        """A project's own page adds no source for any other name, as an extra index would."""
        return f"{self.root}/{project}/"


@cache
def indexes() -> dict[str, Index]:
    return {name: Index(**keys) for name, keys in read_data("pytorch")["indexes"].items()}


def source_of(requirement: str) -> TorchSource | None:
    """Returns None for one that the user's own index serves."""
    pin = _PIN.fullmatch(requirement)
    if not pin or pin[1] not in _PROJECTS:
        return None
    return TorchSource(indexes()[AMD if is_amds(pin[2]) else PYTORCH], pin[2])


def is_amds(flavor: str) -> bool:
    rocm = re.fullmatch(r"rocm([0-9]+\.[0-9]+)\.[0-9]+", flavor)
    return bool(rocm and not older(rocm[1], _FIRST_ROCM_OF_AMDS))


def pages_for(requirements: Iterable[str]) -> list[str]:
    sources = {re.split(r"[\[=]", each)[0]: source_of(each) for each in requirements}
    return [source.page_of(name) for name, source in sources.items() if source]


def is_a_part_of_rocm(distribution: str) -> bool:
    return matches(distribution, ("rocm", "rocm-sdk-*", "amd-*-device-*"))
