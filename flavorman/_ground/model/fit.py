"""Values that say whether code is compatible with a machine, and why not."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from flavorman._ground.base import words
from flavorman._ground.base.codes import ReasonCode
from flavorman._ground.model.fixes import Fix
from flavorman._ground.model.host import Device, target_of
from flavorman._ground.model.requirements import GpuCode


class Coverage(Enum):
    """The kind of code that a library has for one GPU."""

    MACHINE_CODE = auto()
    COMPILED_BY_DRIVER = auto()
    TOO_NEW_FOR_DRIVER = auto()
    UNRELIABLE = auto()
    NONE = auto()

    @property
    def runs(self) -> bool:
        return self in (Coverage.MACHINE_CODE, Coverage.COMPILED_BY_DRIVER)


class Incompatibility(NamedTuple):
    """One reason why code cannot run on a machine, with the fixes for it."""

    code: ReasonCode
    problem: str  # what the code needs, and what the machine has
    fixes: tuple[Fix, ...] | None = None  # None if nothing can help; empty if the fix is given elsewhere

    def __str__(self) -> str:
        return " ".join([self.problem, *map(str, self.fixes or ())])


# This replaces an engine's own reason, for the builds that remain once several have failed on a device.
NOT_TRIED = "So many builds failed on it that no more are downloaded; pin a version to try another."


def cannot_start(refused: Mapping[Device, str]) -> str:
    """Returns sentences that say which devices an engine cannot start, giving each of its reasons once."""
    by_reason: dict[str, list[Device]] = {}
    for device, reason in refused.items():
        by_reason.setdefault(reason, []).append(device)
    return " ".join(f"It cannot start {words.join(devices)}. {reason}" for reason, devices in by_reason.items())


def no_code_for(code: GpuCode, devices: list[Device]) -> str:
    """Returns a clause that says that none of the code runs on these GPUs."""
    have = words.join(dict.fromkeys(map(target_of, devices)))
    return f"It has code for {words.join(code.targets)}, none of which runs on this machine's {have}"
