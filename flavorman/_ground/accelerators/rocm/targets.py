"""Parses AMD's GPU targets (`gfx90a:xnack-`, `gfx11-generic`), and decides which GPUs their code runs on."""

import re
from typing import NamedTuple

from flavorman._ground.base import documents

GENERIC = {
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx942", "gfx950"),
    "gfx10-1-generic": ("gfx1010", "gfx1011", "gfx1012", "gfx1013"),
    "gfx10-3-generic": ("gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"),
    "gfx11-generic": ("gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"),
    "gfx12-generic": ("gfx1200", "gfx1201"),
}
INTEGRATED = (
    *("gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103"),
    *("gfx1150", "gfx1151", "gfx1152", "gfx1153"),
)
WEAK = tuple(name for name in INTEGRATED if name != "gfx1151")  # not used unless the user asks for them
WITH_SRAMECC = ("gfx906", "gfx908", "gfx90a", "gfx942", "gfx950")
WITH_XNACK = (*GENERIC["gfx9-generic"], *GENERIC["gfx10-1-generic"], "gfx908", "gfx90a", "gfx942", "gfx950")
# These GPUs share an instruction set and register file, so each may pose as another. Those of gfx11 do not.
INTERCHANGEABLE = GENERIC["gfx10-3-generic"]

_SPELLING = re.compile(r"(gfx(?:[0-9]{1,2}[0-9a-f]{2}|[0-9]{1,2}(?:-[0-9])?-generic))((?::(?:xnack|sramecc)[+-])*)")


class GfxTarget(NamedTuple):
    processor: str
    features: tuple[str, ...] = ()  # such as `xnack-`

    def __str__(self) -> str:
        return ":".join([self.processor, *self.features])


def parse(text: str) -> GfxTarget:
    match = _SPELLING.fullmatch(text.strip().lower())
    if not match:
        raise ValueError(f"'{text}' is not an AMD target such as gfx1100, gfx90a:xnack- or gfx11-generic")
    return GfxTarget(match[1], tuple(sorted(filter(None, match[2].split(":")))))


def parse_value(value: object) -> GfxTarget:
    return parse(documents.string(value))


def processor_of(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def of_version(number: int) -> str:
    """Returns the processor for the kernel's `gfx_target_version`; an empty string for 0, which means unknown."""
    return processor_of(number // 10000, number // 100 % 100, number % 100) if number else ""


def family_of(processor: str) -> str:
    """Names the group of GPUs that share this one's instruction set, so that code for one may run on another."""
    if not processor.startswith("gfx9"):
        return processor[:-1] if processor.startswith("gfx10") else processor[:-2]
    return next((generic for generic, members in GENERIC.items() if processor in members), processor)


def as_override(processor: str) -> str:
    """Returns the value of HSA_OVERRIDE_GFX_VERSION that makes a GPU pose as this one."""
    return f"{processor[3:-2]}.{int(processor[-2], 16)}.{int(processor[-1], 16)}"


def fits(code: GfxTarget, device: GfxTarget) -> bool:
    """Returns whether code for one target runs on a device.

    A feature that the code does not mention works in both modes. A device's xnack is off unless it is listed as on.
    """
    if device.processor not in GENERIC.get(code.processor, (code.processor,)):
        return False
    modes = {"xnack": "-"} | {feature[:-1]: feature[-1] for feature in device.features}
    return all(modes.get(feature[:-1], feature[-1]) == feature[-1] for feature in code.features)


def in_order(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (len(name.partition(":")[0]), name)))
