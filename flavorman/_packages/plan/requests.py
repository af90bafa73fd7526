"""Adds requirements to a proposal for a release, a companion or an NVIDIA wheel, with what each would install."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.versions import parts
from flavorman._ground.model.host import Host, devices_of
from flavorman._ground.model.releases import as_version
from flavorman._packages.facts.nvidia_wheels import UNKNOWN_VERSION, declared_wheel
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.releases import facts_of, facts_of_extension, releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.indexes import is_a_part_of_rocm
from flavorman._packages.families.package import parts_of, variants_of
from flavorman._packages.families.rules import project_of, projects
from flavorman._packages.judge.device_wheels import installed_targets
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.findings import AbsentKernels
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.proposal import Arrival, Proposal

_LATER_THAN_ANY = 999  # stands for the last part of a version that the installer will choose


def with_release(
    proposal: Proposal, release: Release, inventory: Inventory, host: Host, with_wheels: bool, companions: Iterable[str]
) -> Proposal:
    """Returns the proposal with a release in place of the project's other variants.

    `with_wheels` asks for the release's optional CUDA libraries too.
    """
    project, cuda = projects()[release.project], release.cuda_major or 0
    if release.code and release.has_a_wheel_for_each_gpu and (old := inventory.by_name.get(release.distribution)):
        release = release.for_only({*release.code.targets, *installed_targets(old, inventory)})
    arriving = facts_of(release, inventory.site, host)
    distribution = arriving[0]  # the rest are its parts
    for leaving in (*variants_of(project, inventory), *parts_of(project, inventory)):
        if leaving.name not in [each.name for each in arriving]:
            proposal = proposal.removing(leaving.name)
    if release.cuda_major and release.extras and would_move_wheels(distribution, release.wheels(host), inventory):
        with_wheels = False
    extras = release.extras if with_wheels or release.has_a_wheel_for_each_gpu else ()
    if release.extras and not with_wheels and project.extra_without_wheels:
        extras = (project.extra_without_wheels.format(major=cuda),)
    vendor_wheels = release.wheels(host) if with_wheels or not release.extras else {}
    version = UNKNOWN_VERSION if distribution.is_among(project.pins_wheels) else None
    arrivals = list(map(Arrival, arriving))
    arrivals += [
        _wheel_arrival(name, sonames, cuda, inventory, host, version) for name, sonames in vendor_wheels.items()
    ]
    proposal = _asking_for(distribution, extras, arrivals, proposal, inventory)
    if release.project == torch.NAME:
        for name in (*_tritons_in_the_way(release, inventory), *_parts_of_the_old_rocm(release, inventory)):
            proposal = proposal.removing(name)
        for name in torch.COMPANIONS:
            if name in companions or name in inventory.by_name:
                proposal = with_companion(proposal, name, distribution, inventory, host) or proposal
    for releases, requirement in project.also_requires.items():
        if release.version in SpecifierSet(releases):
            proposal = proposal.installing(requirement)
    return replace(proposal, releases=(*proposal.releases, release))


def with_companion(
    proposal: Proposal, name: str, torch_distribution: Distribution, inventory: Inventory, host: Host
) -> Proposal | None:
    """Returns the proposal with the companion's release for this torch and variant, or None if that is not known."""
    version, local = (
        torch.companion_versions(torch_distribution.version).get(name),
        torch_distribution.version.partition("+")[2],
    )
    is_from_elsewhere = local.count(".") == 2 and all(each.flavor != local for each in releases_of(torch.NAME))
    if not version or is_from_elsewhere:  # AMD's older builds, for example, come from elsewhere.
        return None
    companion = facts_of_extension(name, f"{version}+{local}" if local else version, torch_distribution, host)
    # torchaudio has no per-GPU wheels. An installed torch has an extra for every GPU, so only this machine's are used.
    for_this_machine = [f"device-{device.target}" for device in devices_of(host, "rocm")]
    on_offer = [extra for extra in torch_distribution.extras if extra.startswith("device-") and name == "torchvision"]
    extras = [extra for extra in on_offer if torch_distribution.is_declared or extra in for_this_machine]
    return _asking_for(companion, extras, [Arrival(companion)], proposal, inventory)


def with_kernels(proposal: Proposal, dependant: Distribution, lacking: AbsentKernels, inventory: Inventory) -> Proposal:
    """Returns the proposal with a package's kernel wheels for some AMD GPUs, and the parts of ROCm that it needs."""
    for name in (name for name in lacking.wheels if name in inventory.by_name):
        proposal = proposal.removing(name)
    names = [*lacking.wheels, *(f"rocm-sdk-device-{target}" for target in lacking.targets)]
    if "rocm" in lacking.wheels:
        names.append("rocm-sdk-core")
    arrivals = [
        Arrival(Distribution(name, dependant.version, dependant.site, is_declared=True, is_version_guessed=True), "")
        for name in names
    ]
    extras = ",".join(f"device-{target}" for target in lacking.targets)
    return proposal.installing(f"{dependant.name}[{extras}]=={dependant.version}", arrivals)


def _parts_of_the_old_rocm(release: Release, inventory: Inventory) -> list[str]:
    """Names the ROCm wheels to remove, because they are tied to the release of torch that is being replaced.

    The wheels of ROCm itself stay if another package requires them, or the new release does.
    """
    installed = inventory.by_name.get(torch.NAME)
    if not installed or installed.version == release.full_version:
        return []
    if not any(each.name == "rocm" for each in installed.requirements):
        return []
    torch_family = (torch.NAME, *torch.COMPANIONS)
    others = [each for each in inventory if each.name not in torch_family and not is_a_part_of_rocm(each.name)]
    is_wanted = any(is_a_part_of_rocm(requirement.name) for each in others for requirement in each.requirements)
    rocm_stays = is_wanted or release.has_a_wheel_for_each_gpu
    names = [each.name for each in inventory if is_a_part_of_rocm(each.name)]
    return [name for name in names if name.startswith("amd-") or not rocm_stays]


