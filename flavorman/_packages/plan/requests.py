"""What to ask an installer for, to get a release, a companion or a wheel of NVIDIA's; and what would then arrive."""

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
    """Puts a release in place of the project's other variants. `with_wheels` asks for its optional CUDA libraries."""
    project, cuda = projects()[release.project], release.cuda_major or 0
    if release.code and release.has_a_wheel_for_each_gpu and (old := inventory.by_name.get(release.distribution)):
        release = release.for_only({*release.code.targets, *installed_targets(old, inventory)})
    arriving = facts_of(release, inventory.site, host)
    for leaving in (*variants_of(project, inventory), *parts_of(project, inventory)):
        if leaving.name not in [each.name for each in arriving]:
            proposal = proposal.removing(leaving.name)
    if release.cuda_major and release.extras and would_move_wheels(arriving[0], release.wheels(host), inventory):
        with_wheels = False
    extras = release.extras if with_wheels or release.has_a_wheel_for_each_gpu else ()
    if release.extras and not with_wheels and project.extra_without_wheels:
        extras = (project.extra_without_wheels.format(major=cuda),)
    brought = release.wheels(host) if with_wheels or not release.extras else {}
    version = UNKNOWN_VERSION if arriving[0].is_among(project.pins_wheels) else None
    arrivals = [*map(Arrival, arriving), *(_wheel(*each, cuda, inventory, host, version) for each in brought.items())]
    proposal = _asking_for(arriving[0], extras, arrivals, proposal, inventory)
    if release.project == torch.NAME:
        for name in (*_tritons_in_the_way(release, inventory), *_parts_of_the_old_rocm(release, inventory)):
            proposal = proposal.removing(name)
        for name in torch.COMPANIONS:
            if name in companions or name in inventory.by_name:
                proposal = with_companion(proposal, name, arriving[0], inventory, host) or proposal
    for releases, requirement in project.also_requires.items():
        if release.version in SpecifierSet(releases):
            proposal = proposal.installing(requirement)
    return replace(proposal, releases=(*proposal.releases, release))


def with_companion(
    proposal: Proposal, name: str, its_torch: Distribution, inventory: Inventory, host: Host
) -> Proposal | None:
    """Asks for the release that goes with that torch, from the same variant. Returns None if that is not known."""
    version, local = torch.companion_versions(its_torch.version).get(name), its_torch.version.partition("+")[2]
    is_from_elsewhere = local.count(".") == 2 and all(each.flavor != local for each in releases_of(torch.NAME))
    if not version or is_from_elsewhere:  # as AMD's older builds are
        return None
    companion = facts_of_extension(name, f"{version}+{local}" if local else version, its_torch, host)
    # torchaudio has no wheels of kernels. A torch that is installed offers those for every GPU.
    for_this_machine = [f"device-{device.target}" for device in devices_of(host, "rocm")]
    on_offer = [extra for extra in its_torch.extras if extra.startswith("device-") and name == "torchvision"]
    extras = [extra for extra in on_offer if its_torch.is_declared or extra in for_this_machine]
    return _asking_for(companion, extras, [Arrival(companion)], proposal, inventory)


def with_kernels(proposal: Proposal, user: Distribution, lacking: AbsentKernels, inventory: Inventory) -> Proposal:
    """Asks for the wheels that have a package's kernels for some AMD GPUs, and for the parts of ROCm that it needs."""
    for name in (name for name in lacking.wheels if name in inventory.by_name):
        proposal = proposal.removing(name)
    names = [*lacking.wheels, *(f"rocm-sdk-device-{target}" for target in lacking.targets)]
    names += ["rocm-sdk-core"] if "rocm" in lacking.wheels else []
    arrivals = [
        Arrival(Distribution(name, user.version, user.site, is_declared=True, is_version_guessed=True), "")
        for name in names
    ]
    extras = ",".join(f"device-{target}" for target in lacking.targets)
    return proposal.installing(f"{user.name}[{extras}]=={user.version}", arrivals)


def _parts_of_the_old_rocm(release: Release, inventory: Inventory) -> list[str]:
    """They are tied to the release of torch that leaves. ROCm's own stay if another package requires them."""
    installed = inventory.by_name.get(torch.NAME)
    if (
        not installed
        or installed.version == release.full_version
        or not any(each.name == "rocm" for each in installed.requirements)
    ):
        return []
    others = [
        each
        for each in inventory
        if each.name not in (torch.NAME, *torch.COMPANIONS) and not is_a_part_of_rocm(each.name)
    ]
    is_wanted = any(is_a_part_of_rocm(requirement.name) for each in others for requirement in each.requirements)
    stays = is_wanted or release.has_a_wheel_for_each_gpu
    return [
        each.name for each in inventory if is_a_part_of_rocm(each.name) and (each.name.startswith("amd-") or not stays)
    ]


