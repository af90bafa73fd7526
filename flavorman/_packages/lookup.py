"""Finds the packages that a name means, and those that are worth a verdict when none is named."""

import re

from packaging.utils import canonicalize_name

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages import torch_family
from flavorman._packages.distribution import Distribution
from flavorman._packages.inventory import Inventory
from flavorman._packages.package import Package
from flavorman._packages.releases import has_releases
from flavorman._packages.rules import matches, project_of


def distributions_named(given: str, inventory: Inventory) -> list[Distribution]:
    """A name may be a distribution's, or what is imported: `onnxruntime` also finds onnxruntime-gpu."""
    name = canonicalize_name(given.strip())
    project = project_of(name)
    variants = [each for each in inventory if name == project.name and matches(each.name, project.distributions)]
    found = variants or [each for each in inventory if each.name == name]
    found = found or [each for each in inventory if given.strip() in each.import_names]
    if not found:
        raise FlavormanError(
            "unknown-package",
            f"No package named '{given}' is installed for {inventory.environment.executable}."
            f"{words.suggestion(name, inventory.by_name)} For another environment, give its Python with --python.",
        )
    return found


def behind(package: Package) -> list[Package]:
    """Lists the packages with GPU code that one with no native code requires, as faster-whisper does CTranslate2."""
    inventory = package.inventory
    names = [] if package.binaries else dict.fromkeys(each.name for each in inventory.required_by(package.distribution))
    required = [Package(inventory.by_name[name], inventory) for name in names if name in inventory.by_name]
    return [each for each in required if of_interest(each) and is_listed(each)]


def of_interest(package: Package) -> bool:
    """Tells whether it has GPU code or a known GPU variant, or is an extension of torch's."""
    project = package.project
    is_a_part = matches(package.name, project.parts) and project.name in package.inventory.by_name
    if is_a_part or wheels.is_nvidias(package.name):
        return False
    return is_listed(package) or bool(torch_family.linked_to_torch(package)) or _has_a_gpu_name(package)


def is_listed(package: Package) -> bool:
    """Others are listed only if something is wrong with them."""
    is_known = has_releases(package.project.name) or package.name in torch_family.COMPANIONS
    return bool((is_known and package.binaries) or package.with_gpu_code)


def _has_a_gpu_name(package: Package) -> bool:
    """Its library with the GPU code may be the very file that has gone."""
    has_rules = package.project.main or package.project.opens or package.project.chosen_by
    return bool(has_rules or re.search(r"[-+](gpu|cuda|cu[0-9]{2})", f"{package.name}-{package.version}"))
