"""Recognises GPU code that a package is meant to run without, so that its failure here is not a fault."""

from flavorman._ground.accelerators.cuda import targets
from flavorman._ground.base import words
from flavorman._packages.families import apis
from flavorman._packages.families.package import Package, apis_linked_by, other_backends
from flavorman._packages.families.rules import projects
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Absent, Effect, Finding
from flavorman._packages.model.inventory import Markers, requirements_of

_FAILURES = (Effect.NO_GPU, Effect.DAMAGED)


def is_only_a_fast_path(assessment: Assessment, other_findings: list[Finding]) -> bool:
    """Returns whether the GPU code that fails here is only an optional fast path.

    That is so if the package's rules say it, or if all the code is for single kinds of GPU, such as sm_90a.
    """
    codes = {each.code for each in [*assessment.findings, *other_findings] if each.effect in _FAILURES}
    if assessment.package.project.has_optional_code:
        return bool(codes) and not any(code.startswith("files-") for code in codes)
    code = assessment.code
    if codes != {"gpu-architecture"} or code is None or not code.targets:
        return False
    return all(map(targets.is_for_one_gpu, code.targets))


def why_code_may_be_optional(assessment: Assessment, markers: Markers) -> Finding | None:
    """Returns a finding if the package may work although its primary library does not.

    It may have a library for another API, or an extra that GPU users are meant to install.
    """
    package, primary = assessment.package, assessment.primary_library
    failures = [each for each in assessment.findings if each.effect in _FAILURES]
    is_damaged = any(each.code.startswith("files-") for each in failures)
    if not primary or not primary.code or is_damaged or (assessment.devices and not failures):
        return None
    if package.project.main or package.project.chosen_by:
        return None
    backend_apis = {
        api for each in other_backends(primary, package.libraries) for api in (*each.apis, *apis_linked_by(each))
    }
    lacks_only_libraries = failures and all(isinstance(each.cause, Absent) for each in failures)
    if others := apis.titles_of(backend_apis - {primary.code.accelerator}):
        why = f"It also has a back end for {words.join(others)}, which was not tested."
    elif lacks_only_libraries and (extra := _extra_for_gpus(package, markers)):
        why = f"It may well run on the CPU as it is. To use a GPU, install `{package.name}[{extra}]`."
    else:
        return None
    return Finding("not-tested", why, Effect.UNTESTED)


def _extra_for_gpus(package: Package, markers: Markers) -> str | None:
    """Returns the package's extra for GPUs, if none is installed.

    A package whose name or rules say that it is for GPUs has no such choice.
    """
    distribution, installed = package.distribution, package.inventory.by_name
    if package.project.name in projects() or apis.named_by([package.name]):
        return None
    extras = [extra for extra in distribution.extras if apis.named_by([extra]) == package.gpu_api]
    are_met = (
        all(each.name in installed for each in requirements_of(distribution, markers, [extra])) for extra in extras
    )
    return extras[-1] if extras and not any(are_met) else None
