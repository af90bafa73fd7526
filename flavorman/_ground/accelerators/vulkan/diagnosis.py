"""Says why a Vulkan driver that is installed shows no GPU."""

import os
from collections.abc import Sequence
from dataclasses import replace

from flavorman._ground.accelerators.kernel_cards import MAKERS
from flavorman._ground.accelerators.vulkan import probe_request
from flavorman._ground.accelerators.vulkan.probe_request import NAME
from flavorman._ground.accelerators.vulkan.report import KINDS, VulkanReport
from flavorman._ground.base import recorded, settings
from flavorman._ground.model.host import KernelCard, Problem

# Distributions install every driver on every machine, and those for absent cards may fail. By a part of the file's
# name, whose cards each drives; None for those that drive no real one.
_MAKERS_OF_DRIVERS = {
    **dict.fromkeys(["radeon", "amdvlk"], "AMD"),
    **dict.fromkeys(["nvidia", "nouveau"], "NVIDIA"),
    "intel": "Intel",
    **dict.fromkeys(["lvp", "swiftshader", "virtio", "gfxstream"], None),
}
_ANY_MAKER = "any"
_CALL_FAILED = " failed with "  # as the probe words it
_FOR_32_BITS = "wrong ELF class"  # such drivers are installed beside the others, for games


def problem_of(
    report: VulkanReport, fresh: VulkanReport, about_held: str, cards: Sequence[KernelCard]
) -> Problem | None:
    """`report` is from a child that holds what the caller does, and `fresh` from one that holds nothing."""
    is_worse_here = len(_kinds_in(report)) < len(_kinds_in(fresh))
    if report.problem:
        return replace(report.problem, message=f"{report.problem.message} {about_held}".strip())
    failures = [failure for failure in report.failures if _FOR_32_BITS not in failure[1]]
    if is_worse_here:
        failures = [failure for failure in failures if failure not in fresh.failures]
        message = (
            f"A Vulkan driver that works in a fresh process does not in this one. {_reasons(failures)}{about_held}"
        )
        return Problem("driver-unusable", message, NAME)
    if "discrete" in _kinds_in(report):  # then only the driver of a card that is not shown is missed
        shown = {MAKERS.get(device.vendor) for device in report.devices}
        idle = {card.maker for card in cards if not card.is_weak} - shown
        failures = [failure for failure in failures if idle and _maker_of(failure[0]) in (*idle, _ANY_MAKER)]
    else:
        failures = [failure for failure in failures if _would_drive_a_card(failure[0], cards)]
    if not failures:
        return None
    fix = "Install what it lacks, or reinstall the GPU's Vulkan driver."
    if any(_CALL_FAILED in reason for _, reason in failures):
        recorded.forbid_receipt()  # a driver that loads may only be busy, or short of memory
        fix = "If that does not pass, reinstall the GPU's Vulkan driver."
    return Problem(
        "driver-unusable", f"A Vulkan driver is installed, but cannot be used. {_reasons(failures)}{fix}", NAME
    )


def _kinds_in(report: VulkanReport) -> list[str]:
    return [KINDS[device.type] for device in report.devices if device.type in KINDS]


def _reasons(failures: list[tuple[str, str]]) -> str:
    return "".join(
        f"Its manifest {library} is not valid. "
        if library.endswith(".json")
        else f"For {library}, the loader says: {reason.rstrip('.')}. "
        for library, reason in failures[:2]
    )


def _would_drive_a_card(library: str, cards: Sequence[KernelCard]) -> bool:
    makers = {card.maker for card in cards if not card.is_weak or settings.integrated_gpu()}
    if probe_request.named_by_the_user():
        return True
    if os.path.basename(library) in probe_request.LOADERS.values():  # which fails only where no driver has a device
        return bool(makers)
    return _maker_of(library) in (*makers, _ANY_MAKER)


def _maker_of(library: str) -> str | None:
    name = os.path.basename(library).lower()
    return next((maker for part, maker in _MAKERS_OF_DRIVERS.items() if part in name), _ANY_MAKER)
