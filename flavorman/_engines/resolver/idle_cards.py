"""Finds the cards that a build could use if they had the right driver, and says what to install."""

from flavorman._engines.resolver.resolve import RankedBuilds
from flavorman._ground.accelerators import cards, registry
from flavorman._ground.accelerators.protocol import Accelerator
from flavorman._ground.base import words
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.host import KernelCard, all_devices, problems_of

# The driver to install, by accelerator and maker.
_TO_INSTALL = {
    ("cuda", "NVIDIA"): "NVIDIA's driver (in a container, start it with --gpus all)",
    ("rocm", "AMD"): "the amdgpu kernel driver (in a container, add --device /dev/kfd --device /dev/dri)",
    ("vulkan", "NVIDIA"): "its Vulkan driver, which comes with NVIDIA's own (in a container, add `graphics` to "
    "NVIDIA_DRIVER_CAPABILITIES)",
    **{
        ("vulkan", maker): "its Vulkan driver (mesa-vulkan-drivers on Debian, Ubuntu and Fedora; in a container, "
        "also add --device /dev/dri)"
        for maker in ("AMD", "Intel")
    },
}


def without_a_driver(ranked_builds: RankedBuilds) -> list[KernelCard]:
    """Lists the cards that are worth using and that some build is for, but that no suitable driver shows."""
    machine = ranked_builds.checker.machine
    if machine.chosen:
        return []
    known = machine.kernel_cards or _seen_by_other_accelerators(ranked_builds)
    wanted = [
        card
        for card in known
        if (not card.is_weak or machine.allows_integrated) and _ways_to_drive(card, ranked_builds)
    ]
    return [card for card in wanted if not _has_a_driver(card.maker, wanted, ranked_builds)]


def how_to_drive(idle: list[KernelCard], ranked_builds: RankedBuilds) -> str:
    """Returns sentences that name these idle cards, and the drivers to install for them."""
    makers = dict.fromkeys(card.maker for card in idle)
    return " ".join(_how_to_drive([card for card in idle if card.maker == maker], ranked_builds) for maker in makers)


def _how_to_drive(idle: list[KernelCard], ranked_builds: RankedBuilds) -> str:
    ways = _ways_to_drive(idle[0], ranked_builds)
    has = f"This machine has {words.join(idle[:4])}, which {words.join([way.title for way in ways], 'and')}"
    has += " does not show." if len(ways) == 1 else " do not show."
    if problems := [problem.message for way in ways for problem in problems_of(ranked_builds.host, way.name)]:
        return " ".join([has, *problems])
    return f"{has} Install {', or '.join(_TO_INSTALL[way.name, idle[0].maker] for way in ways)}."


def _seen_by_other_accelerators(ranked_builds: RankedBuilds) -> list[KernelCard]:
    """Lists the cards that are shown by accelerators for which the engine has no build.

    This stands in for the kernel's list of cards, since a saved profile has only the devices that some driver showed.
    """
    return [
        KernelCard(
            accelerator.makers[0], device.pci, not cards.worth_using([device], ranked_builds.host, False), device.target
        )
        for accelerator in registry.ACCELERATORS
        if len(accelerator.makers) == 1 and accelerator not in ranked_builds.accelerators
        for device in accelerator.rules.devices(ranked_builds.host)
    ]


def _ways_to_drive(card: KernelCard, ranked_builds: RankedBuilds) -> list[Accelerator]:
    """Lists the accelerators that support this card's maker, and that have a build for this platform."""
    builds = [
        build for build in ranked_builds.manifest.builds if is_for_this_platform(build.requirements, ranked_builds.host)
    ]
    offered = {name for build in builds for name in build.accelerators}
    return [each for each in ranked_builds.accelerators if each.name in offered and card.maker in each.makers]


def _has_a_driver(maker: str, wanted: list[KernelCard], ranked_builds: RankedBuilds) -> bool:
    """Returns whether a suitable driver for this maker's cards is installed.

    If a driver shows one of a maker's cards, it lacks the others only because this job was not given them.
    """
    addresses = {card.pci for card in wanted if card.maker == maker and card.pci}
    for accelerator in (each for each in ranked_builds.accelerators if maker in each.makers):
        if any(problem.code == "gpus-hidden" for problem in problems_of(ranked_builds.host, accelerator.name)):
            return True
        for device in (each for each in all_devices(ranked_builds.host) if each.api == accelerator.name):
            is_its_own_api = len(accelerator.makers) == 1
            may_be_its = device.kind != "software" and getattr(device, "_maker", None) in (None, maker)
            is_one_of_them = device.pci in addresses if device.pci and addresses else may_be_its
            if is_its_own_api or is_one_of_them:
                return True
    return False
