"""Parses NVIDIA's GPU targets (`sm_86`, `compute_90a`), and decides which GPUs their code runs on."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

JETSON_CAPABILITIES = frozenset({53, 62, 72, 87, 110})

# PTX from CUDA 10 or older compiles for half an hour on Ampere and later, and has then given NaN.
LAST_CUDA_WITH_OLD_PTX = 10
FIRST_CAPABILITY_WITHOUT_OLD_PTX = 80

# By toolkit, from that version on: the lowest capability of each family that its compiler makes machine code for.
COMPILED_FOR = {
    "11.0": (35, 50, 60, 70, 80),
    "11.8": (35, 50, 60, 70, 80, 90),
    "12.0": (50, 60, 70, 80, 90),
    "12.8": (50, 60, 70, 80, 90, 100, 120),
    "13.0": (75, 80, 90, 100, 110, 120),
}

_SPELLING = re.compile(r"(?:(?:sm|compute)[_-]?)?([1-9][0-9]?)\.?([0-9])([af]?)")


class CudaTarget(NamedTuple):
    """A compute capability, with the suffix `a` if the code is only for that GPU, or `f` if only for its family."""

    capability: int  # ten times the major, plus the minor
    suffix: str = ""

    def name(self, prefix: str) -> str:
        return f"{prefix}_{self.capability}{self.suffix}"


@lru_cache(maxsize=256)
def parse(text: str) -> CudaTarget:
    """Reads `sm_61`, `SM_61`, `compute_61`, `6.1` or `61`; raises ValueError on anything else."""
    match = _SPELLING.fullmatch(text.strip().lower())
    if not match or int(match[1]) < 2:
        raise ValueError(f"'{text}' is not a GPU target such as sm_61, compute_80 or sm_90a")
    major, minor, suffix = match.groups()
    return CudaTarget(int(major + minor), suffix)


def names(prefix: str, sets: Iterable[set[CudaTarget]]) -> list[str]:
    """Returns the sorted names of all the targets in these sets."""
    return [target.name(prefix) for target in sorted(set().union(*sets))]


def is_for_one_gpu(name: str) -> bool:
    return re.fullmatch(r"(sm|compute)_[0-9]+a", name) is not None


def sass_fits(target: CudaTarget, gpu: int) -> bool:
    if target.suffix == "a" or {target.capability, gpu} & JETSON_CAPABILITIES:
        return target.capability == gpu
    return _same_family(target, gpu)


def ptx_fits(target: CudaTarget, gpu: int) -> bool:
    if target.suffix == "a":
        return target.capability == gpu
    return _same_family(target, gpu) if target.suffix == "f" else target.capability <= gpu


def _same_family(target: CudaTarget, gpu: int) -> bool:
    return target.capability // 10 == gpu // 10 and target.capability <= gpu
