"""Builds an inventory from a lock's packages, and says which packages' facts are not known."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from flavorman._ground.model.host import Host
from flavorman._packages.families import apis
from flavorman._packages.families.rules import project_of, projects
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.plan.proposal import Arrival, Proposal, inventory_after
from flavorman._packages.projects.known_facts import Catalogue
from flavorman._packages.projects.locked import LockedPackage
from flavorman._packages.projects.reading import WheelReader

_LARGEST_PURE_WHEEL = 20 * 10**6


class Forecast(NamedTuple):
    """The environment that installing some packages would make."""

    inventory: Inventory
    unread: list[LockedPackage]  # packages of which nothing is known, or only what their publishers declare
    uninstallable: list[LockedPackage]  # packages with no wheel for this machine, and no source


def forecast_of(packages: Sequence[LockedPackage], before: Inventory, host: Host, reader: WheelReader) -> Forecast:
    """Returns the forecast for installing these packages into the environment `before`."""
    installed = {each.name: LockedPackage(each.name, each.version) for each in before}
    catalogue = Catalogue(installed | {each.name: each for each in packages}, before.site, host)
    arriving, unread = [], []
    for package in filter(_can_be_installed, packages):
        known, was_read = catalogue.facts_of(package)
        needs_reading = not (known and was_read) and not _is_pure_python(package)
        read = reader.facts_of(package.wheel, needs_reading) if package.wheel else None
        if needs_reading and not read:
            unread.append(package)
        bare = Distribution(
            package.name, package.version, before.site, requires=package.requires, is_unread=needs_reading
        )
        arriving.append(read or known or bare)
    inventory = replace(
        inventory_after(before, Proposal().installing("the lock", map(Arrival, arriving))), is_a_forecast=True
    )
    uninstallable = [each for each in packages if not _can_be_installed(each)]
    return Forecast(_with_shared_files_at_risk(inventory, arriving), unread, uninstallable)


def _can_be_installed(package: LockedPackage) -> bool:
    """Returns whether a package can be installed in a useful form.

    A package whose GPU code comes only through an extra, as JAX's does, is of no use without that extra.
    """
    lacks_its_gpu_code = project_of(package.name).parts and apis.named_by([package.missing_extra])
    return package.is_installable and not lacks_its_gpu_code


def _is_pure_python(package: LockedPackage) -> bool:
    """Returns whether a wheel can be assumed to have no native code.

    Its tags are not enough, since some wheels with GPU code are tagged for any platform.
    """
    wheel = package.wheel
    if not wheel or any(tag.platform != "any" for tag in wheel.tags):
        return False
    project = project_of(package.name)
    is_suspect = (project.name in projects() and not project.parts) or apis.named_by([package.name, package.version])
    if is_suspect and not package.name.startswith("cuda-"):
        return False
    return (wheel.size or 0) <= _LARGEST_PURE_WHEEL


def _with_shared_files_at_risk(inventory: Inventory, arriving: Sequence[Distribution]) -> Inventory:
    """Marks as overwritten, in both owners, each file that two new packages own with different content.

    The installer may write either of them last.
    """
    new = {each.name for each in arriving}

    def at_risk(distribution: Distribution) -> Distribution:
        binaries = []
        for binary in distribution.binaries:
            copies = [theirs for owner, theirs in inventory.owners_of(binary.path) if owner.name in new]
            is_contested = any(theirs.digest != binary.digest for theirs in copies)
            binaries.append(replace(binary, state="overwritten", recorded_size=0) if is_contested else binary)
        return replace(distribution, binaries=tuple(binaries))

    return replace(inventory, by_name={each.name: at_risk(each) if each.name in new else each for each in inventory})
