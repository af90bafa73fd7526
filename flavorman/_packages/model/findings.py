"""Defines what can be wrong with a package. A finding's message is for people, and its cause is for the planner."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from flavorman._ground.base.codes import PackageCode, ReasonCode


class Effect(Enum):
    """How a finding affects a package's ability to use the GPUs."""

    NONE = auto()
    UNTESTED = auto()  # a test that the verdict `gpu` requires could not be made
    PARTLY = auto()  # some GPUs or some operations do not work
    NO_GPU = auto()  # the package may still work on the CPU
    DAMAGED = auto()  # the package may not even import


@dataclass(frozen=True)
class Cause:
    """A fault that a change to the environment could remove. plan/remedies.py has the changes to try for each."""


@dataclass(frozen=True)
class UnfitRelease(Cause):
    """This release or variant does not suit the machine, and another may."""


@dataclass(frozen=True)
class Contested(Cause):
    """Two distributions own one library."""

    owners: tuple[str, str]  # the distribution that is more worth keeping comes first


@dataclass(frozen=True)
class Damaged(Cause):
    """A distribution's files are missing or corrupt."""

    distribution: str


@dataclass(frozen=True)
class Absent(Cause):
    """No copy of these GPU vendor libraries can be found."""

    sonames: tuple[str, ...]
    come_with_dependencies: bool = False


@dataclass(frozen=True)
class AbsentWheel(Cause):
    """An NVIDIA wheel is missing, which holds a file (not a library) that the package needs."""

    name: str
    versions: str = ""  # a specifier


@dataclass(frozen=True)
class AbsentKernels(Cause):
    """The wheels that hold the package's kernels for these AMD GPUs are missing."""

    targets: tuple[str, ...]
    wheels: tuple[str, ...]  # the wheels that are absent, damaged or of another release


@dataclass(frozen=True)
class NotSearched(Cause):
    """Suitable copies of the package's libraries are installed, but the loader does not pick them."""


@dataclass(frozen=True)
class Unsuited(Cause):
    """The copy of a library that the package would load has the wrong version."""

    soname: str
    versions: str  # a specifier of the suitable versions; empty if any other version might work


@dataclass(frozen=True)
class WrongVariable(Cause):
    """An environment variable selects a library that cannot work."""

    name: str


@dataclass(frozen=True)
class TorchAbsent(Cause):
    """The package needs torch, which is not installed."""


@dataclass(frozen=True)
class ForAnotherTorch(Cause):
    """The package was built for a different torch from the installed one."""

    has_another_release: bool = False  # whether another of its releases may suit the installed torch


@dataclass(frozen=True)
class ThroughTorch(Cause):
    """The package itself is fine, but the torch that it depends on cannot use the GPU."""


class Finding(NamedTuple):
    """One thing that the judge has found about a package."""

    code: ReasonCode | PackageCode
    message: str
    effect: Effect
    cause: Cause | None = None
