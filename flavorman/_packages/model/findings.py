"""What can be wrong with a package. A finding's message is for people, and its cause is for the planner."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from flavorman._ground.base.codes import PackageCode, ReasonCode


class Effect(Enum):
    NONE = auto()
    UNTESTED = auto()  # a test that `gpu` needs could not be made
    PARTLY = auto()
    NO_GPU = auto()  # the package may still work on the CPU
    DAMAGED = auto()


@dataclass(frozen=True)
class Cause:
    """Something that a change to the environment could take away. plan/remedies.py has the changes to try for each."""


@dataclass(frozen=True)
class UnfitRelease(Cause):
    """This release or variant does not suit the machine, and another may."""


@dataclass(frozen=True)
class Contested(Cause):
    """Two distributions own one library."""

    rivals: tuple[str, str]  # the one that is more worth keeping comes first


@dataclass(frozen=True)
class Damaged(Cause):
    distribution: str


@dataclass(frozen=True)
class Absent(Cause):
    """No copy of these libraries of a GPU's maker can be found."""

    sonames: tuple[str, ...]
    come_with_dependencies: bool = False


@dataclass(frozen=True)
class AbsentWheel(Cause):
    """A wheel of NVIDIA's has a file that it needs, and that is no library."""

    name: str
    versions: str = ""  # a specifier


@dataclass(frozen=True)
class AbsentKernels(Cause):
    """The wheels that have its kernels for these AMD GPUs are missing."""

    targets: tuple[str, ...]
    wheels: tuple[str, ...]  # that are absent, damaged or of another release


@dataclass(frozen=True)
class NotSearched(Cause):
    """Good copies of its libraries are installed, and the loader does not take them."""


@dataclass(frozen=True)
class Unsuited(Cause):
    """The copy that it gets of a library is of the wrong version."""

    soname: str
    versions: str  # a specifier of those that would do; empty if any other might


@dataclass(frozen=True)
class WrongVariable(Cause):
    name: str


@dataclass(frozen=True)
class TorchAbsent(Cause):
    pass


@dataclass(frozen=True)
class ForAnotherTorch(Cause):
    has_another_release: bool = False  # that may be made for the torch which is installed


@dataclass(frozen=True)
class ThroughTorch(Cause):
    """Nothing is wrong with it but the torch that it works through."""


class Finding(NamedTuple):
    code: ReasonCode | PackageCode
    message: str
    effect: Effect
    cause: Cause | None = None
