"""The change that puts a chosen release in place of what is installed."""

from collections.abc import Iterable

from packaging.specifiers import SpecifierSet

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.model.releases import as_version
from flavorman._packages import files, torch_family
from flavorman._packages.audit import Audit
from flavorman._packages.change import Change, name_in
from flavorman._packages.choose import Choice, Claims
from flavorman._packages.inventory import Inventory
from flavorman._packages.package import Package
from flavorman._packages.releases import Release
from flavorman._packages.rules import matches, projects

# Their libraries keep one soname across CUDA majors, so one's wheel replaces the other's.
_KEEP_THEIR_SONAMES = ("nvidia-cudnn", "nvidia-nccl", "nvidia-cusparselt", "nvidia-nvshmem")


def claims_of(audits: Iterable[Audit], but_for: Iterable[str]) -> dict[str, tuple[int, str]]:
    """Returns the wheels that working packages use, leaving out these projects."""
    leaving = set(but_for)
    claims: dict[str, tuple[int, str]] = {}
    for audit in audits:
        goes_with_torch = "torch" in leaving and torch_family.works_through_torch(audit.package)
        if (
            audit.needs
            and audit.verdict != "broken"
            and audit.package.project.name not in leaving
            and not goes_with_torch
        ):
            for path in audit.needs.in_use:
                for owner, _ in audit.package.inventory.owners_of(path):
                    wheel = wheels.parse(owner.name)
                    if wheel and wheel.family in _KEEP_THEIR_SONAMES and audit.needs.suits(owner.name, path):
                        claims.setdefault(wheel.family, (wheel.major, audit.package.name))
    return claims


def claims_by(choice: Choice) -> Claims:
    release = choice.release
    is_used = choice.devices and not choice.takes and not projects()[release.project].does_without_wheels
    families = [family for family in release.brings if family in _KEEP_THEIR_SONAMES and is_used]
    return dict.fromkeys(families, (release.cuda_major or 0, release.project))


def change_for(choice: Choice, inventory: Inventory, companions: Iterable[str] = ()) -> Change:
    """`companions` names those of torch that are wanted though they are not installed."""
    release, project = choice.release, projects()[choice.release.project]
    # Where its wheels would overwrite another package's, it gets its libraries from flavorman's cache.
    does_without = bool(choice.takes and (release.extras or release.needs)) or not choice.devices
    brought = _wheels_brought(release, does_without)
    extras = [extra for extra in release.extras if not does_without]
    if project.parts and release.extras and does_without:
        extras = [f"{release.extras[0]}-local"]
    install = [_pin(release.distribution, str(release.version), release, inventory, extras)]
    if release.project == "torch":
        install += companions_for(release, inventory, companions)
    if not does_without:
        install += filter(None, (wheels.requirement_for(soname, release.cuda_major or 0) for soname in release.needs))
    if release.project != "torch":  # which pins its own
        install += wheels.limits_for(choice.devices, brought)
    if project.needs_numpy_1 and release.version in SpecifierSet(project.needs_numpy_1):
        install.append("numpy<2")

    variants = [each.name for each in inventory if matches(each.name, project.distributions)]
    leaving = [name for name in variants if name != release.distribution]
    plugin = f"{project.name}-{release.extras[0]}-" if release.extras else "jaxlib"
    leaving += [
        each.name
        for each in inventory
        if matches(each.name, project.parts) and not each.name.startswith((plugin, "jaxlib"))
    ]
    kept = [wheels.Wheel(family, major).name for family, (major, _) in choice.takes.items()]
    evicted = [name for name in brought if project.does_without_wheels and _family(name) in choice.takes]
    leaving += [name for name in colliding(brought, inventory) if not (evicted and name in kept)]
    return with_sharers(
        Change(tuple(leaving), tuple(dict.fromkeys(install)), tuple(evicted)), inventory, brought
    ) | Change(
        reinstall=tuple(inventory.by_name[name].pin for name in kept if evicted and name in inventory.by_name),
        preload=(release.distribution,) if choice.devices and _needs_preload(release, does_without) else (),
    )


def with_sharers(change: Change, inventory: Inventory, brought: Iterable[str]) -> Change:
    """An uninstall also deletes what others share. Those that the install brings go too; the rest are put back."""
    coming = {*brought, *map(name_in, change.install)}
    sharers = files.sharers(change.uninstall, inventory)
    return change | Change(
        uninstall=tuple(each.name for each in sharers if each.name in coming),
        reinstall=tuple(each.pin for each in sharers if each.name not in coming),
    )


def limits_on(package: Package) -> dict[str, SpecifierSet]:
    """Returns, by distribution, the versions of the package that others ask for."""
    moves_with_it = [*torch_family.COMPANIONS, *(part.name for part in package.parts)]
    return {
        other.name: requirement.specifier
        for other in package.inventory
        if other.name not in moves_with_it
        for requirement in package.inventory.requirements_of(other)
        if requirement.name == package.name
    }


def colliding(coming: Iterable[str], inventory: Inventory) -> list[str]:
    """Lists the installed wheels of NVIDIA's that share a folder with one of these."""
    new = {wheel.family: wheel for wheel in map(wheels.parse, coming) if wheel}
    installed = filter(None, map(wheels.parse, inventory.by_name))
    return [wheel.name for wheel in installed if new.get(wheel.family, wheel) != wheel]


def companions_for(release: Release, inventory: Inventory, wanted: Iterable[str] = ()) -> list[str]:
    versions = torch_family.companion_versions(str(release.version))
    names = [name for name in torch_family.COMPANIONS if name in inventory.by_name or name in wanted]
    return [_pin(name, versions[name], release, inventory) if name in versions else name for name in names]


def _pin(name: str, version: str, release: Release, inventory: Inventory, extras: Iterable[str] = ()) -> str:
    label = f"{name}[{','.join(extras)}]" if extras else name
    if release.is_from_pytorch:
        return f"{label}=={version}+{release.flavor}"
    # `==2.13.0` is met by an installed 2.13.0+cpu.
    installed = as_version(inventory.by_name[name].version) if name in inventory.by_name else None
    return f"{label}{'===' if installed and installed.local and installed.public == version else '=='}{version}"


def _wheels_brought(release: Release, does_without: bool) -> list[str]:
    cuda = release.cuda_major
    if not cuda or (does_without and (release.extras or release.needs)):
        return []
    families = [family for family in release.brings if cuda < 13 or family in _KEEP_THEIR_SONAMES]
    return [wheels.Wheel(family, cuda).name for family in dict.fromkeys(families)]


def _family(name: str) -> str | None:
    wheel = wheels.parse(name)
    return wheel and wheel.family


def _needs_preload(release: Release, does_without: bool) -> bool:
    ignores = projects()[release.project].ignores_wheels
    return does_without or bool(ignores and release.version in SpecifierSet(ignores))
