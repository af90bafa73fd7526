"""Decides which devices are the same card seen through several APIs, and which devices are worth using."""

import re
from collections.abc import Iterable, Sequence

from flavorman._ground.model.host import Device, Host, all_devices, problems_of

# The integrated GPUs that are known to be faster than their own processor: NVIDIA's, Apple's, and AMD's Strix Halo.
_STRONG_APIS = ("cuda", "metal")
_STRONG_TARGETS = ("gfx1151",)  # as in rocm/targets.py
_STRONG_NAMES = re.compile(r"\b(NVIDIA|Tegra|Apple M[0-9]+|GFX1151|STRIX_HALO)\b", re.IGNORECASE)


def is_same_card(one: Device, other: Device, host: Host) -> bool:
    if one.api == other.api:
        return one.index == other.index
    if one.pci and other.pci:
        return one.pci == other.pci
    if one.uuid and other.uuid:
        return one.uuid == other.uuid
    # With no address or UUID to compare, cards with the same name are paired in their order.
    return bool(one.name) and one.name == other.name and _rank_by_name(one, host) == _rank_by_name(other, host)


def once_each(devices: Iterable[Device], host: Host) -> list[Device]:
    """Returns the devices without duplicates, keeping the first device of each card."""
    kept: list[Device] = []
    for device in devices:
        if not is_among(device, kept, host):
            kept.append(device)
    return kept


def is_among(device: Device, others: Iterable[Device], host: Host) -> bool:
    """Returns whether one of `others` is the same card as this device."""
    return any(is_same_card(device, other, host) for other in others)


def worth_using(devices: Sequence[Device], host: Host, with_integrated: bool, is_forced: bool = False) -> list[Device]:
    """Returns the discrete devices, and the integrated ones that are strong or that the user has asked for.

    If there are none and a flavor is forced, returns the integrated devices, or failing those the software ones.
    """
    integrated = [device for device in devices if device.kind == "integrated"]
    wanted = [
        device
        for device in devices
        if device.kind == "discrete" or (device in integrated and (with_integrated or _is_strong(device, host)))
    ]
    if wanted or not is_forced:
        return wanted
    return integrated or list(devices)


def _is_strong(device: Device, host: Host) -> bool:
    """Returns whether an integrated device is used without the user asking for it."""
    # An Intel GPU counts if PyTorch supports it, unless the machine has a discrete card or a driver for one.
    if device.api == "xpu":
        has_a_card = (
            any(each.kind == "discrete" for each in all_devices(host)) or host.driver or problems_of(host, "cuda")
        )
        return bool(device.target) and not has_a_card
    views = [each for each in all_devices(host) if is_same_card(device, each, host)]
    return any(
        each.api in _STRONG_APIS or each.target in _STRONG_TARGETS or _STRONG_NAMES.search(each.name) for each in views
    )


def _rank_by_name(device: Device, host: Host) -> int:
    """Returns the device's position among the devices of its API that have the same name."""
    alike = [each for each in all_devices(host) if (each.api, each.name) == (device.api, device.name)]
    return sum(each.index < device.index for each in alike)