def _tritons_in_the_way(release: Release, inventory: Inventory) -> list[str]:
    """Each maker's torch requires its own Triton, and they all own the same files."""
    tritons = [each for each in inventory if project_of(each.name).comes_with_torch and each.name != "triton-windows"]
    installed = inventory.by_name.get(torch.NAME)
    flavors = {release.flavor, installed.variant if installed else ""}
    is_another_makers = any(flavor.startswith(("rocm", "xpu")) for flavor in flavors)
    is_replaced = not installed or installed.version != release.full_version
    return [each.name for each in tritons] if release.code and is_another_makers and is_replaced else []


def with_wheel(
    proposal: Proposal, sonames: Sequence[str], cuda: int, versions: str, inventory: Inventory, host: Host
) -> Proposal | None:
    """Asks for the one wheel of NVIDIA's that has these libraries, if there is one. `versions` may be a specifier."""
    soname = sonames[0]
    name, usual = wheels.holding(soname, cuda), wheels.requirement_for(soname, cuda)
    if not name or not usual:
        return None
    arrival = Arrival(declared_wheel(name, cuda, inventory.site, host, _likeliest(soname, versions), sonames), versions)
    if not versions or (not versions.startswith("<") and usual != name):
        proposal = proposal.installing(usual, [arrival])
    return proposal.installing(name + versions, [arrival]) if versions else proposal


def holding(distribution: Distribution, proposal: Proposal) -> Proposal:
    """Keeps the installer from moving a distribution to suit another."""
    return proposal if proposal.brings(distribution.name) else proposal.installing(distribution.pin)


def would_move_wheels(user: Distribution, names: Collection[str], inventory: Inventory) -> bool:
    """Returns whether it pins wheels of NVIDIA's that a package of another project requires too."""
    project = project_of(user.name)
    if not user.is_among(project.pins_wheels):
        return False
    others = (each for each in inventory if project_of(each.name) is not project and not wheels.is_nvidias(each.name))
    required = {requirement.name for each in others if each.binaries for requirement in each.requirements}
    return any(name in required and name in inventory.by_name for name in names)


def wheels_holding(
    sonames: Iterable[str], cuda: int, user: Distribution, inventory: Inventory, host: Host
) -> list[Arrival]:
    """Returns the wheels that have these libraries, as they would come among a package's dependencies."""
    held: dict[str, list[str]] = {}
    for soname in sonames:
        held.setdefault(wheels.holding(soname, cuda) or f"nvidia-{soname}", []).append(soname)
    is_pinned = user.is_among(project_of(user.name).pins_wheels)
    return [
        Arrival(
            replace(declared_wheel(name, cuda, inventory.site, host, version, its_sonames), brought_by=user.name), ""
        )
        for name, its_sonames in held.items()
        for version in [UNKNOWN_VERSION if is_pinned else _likeliest(its_sonames[0], "")]
    ]


def _asking_for(
    wanted: Distribution, extras: Iterable[str], arrivals: list[Arrival], proposal: Proposal, inventory: Inventory
) -> Proposal:
    label = f"{wanted.name}[{','.join(extras)}]" if extras else wanted.name
    installed = inventory.by_name.get(wanted.name)
    have, want = as_version(installed.version) if installed else None, as_version(wanted.version)
    if installed and have and have == want and wanted.name not in proposal.change.uninstall:
        # An installer leaves alone what it takes to be there already, whatever its variant or its state.
        is_the_same = installed.variant == wanted.variant and all(each.state == "whole" for each in installed.binaries)
        if not is_the_same:
            proposal = proposal.reinstalling(wanted)
        arrivals = arrivals[1:]
    # `==2.13.0` is met by an installed 2.13.0+cpu.
    is_met_by_another = have and want and have.local and not want.local and have.public == want.public
    return proposal.installing(f"{label}{'===' if is_met_by_another else '=='}{wanted.version}", arrivals)


def _wheel(name: str, sonames: list[str], cuda: int, inventory: Inventory, host: Host, version: str | None) -> Arrival:
    version = version or (_likeliest(sonames[0], "") if sonames else UNKNOWN_VERSION)
    return Arrival(declared_wheel(name, cuda, inventory.site, host, version, sonames), "")


def _likeliest(soname: str, versions: str) -> str:
    """Returns a stand-in for the version that an installer would take, which is the newest that is allowed."""
    if versions.startswith("<"):
        *first, last = parts(versions[1:])
        return ".".join(map(str, [*first, last - 1, _LATER_THAN_ANY]))
    number = wheels.major_version_in(soname)
    return f"{number}.{_LATER_THAN_ANY}" if number else UNKNOWN_VERSION
