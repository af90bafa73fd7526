"""Explains why an installed Vulkan driver shows no GPU."""

import os
from collections.abc import Sequence
from dataclasses import replace

from flavorman._ground.accelerators.kernel_cards import MAKERS
from flavorman._ground.accelerators.vulkan import probe_request
from flavorman._ground.accelerators.vulkan.probe_request import NAME
from flavorman._ground.accelerators.vulkan.report import KINDS, VulkanReport
from flavorman._ground.base import recorded, settings
from flavorman._ground.model.host import KernelCard, Problem

# Distributions install every driver on every machine, and the drivers for absent cards may fail. This maps a part of a
# driver's file name to the maker of its cards, or to None if it drives no real card.
_MAKERS_OF_DRIVERS = {
    **dict.fromkeys(["radeon", "amdvlk"], "AMD"),
    **dict.fromkeys(["nvidia", "nouveau"], "NVIDIA"),
    "intel": "Intel",
    **dict.fromkeys(["lvp", "swiftshader", "virtio", "gfxstream"], None),
}
_ANY_MAKER = "any"
_CALL_FAILED = " failed with "  # from the message of `probe_child._Refused`
_FOR_32_BITS = "wrong ELF class"  # such drivers are installed beside the others, for games


def problem_of(
    report: VulkanReport, fresh: VulkanReport, about_held: str, cards: Sequence[KernelCard]
) -> Problem | None:
    """Returns the problem with the Vulkan drivers, if there is one worth reporting.

    `report` comes from a child that has loaded the caller's conflicting libraries, and `fresh` from one that has not.
    `about_held` has the sentences that name those libraries.
    """
    is_worse_here = len(_kinds_in(report)) < len(_kinds_in(fresh))
    if report.problem:
        return replace(report.problem, message=f"{report.problem.message} {about_held}".strip())
    failures = [(library, reason) for library, reason in report.failures if _FOR_32_BITS not in reason]
    if is_worse_here:
        failures = [failure for failure in failures if failure not in fresh.failures]
        message = (
            f"A Vulkan driver that works in a fresh process does not in this one. {_reasons(failures)}{about_held}"
        )
        return Problem("driver-unusable", message, NAME)
    # A failure then matters only if it may be the driver of a card that is not shown.
    if "discrete" in _kinds_in(report):
        shown = {MAKERS.get(device.vendor) for device in report.devices}
        idle = {card.maker for card in cards if not card.is_weak} - shown
        failures = [(library, why) for library, why in failures if idle and _maker_of(library) in (*idle, _ANY_MAKER)]
    else:
        failures = [(library, why) for library, why in failures if _would_drive_a_card(library, cards)]
    if not failures:
        return None
    fix = "Install what it lacks, or reinstall the GPU's Vulkan driver."
    if any(_CALL_FAILED in reason for _, reason in failures):
        recorded.forbid_receipt()  # a driver that loads may only be busy, or short of memory
        fix = "If that keeps happening, reinstall the GPU's Vulkan driver."
    return Problem(
        "driver-unusable", f"A Vulkan driver is installed, but cannot be used. {_reasons(failures)}{fix}", NAME
    )


def _kinds_in(report: VulkanReport) -> list[str]:
    return [KINDS[device.type] for device in report.devices if device.type in KINDS]


def _reasons(failures: list[tuple[str, str]]) -> str:
    sentences = []
    for library, reason in failures[:2]:
        if library.endswith(".json"):
            sentences.append(f"Its manifest {library} is not valid. ")
        else:
            sentences.append(f"For {library}, the loader says: {reason.rstrip('.')}. ")
    return "".join(sentences)


def _would_drive_a_card(library: str, cards: Sequence[KernelCard]) -> bool:
    makers = {card.maker for card in cards if not card.is_weak or settings.integrated_gpu()}
    if probe_request.named_by_the_user():
        return True
    if os.path.basename(library) in probe_request.LOADERS.values():  # the loader fails only if no driver has a device
        return bool(makers)
    return _maker_of(library) in (*makers, _ANY_MAKER)


def _maker_of(library: str) -> str | None:
    name = os.path.basename(library).lower()
    return next((maker for part, maker in _MAKERS_OF_DRIVERS.items() if part in name), _ANY_MAKER)
