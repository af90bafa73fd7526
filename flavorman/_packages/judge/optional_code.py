"""GPU code that does not run here is not always a fault, since a package may be meant to do without it."""

from flavorman._ground.accelerators.cuda import targets
from flavorman._ground.base import words
from flavorman._packages.families import apis
from flavorman._packages.families.package import Package, apis_linked_by, other_backends
from flavorman._packages.families.rules import projects
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Absent, Effect, Finding
from flavorman._packages.model.inventory import Markers, requirements_of

_FAILURES = (Effect.NO_GPU, Effect.DAMAGED)


def is_only_a_fast_path(assessment: Assessment, own: list[Finding]) -> bool:
    """Code for one kind of GPU alone, such as sm_90a, is one."""
    codes = {each.code for each in [*assessment.findings, *own] if each.effect in _FAILURES}
    if assessment.package.project.has_optional_code:
        return bool(codes) and not any(code.startswith("files-") for code in codes)
    code = assessment.code
    return (
        codes == {"gpu-architecture"}
        and code is not None
        and bool(code.targets)
        and all(map(targets.is_for_one_gpu, code.targets))
    )


def why_it_may_do_without(assessment: Assessment, markers: Markers) -> Finding | None:
    """Finds a library for another API beside the one that fails, or an extra that GPU users are to ask for."""
    package, main = assessment.package, assessment.main
    failures = [each for each in assessment.findings if each.effect in _FAILURES]
    is_damaged = any(each.code.startswith("files-") for each in failures)
    if not main or not main.code or is_damaged or (assessment.devices and not failures):
        return None
    if package.project.main or package.project.chosen_by:
        return None
    shown = {api for each in other_backends(main, package.libraries) for api in (*each.apis, *apis_linked_by(each))}
    lacks_only_libraries = failures and all(isinstance(each.cause, Absent) for each in failures)
    if others := apis.titles_of(shown - {main.code.accelerator}):
        why = f"It also has a back end for {words.join(others)}, which was not tested."
    elif lacks_only_libraries and (extra := _extra_for_gpus(package, markers)):
        why = f"It may well run on the CPU as it is. To use a GPU, install `{package.name}[{extra}]`."
    else:
        return None
    return Finding("not-tested", why, Effect.UNTESTED)


def _extra_for_gpus(package: Package, markers: Markers) -> str | None:
    """Returns one that is not installed. A package whose name or rules say that it is for GPUs has no such choice."""
    distribution, installed = package.distribution, package.inventory.by_name
    if package.project.name in projects() or apis.named_by([package.name]):
        return None
    extras = [extra for extra in distribution.extras if apis.named_by([extra]) == package.gpu_api]
    are_met = (
        all(each.name in installed for each in requirements_of(distribution, markers, [extra])) for extra in extras
    )
    return extras[-1] if extras and not any(are_met) else None