def _tritons_in_the_way(release: Release, inventory: Inventory) -> list[str]:
    """Names the Triton distributions to remove when a torch for AMD's or Intel's GPUs comes or goes.

    Each vendor's torch requires its own Triton, and they all own the same files.
    """
    tritons = [each for each in inventory if project_of(each.name).comes_with_torch and each.name != "triton-windows"]
    installed = inventory.by_name.get(torch.NAME)
    flavors = {release.flavor, installed.variant if installed else ""}
    involves_another_vendor = any(flavor.startswith(("rocm", "xpu")) for flavor in flavors)
    is_replaced = not installed or installed.version != release.full_version
    return [each.name for each in tritons] if release.code and involves_another_vendor and is_replaced else []


def with_wheel(
    proposal: Proposal, sonames: Sequence[str], cuda: int, versions: str, inventory: Inventory, host: Host
) -> Proposal | None:
    """Returns the proposal with the NVIDIA wheel that has these libraries, or None if there is no such wheel.

    `versions` is a specifier, or is empty.
    """
    soname = sonames[0]
    name, usual = wheels.wheel_with(soname, cuda), wheels.requirement_for(soname, cuda)
    if not name or not usual:
        return None
    arrival = Arrival(
        declared_wheel(name, cuda, inventory.site, host, _likeliest_version(soname, versions), sonames), versions
    )
    if not versions or (not versions.startswith("<") and usual != name):
        proposal = proposal.installing(usual, [arrival])
    return proposal.installing(name + versions, [arrival]) if versions else proposal


def with_pin(distribution: Distribution, proposal: Proposal) -> Proposal:
    """Returns the proposal with a pin that keeps the installer from changing a distribution to suit another."""
    return proposal if proposal.installs(distribution.name) else proposal.installing(distribution.pin)


def would_move_wheels(dependant: Distribution, names: Collection[str], inventory: Inventory) -> bool:
    """Returns whether a distribution pins any of these NVIDIA wheels that another project's package requires too."""
    project = project_of(dependant.name)
    if not dependant.is_among(project.pins_wheels):
        return False
    others = (
        each for each in inventory if project_of(each.name) is not project and not wheels.is_nvidia_wheel(each.name)
    )
    required = {requirement.name for each in others if each.binaries for requirement in each.requirements}
    return any(name in required and name in inventory.by_name for name in names)


def wheels_holding(
    sonames: Iterable[str], cuda: int, dependant: Distribution, inventory: Inventory, host: Host
) -> list[Arrival]:
    """Returns the wheels that have these libraries, as they would be installed among a package's dependencies."""
    by_wheel: dict[str, list[str]] = {}
    for soname in sonames:
        by_wheel.setdefault(wheels.wheel_with(soname, cuda) or f"nvidia-{soname}", []).append(soname)
    is_pinned = dependant.is_among(project_of(dependant.name).pins_wheels)
    arrivals = []
    for name, held in by_wheel.items():
        version = UNKNOWN_VERSION if is_pinned else _likeliest_version(held[0], "")
        wheel = declared_wheel(name, cuda, inventory.site, host, version, held)
        arrivals.append(Arrival(replace(wheel, brought_by=dependant.name), ""))
    return arrivals


def _asking_for(
    wanted: Distribution, extras: Iterable[str], arrivals: list[Arrival], proposal: Proposal, inventory: Inventory
) -> Proposal:
    """Returns the proposal with an exact requirement for `wanted`, which must be the first of `arrivals`."""
    label = f"{wanted.name}[{','.join(extras)}]" if extras else wanted.name
    installed = inventory.by_name.get(wanted.name)
    have = as_version(installed.version) if installed else None
    want = as_version(wanted.version)
    if installed and have and have == want and wanted.name not in proposal.change.uninstall:
        # An installer skips a version that is already installed, whatever its variant or its state.
        is_the_same = installed.variant == wanted.variant and all(each.state == "whole" for each in installed.binaries)
        if not is_the_same:
            proposal = proposal.reinstalling(wanted)
        arrivals = arrivals[1:]
    # `==2.13.0` is met by an installed 2.13.0+cpu.
    is_met_by_another = have and want and have.local and not want.local and have.public == want.public
    return proposal.installing(f"{label}{'===' if is_met_by_another else '=='}{wanted.version}", arrivals)


def _wheel_arrival(
    name: str, sonames: list[str], cuda: int, inventory: Inventory, host: Host, version: str | None
) -> Arrival:
    if not version:
        version = _likeliest_version(sonames[0], "") if sonames else UNKNOWN_VERSION
    return Arrival(declared_wheel(name, cuda, inventory.site, host, version, sonames), "")


def _likeliest_version(soname: str, versions: str) -> str:
    """Returns a stand-in for the version that an installer would take, which is the newest that is allowed."""
    if versions.startswith("<"):
        *first, last = parts(versions[1:])
        return ".".join(map(str, [*first, last - 1, _LATER_THAN_ANY]))
    number = wheels.major_version_in(soname)
    return f"{number}.{_LATER_THAN_ANY}" if number else UNKNOWN_VERSION
