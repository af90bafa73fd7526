"""Describes the GPU vendors' own indexes of torch, and which requirements must come from them.

The data is in manifests/packages/pytorch.toml.
"""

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
_FIRST_ROCM_ON_AMD_INDEX = "7.9"  # from this ROCm on, a flavor with a three-part version is AMD's own build


class Index(NamedTuple):
    """A vendor's package index. The fields are the keys of an `indexes` table in pytorch.toml."""

    title: str
    address: str
    variable: str  # the environment variable that names a mirror
    publishes: Sequence[str]  # shell patterns for the dependencies that must come from this index
    has_a_folder_for_each_flavor: bool = False
    only_as_source: Sequence[str] = ()  # the index's projects that have no wheel
    megabytes_for_a_target: int | None = None  # the download size for each GPU architecture

    @property
    def location(self) -> str:
        """The address of the user's mirror if one is set, or else the index's own."""
        return (settings.vendor_index(self.variable) or self.address).rstrip("/")


@dataclass(frozen=True)
class TorchSource:
    """The place on an index that holds one flavor of torch and its companions."""

    index: Index
    flavor: str

    @property
    def root(self) -> str:
        return (
            f"{self.index.location}/{self.flavor}" if self.index.has_a_folder_for_each_flavor else self.index.location
        )

    @property
    def has_dependencies_of_its_own(self) -> bool:
        """Whether this flavor needs projects that only its own index has."""
        return self.flavor.startswith(("rocm", "xpu"))

    def page_of(self, project: str) -> str:
        """Returns the address of one project's page.

        Unlike an extra index, such a page does not become a source for any other project.
        """
        return f"{self.root}/{project}/"


@cache
def indexes() -> dict[str, Index]:
    return {name: Index(**keys) for name, keys in read_data("pytorch")["indexes"].items()}


def source_of(requirement: str) -> TorchSource | None:
    """Returns the vendor's index that has a pinned requirement, or None if the user's own index serves it."""
    pin = _PIN.fullmatch(requirement)
    if not pin or pin[1] not in _PROJECTS:
        return None
    return TorchSource(indexes()[AMD if is_from_amd_index(pin[2]) else PYTORCH], pin[2])


def is_from_amd_index(flavor: str) -> bool:
    """Returns whether a flavor comes from AMD's own index, and not from PyTorch's."""
    rocm = re.fullmatch(r"rocm([0-9]+\.[0-9]+)\.[0-9]+", flavor)
    return bool(rocm and not older(rocm[1], _FIRST_ROCM_ON_AMD_INDEX))


def pages_for(requirements: Iterable[str]) -> list[str]:
    """Lists the vendors' project pages that these requirements must come from."""
    sources = {re.split(r"[\[=]", each)[0]: source_of(each) for each in requirements}
    return [source.page_of(name) for name, source in sources.items() if source]


def is_a_part_of_rocm(distribution: str) -> bool:
    return matches(distribution, ("rocm", "rocm-sdk-*", "amd-*-device-*"))
