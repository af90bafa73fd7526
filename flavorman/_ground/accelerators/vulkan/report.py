"""Runs Vulkan's probe, and works out which of its devices are the same card."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.accelerators.vulkan.probe_request import NAME, for_each_driver
from flavorman._ground.base import probes, settings, words
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.model.host import Problem

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest

KINDS = {1: "integrated", 2: "discrete", 3: "integrated"}  # a virtual GPU is worth no more than an integrated one
_PREFERRED_DRIVERS = (3, 4, 6)  # RADV, NVIDIA's own and Intel's Mesa, where two drivers show one card


class VulkanDevice(NamedTuple):
    """One physical device, as one driver shows it."""

    pci: str | None
    uuid: str | None
    luid: str | None
    name: str
    type: int
    vendor: int
    model: int
    driver: int
    version: str
    memory: int


class VulkanReport(NamedTuple):
    devices: Sequence[VulkanDevice] = ()  # in the loader's order
    failures: Sequence[tuple[str, str]] = ()  # a driver's library or the loader's, and why it cannot be used
    mapped: Sequence[str] = ()
    problem: Problem | None = None  # why the probe has no answer


def ask(request: "ProbeRequest", deadline: Deadline) -> VulkanReport:
    """Runs the probe. If it crashes, probes each driver alone to find the one at fault."""
    answer = probes.ask(request, deadline)
    if answer.timed_out:
        message = f"A Vulkan driver did not answer within {settings.probe_timeout():g} s. If it is only slow, raise "
        return VulkanReport(problem=Problem("probe-timeout", f"{message}FLAVORMAN_PROBE_TIMEOUT.", NAME))
    if answer.crash:
        culprits = [driver for driver, alone in for_each_driver(request) if probes.ask(alone, deadline).crash]
        blame = f" The fault is in {words.join(culprits)}." if culprits else ""
        message = (
            f"Asking the Vulkan drivers {answer.crash}{blame} Reinstall that driver, or name a working driver's JSON "
            "file in VK_DRIVER_FILES."
        )
        return VulkanReport(problem=Problem("driver-error", message, NAME))
    facts = answer.facts
    devices = [VulkanDevice(*card, **device) for card, device in zip(facts["cards"], facts["devices"], strict=True)]
    return VulkanReport(devices, facts["failures"], facts["mapped"])


def once_each(found: dict[int, VulkanDevice], report: VulkanReport) -> list[int]:
    """Returns the devices' indexes in order. For a card that several drivers show, only the best driver's is kept."""
    kept: list[int] = []
    for index in sorted(found, key=lambda index: found[index].driver not in _PREFERRED_DRIVERS):
        if not any(_is_same_card(index, other, report.devices) for other in kept):
            kept.append(index)
    return [index for index in found if index in kept]


def other_views(index: int, found: dict[int, VulkanDevice], report: VulkanReport) -> list[int]:
    """Returns the indexes under which other drivers show the same card."""
    return [other for other in found if other != index and _is_same_card(index, other, report.devices)]


def _is_same_card(index: int, other_index: int, devices: Sequence[VulkanDevice]) -> bool:
    one, other = devices[index], devices[other_index]
    if one.pci and other.pci:
        return one.pci == other.pci
    if one.luid and other.luid:
        return one.luid == other.luid
    if one.type != other.type:
        return False
    if one.driver == other.driver:
        return bool(one.uuid) and one.uuid == other.uuid
    # Each driver makes up its own UUIDs, and WSL's knows no PCI address. So cards of one model are paired in order.
    return (one.vendor, one.model, _position_among_same_model(index, devices)) == (
        other.vendor,
        other.model,
        _position_among_same_model(other_index, devices),
    )


def _position_among_same_model(index: int, devices: Sequence[VulkanDevice]) -> int:
    own = devices[index]
    return sum(
        (each.driver, each.vendor, each.model) == (own.driver, own.vendor, own.model) for each in devices[:index]
    )
