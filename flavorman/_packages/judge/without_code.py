"""Judges a package in which no GPU code was found. Finding none does not prove that it is a CPU build."""

import re

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._packages.families import advice, apis, interest, torch
from flavorman._packages.families.package import Package, apis_linked_by, is_a_runtime_wheel
from flavorman._packages.families.rules import matches, project_of, projects
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Effect, Finding, UnfitRelease

_TOO_LARGE_FOR_A_SCRIPT = 1 << 12  # bytes; a linker script is named like a library, but cannot be read as one
_DEVELOPMENT_EXTRA = re.compile(r"""extra *== *['"][\w-]*(test|dev|doc|bench|lint|example)""")


def finding_for(package: Package, torch_assessment: Assessment | None) -> Finding:
    """Returns the finding that calls the package a CPU build, or says why it may still use a GPU."""
    is_on_another_api = torch_assessment and (
        torch_assessment.has_unknown_devices or torch_assessment.package.gpu_api in ("metal", "xpu")
    )
    if torch_assessment and is_on_another_api and package.name in torch.COMPANIONS:
        return Finding(
            "no-gpu-code",
            f"It has no GPU code of its own for this GPU, and uses {torch_assessment.package}'s.",
            Effect.NONE,
        )
    if not package.binaries and package.version == "unknown" and not package.distribution.is_unread:
        message = (
            "This folder holds no environment, wheel or library. For a project that is not installed, name its lock."
        )
        return Finding("no-gpu-code", message, Effect.NONE)
    if doubt := _why_it_may_use_a_gpu(package):
        return Finding("no-gpu-code", doubt, Effect.NONE)
    if package.name not in torch.COMPANIONS and package.name != torch.NAME and torch.linked_to_torch(package):
        return Finding(
            "cpu-build", "It was compiled with no GPU code, so its operators run only on the CPU.", Effect.NONE
        )
    cause = UnfitRelease() if interest.has_known_variants(package) else None
    return Finding("cpu-build", "It is a CPU build.", Effect.NONE, cause)


def accelerator_of(package: Package) -> str | None:
    """Returns the API that the package is named after or links to, if there is exactly one."""
    shown = [package.gpu_api] if package.gpu_api else _linked_apis(package)
    named = {apis.apis()[name].accelerator for name in shown} - {None}
    return named.pop() if len(named) == 1 else None


def _why_it_may_use_a_gpu(package: Package) -> str | None:
    """Returns a sentence on why the package may use a GPU, or None if it is a CPU build."""
    project, distribution = package.project, package.distribution
    if any(each.is_unread for each in (distribution, *package.parts)):
        return "flavorman has not read this wheel. To read it, add --download."
    if is_a_runtime_wheel(distribution):
        return "It is one of NVIDIA's library packages, and no installed package with GPU code uses it."
    if package.plugins:
        return f"It may use a GPU through {words.join(package.plugins)}, which flavorman cannot judge."
    if not package.binaries:
        return "It has no native code, so whether it uses the GPU depends on the packages that it calls."
    if package.gpu_api:
        title = distribution.variant or apis.apis()[package.gpu_api].title
        return f"It is built for {title}, and flavorman finds no code in it that tells which GPUs it can use."
    if linked := _linked_apis(package):
        return f"It links to {words.join(apis.titles_of(linked))}, so it may use a GPU. Which GPUs was not tested."
    if _is_known_as_a_cpu_build(package):
        return None
    if project.name in interest.INSTALLABLE:
        return f"It is a variant of {project.name} that flavorman does not know, and may use a GPU in its own way."
    if shown := {api for each in package.libraries for api in each.apis}:
        return (
            f"It has no GPU code that flavorman can read, but may use {words.join(apis.titles_of(shown))} as it runs."
        )
    if project.compiles:
        return "It has no GPU code of its own, but may compile some as it runs."
    sizes = {each.inner: each.recorded_size for each in package.binaries if not each.library}
    if unread := [inner for inner, size in sizes.items() if (size or 0) > _TOO_LARGE_FOR_A_SCRIPT]:
        return f"flavorman cannot read its {unread[0]}, which may have GPU code."
    return _why_it_may_use_a_gpu_indirectly(package) if not advice.recipe_for(distribution) else None


def _why_it_may_use_a_gpu_indirectly(package: Package) -> str | None:
    """Returns a sentence if the package may use a GPU through kernel files or through a dependency.

    A torch extension ships its kernels' source and requires torch however it was compiled, so neither counts for it.
    """
    distribution, is_an_extension = package.distribution, bool(torch.linked_to_torch(package))
    if distribution.kernel_files and not is_an_extension:
        return f"It has {words.join(distribution.kernel_files)} files, which it may compile or load as it runs."
    runtime_requirements = [each for each in distribution.requirements if not _DEVELOPMENT_EXTRA.search(str(each))]
    runtime_requirements = [
        each for each in runtime_requirements if not each.marker or each.name in package.inventory.by_name
    ]
    through = [each.name for each in runtime_requirements if _can_use_a_gpu(each.name) and each.name != package.name]
    if is_an_extension:
        through = [name for name in through if name not in (torch.NAME, *torch.COMPANIONS)]
    if through:
        return (
            f"It has no GPU code of its own, but may use a GPU through {words.join(list(dict.fromkeys(through))[:3])}."
        )
    return None


def _can_use_a_gpu(distribution: str) -> bool:
    return (
        project_of(distribution).name in projects()
        or wheels.is_nvidia_wheel(distribution)
        or bool(apis.named_by([distribution]))
    )


def _is_known_as_a_cpu_build(package: Package) -> bool:
    project, name = package.project, package.name
    is_catalogued = interest.has_known_variants(package) and matches(name, [*project.distributions, *project.parts])
    return is_catalogued or name in project.cpu_distributions or name.endswith("-cpu")


def _linked_apis(package: Package) -> set[str]:
    return {api for each in package.libraries for api in apis_linked_by(each)}
