"""Finds the packages that a name refers to, and the packages that deserve a verdict when the user names none."""

from functools import lru_cache

from packaging.utils import canonicalize_name

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.families import advice, apis, indexes, torch
from flavorman._packages.families.package import Package, is_a_runtime_wheel
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.inventory import Inventory, Markers

INSTALLABLE = ("torch", "xgboost", "onnxruntime", "tensorflow", "jax", "cupy")  # the projects in the catalogue


def distributions_named(text: str, inventory: Inventory, python: str) -> list[Distribution]:
    """Lists the installed distributions that a name refers to, or raises an error if there are none.

    The name may be a distribution's or an import name: `onnxruntime` also finds onnxruntime-gpu.
    """
    name = canonicalize_name(text.strip())
    project = project_of(name)
    variants = [each for each in inventory if name == project.name and matches(each.name, project.distributions)]
    found = variants or [each for each in inventory if each.name == name]
    found = found or [each for each in inventory if text.strip() in each.import_names]
    if not found:
        raise FlavormanError(
            "unknown-package",
            f"No package named '{text}' is installed for {python}.{words.suggestion(name, inventory.by_name)} For "
            "another environment, give its Python with --python.",
        )
    return found


def gpu_dependencies_of(package: Package, markers: Markers) -> list[Package]:
    """Lists the GPU packages that a package with no GPU code requires, as faster-whisper requires CTranslate2."""
    inventory = package.inventory
    if package.primary_libraries or is_listed(package):
        return []
    requirements = inventory.required_by(package.distribution, markers)
    names = [name for name in dict.fromkeys(each.name for each in requirements) if name in inventory.by_name]
    required = [Package(inventory.by_name[name], inventory) for name in names]
    return [each for each in required if is_of_interest(each) and is_listed(each)]


@lru_cache(maxsize=16)  # One environment is judged for each machine in turn.
def names_of_interest(inventory: Inventory) -> tuple[str, ...]:
    """Returns the names of the distributions that have to do with GPUs."""
    return tuple(each.name for each in inventory if is_of_interest(Package(each, inventory)))


def is_of_interest(package: Package) -> bool:
    """Returns whether a package has GPU code or a known GPU variant, or can be built with GPU code."""
    project = package.project
    is_a_part = matches(package.name, project.parts) and project.name in package.inventory.by_name
    if is_a_part or indexes.is_a_part_of_rocm(package.name) or is_a_runtime_wheel(package.distribution):
        return False
    is_damaged = any(each.state == "damaged" for each in package.binaries)  # the file may have had GPU code
    return is_listed(package) or is_built_to_order(package) or _has_a_gpu_name(package) or is_damaged


def is_built_to_order(package: Package) -> bool:
    """Returns whether people usually compile this kind of package, which gets GPU code only if a toolkit is there."""
    return bool(torch.linked_to_torch(package) or (package.binaries and advice.recipe_for(package.distribution)))


def is_listed(package: Package) -> bool:
    """Returns whether a check of the whole environment shows the package even when nothing is wrong with it."""
    has_a_gpu_variant = has_known_variants(package) or package.name in package.project.cpu_distributions
    is_likely = package.distribution.is_unread and (has_a_gpu_variant or _has_a_gpu_name(package))
    return bool((has_a_gpu_variant and package.binaries) or package.primary_libraries or is_likely)


def has_known_variants(package: Package) -> bool:
    """Returns whether the catalogue knows the package's variants, or the package is a companion of torch."""
    return package.project.name in INSTALLABLE or package.name in torch.COMPANIONS


def _has_a_gpu_name(package: Package) -> bool:
    """Returns whether the package's name or rules say that it is for GPUs.

    The binaries cannot always show that, since the library with the GPU code may be the file that is missing.
    """
    project = package.project
    has_rules = project.main or project.opens or project.chosen_by or project.needs_files
    return bool(has_rules or apis.named_by([package.name, package.version])) and not project.comes_with_torch
