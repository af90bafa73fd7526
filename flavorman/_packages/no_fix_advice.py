"""Words the advice for a package that the planner has no fix for."""

from packaging.specifiers import SpecifierSet

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._ground.base.versions import major
from flavorman._packages.families import advice, interest, torch
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Absent, Effect, ForAnotherTorch, ThroughTorch, UnfitRelease
from flavorman._packages.model.target import Target
from flavorman._packages.plan.goal import Goal, Purpose
from flavorman._packages.plan.planner import Planner


def way_to_a_gpu_build(assessment: Assessment, target: Target) -> str:
    """Returns advice that names another build, or says how to compile one; empty if neither would help."""
    package, causes = assessment.package, [finding.cause for finding in assessment.findings]
    if assessment.devices or not target.cards or ThroughTorch() in causes:
        return ""
    codes = {finding.code for finding in assessment.findings}
    has_a_plugin = assessment.verdict == "unknown" and interest.has_known_variants(package)
    has_no_gpu_code = "no-gpu-code" in codes and not has_a_plugin and not package.plugins
    lacks_code_for_these_gpus = has_no_gpu_code or bool(codes & {"cpu-build", "no-gpu", "wrong-vendor"})
    is_a_variant_that_may_work = assessment.verdict == "unknown" and package.gpu_api
    if lacks_code_for_these_gpus and not is_a_variant_that_may_work:
        published = advice.other_build_of(package.project.name, target)
        if published:
            return published

    is_an_extension = torch.is_torch_extension(package, target.markers) and not interest.has_known_variants(package)
    recipe = advice.recipe_for(package.distribution, is_an_extension and package.distribution.may_be_rebuilt)
    is_unfit = any(isinstance(cause, UnfitRelease | ForAnotherTorch) for cause in causes)
    building_may_help = (
        "cpu-build" in codes
        or (lacks_code_for_these_gpus and not is_an_extension)
        or (is_unfit and package.distribution.was_built_here)
    )
    if not recipe or not building_may_help:
        return ""
    torch_distribution = package.inventory.by_name.get(torch.NAME) if is_an_extension else None
    cuda = torch_distribution.cuda if torch_distribution else None
    return advice.how_to_build(recipe, package.distribution, target, cuda)


def has_a_release_for(assessment: Assessment, planner: Planner) -> bool:
    """Returns whether the catalogue has a release of the package for these GPUs, whatever else is installed."""
    project = torch.NAME if assessment.package.name in torch.COMPANIONS else assessment.package.project.name
    return any(fit.gpus for fit in planner.candidates.fitting(project, SpecifierSet()))


def why_no_fix(assessment: Assessment, planner: Planner, target: Target) -> str:
    """Returns sentences on why the planner found no fix for a package; empty if there is nothing to add."""
    package, causes = assessment.package, [finding.cause for finding in assessment.findings]
    if package.name in torch.COMPANIONS and any(isinstance(cause, ForAnotherTorch) for cause in causes):
        return (
            f"Install it from where {package.inventory.by_name[torch.NAME]} came from, in the release that matches it."
        )
    if UnfitRelease() not in causes or ThroughTorch() in causes or package.name in torch.COMPANIONS:
        return _about_absent_wheels(assessment)
    if not interest.has_known_variants(package):
        hint = "`flavorman check FILE.whl` tells whether one fits before it is installed."
        return f"flavorman knows no other release of {package.name}. {hint}" if assessment.verdict != "cpu" else ""
    if assessment.devices:
        return "No single release serves more of these GPUs without losing one that it uses now."
    if not target.cards and assessment.verdict != "broken":
        return ""
    if has_a_release_for(assessment, planner):
        harmful = planner.meet(Goal(package.project.name, Purpose.FIX, may_harm=True), planner.now)
        release = harmful.proposal.release_of(package.project.name) if harmful else None
        if harmful and release and (harmed := harmful.harmed_since(planner.now)):
            fix = "Uninstall that, or use another environment."
            return f"{release} would run, but would break {words.join(harmed)}. {fix}"
    elif (
        package.gpu_api != "cuda"
        and package.name != torch.NAME
        and package.gpu_api in {each.api for each in target.cards}
    ):
        return f"flavorman knows no other release of {package.name}."
    return planner.candidates.why_none(package.project.name, SpecifierSet(), target, but_for=package.version)


def _about_absent_wheels(assessment: Assessment) -> str:
    toolkit = assessment.code.toolkit if assessment.code and assessment.code.accelerator == "cuda" else None
    absent = [each.cause for each in assessment.findings if each.effect is Effect.NO_GPU]
    sonames = [soname for cause in absent if isinstance(cause, Absent) for soname in cause.sonames]
    wanted = dict.fromkeys(wheels.requirement_for(soname, major(toolkit or "0")) for soname in sonames)
    if not wanted or None in wanted:
        return ""
    return (
        f"That needs {words.join(wanted)}, which cannot be installed beside the other packages here. Install another "
        f"release of {assessment.package.name}, or give it an environment of its own."
    )
