"""Words the warnings that the user should see before a plan is carried out."""

from collections.abc import Sequence

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.host import devices_of, problems_of
from flavorman._packages.families.package import variants_of
from flavorman._packages.families.rules import project_of
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.inventory import requirements_of
from flavorman._packages.model.target import Target
from flavorman._packages.plan.goal import Goal
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner


def warnings_for(planner: Planner, goals: Sequence[Goal], outcome: Outcome) -> list[FallbackWarning]:
    warnings = []
    for goal in goals:
        for assessment, target in _requested_assessments(goal, outcome):
            about_gpus = _about_the_gpus(planner, goal, assessment, outcome, target)
            warnings += [FallbackWarning(each._code, _on(target, outcome) + each.message) for each in about_gpus]
        warnings += _about_an_unseen_change(planner.now, goal, outcome)
        warnings += _about_other_variants(planner, goal, outcome) + _about_dependants(planner, goal, outcome)
    warnings += _about_harm(planner.now, outcome)
    return warnings + about_preloading(outcome) + about_removals(outcome)


def require_a_gpu(planner: Planner, goals: Sequence[Goal], outcome: Outcome, required_by: str) -> None:
    """Raises an error if a requested package would run on the CPU.

    A package that flavorman cannot judge gets the benefit of the doubt, if the machine has a GPU.
    """
    for goal in goals:
        for assessment, target in _requested_assessments(goal, outcome):
            if not assessment.devices and not (assessment.verdict == "unknown" and target.cards):
                if target.cards:
                    why = _why_on_the_cpu(planner, goal, assessment, target)
                else:
                    why = _about_drivers(target) or "No GPU was found."
                problem = f"{assessment.package.project.name} would run on the CPU, which {required_by} forbids."
                raise FlavormanError("gpu-required", f"{_on(target, outcome)}{problem} {why}")


def _requested_assessments(goal: Goal, outcome: Outcome) -> list[tuple[Assessment, Target]]:
    """Lists the assessment of each requested package on each machine."""
    return [
        (assessment, judgement.target)
        for judgement in outcome.judgements
        for assessment in judgement.of_interest
        if assessment.package.project.name in (goal.project, *goal.companions)
    ]


def _on(target: Target, outcome: Outcome) -> str:
    return f"On {target}, " if len(outcome.targets) > 1 else ""


def _about_the_gpus(
    planner: Planner, goal: Goal, assessment: Assessment, outcome: Outcome, target: Target
) -> list[FallbackWarning]:
    project = assessment.package.project.name
    label, found = str(outcome.proposal.release_of(project) or assessment.package), []
    idle = [card for card in target.cards if card not in assessment.devices]
    torch_devices = [
        each.devices
        for each, on in _requested_assessments(goal, outcome)
        if _is_the_goals_project(each, goal) and on is target
    ]
    only_follows_torch = not _is_the_goals_project(assessment, goal) and assessment.devices in torch_devices
    if assessment.has_unknown_devices or only_follows_torch:
        return []
    if idle and not assessment.devices:
        why = _why_on_the_cpu(planner, goal, assessment, target)
        found.append(FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {why}"))
    elif idle:
        message = (
            f"{label} cannot use {words.join(idle)}. No single release supports more of these GPUs without losing one "
            "that works now."
        )
        found.append(FallbackWarning("gpu-left-out", message))
    elif not target.cards and (trouble := _about_drivers(target)):
        found.append(FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {trouble}"))
    first = next(iter(devices_of(target.host, "rocm")), None)
    if first and assessment.devices and assessment.devices[0].api == "rocm" and first not in target.cards:
        fix = f"Set HIP_VISIBLE_DEVICES={assessment.devices[0].index}."
        message = f"{label} cannot use {first}, but takes it by default. {fix}"
        found.append(FallbackWarning("gpu-left-out", message))
    compiled = [finding for finding in assessment.findings if finding.code == "ptx-jit"]
    return found + [FallbackWarning("ptx-jit", f"{label}: {finding.message}") for finding in compiled]


def _is_the_goals_project(assessment: Assessment, goal: Goal) -> bool:
    """Returns whether an assessment is of the goal's own project, and not of a companion."""
    return assessment.package.project.name == goal.project


def _about_drivers(target: Target) -> str:
    """Returns sentences if the machine has a GPU whose driver is missing or broken, or only an integrated GPU."""
    if problems := problems_of(target.host, "cuda") + problems_of(target.host, "rocm"):
        return " ".join(problem.message for problem in problems)
    if integrated := registry.devices(target.host, with_integrated=True):
        is_served = any(each.target and not each.target.startswith("gfx9") for each in integrated)
        how = "It is left idle unless FLAVORMAN_INTEGRATED_GPU is 1." if is_served else "No build supports it."
        return f"{integrated[0]} is integrated. {how}"
    cards = [card for card in target.machine.kernel_cards if not card.is_weak]
    return f"This machine has {words.join(cards)}, but no driver for it; `flavorman doctor` says more." if cards else ""


def _why_on_the_cpu(planner: Planner, goal: Goal, assessment: Assessment, target: Target) -> str:
    if not _is_the_goals_project(assessment, goal):
        return " ".join(finding.message for finding in assessment.findings)
    for_it_alone = Planner(planner.inventory, [target])
    alone = for_it_alone.meet(goal, for_it_alone.now) if len(planner.targets) > 1 else None
    release = alone.proposal.release_of(goal.project) if alone else None
    if alone and release and alone.statuses[goal.project].gpus:
        return f"No single release serves all these machines. {release} would serve this one."
    return planner.candidates.why_none(goal.project, goal.versions, target)


def _about_an_unseen_change(now: Outcome, goal: Goal, outcome: Outcome) -> list[FallbackWarning]:
    """Warns if one GPU build replaces another, and no visible GPU can show whether the new one will work."""
    release = outcome.proposal.release_of(goal.project)
    if not release or not release.code or outcome.statuses[goal.project].gpus:
        return []
    installed = {each.package.flavor for each in now.assessments_of(goal.project) if each.package.gpu_api}
    others = installed - {release.flavor}
    message = (
        f"{release} replaces a {words.join(sorted(others))} build, and may not run on the same GPUs and drivers. "
        "Name the machines that it is for with --host."
    )
    return [FallbackWarning("gpu-left-out", message)] if others else []


def _about_other_variants(planner: Planner, goal: Goal, outcome: Outcome) -> list[FallbackWarning]:
    """Warns if a variant that flavorman cannot judge is removed.

    Third parties publish variants for GPUs that flavorman does not judge, so no outcome can show their loss.
    """
    judged = [
        each.package.name
        for each in planner.now.assessments_of(goal.project)
        if each.package.gpu_api or not each.has_unknown_devices
    ]
    return [
        FallbackWarning("gpu-build-removed", f"{each} owns the same files as {goal.project}, so it is removed.")
        for each in variants_of(project_of(goal.project), planner.inventory)
        if each.name in outcome.proposal.change.uninstall and each.name not in judged
    ]


def _about_dependants(planner: Planner, goal: Goal, outcome: Outcome) -> list[FallbackWarning]:
    release = outcome.proposal.release_of(goal.project)
    return [
        FallbackWarning("package-mismatch", f"{name} asks for {goal.project}{limit}, and may not work with {release}.")
        for name, limit in (planner.limits_on(goal.project) if release else {}).items()
        if release and release.version not in limit and not outcome.proposal.installs(name)
    ]


def _about_harm(now: Outcome, outcome: Outcome) -> list[FallbackWarning]:
    warnings = []
    for project in outcome.harmed_since(now):
        before, after = now.statuses[project], outcome.statuses.get(project)
        package = now.assessments_of(project)[0].package
        is_replaced = outcome.proposal.release_of(project)
        if not after or after.has_lost_its_build(before) or (is_replaced and not after.gpus):
            message = f"{package} is a GPU build, and is removed: no build of its kind meets this request."
            warnings.append(FallbackWarning("gpu-build-removed", message))
        else:
            codes = {finding.code for each in outcome.assessments_of(project) for finding in each.findings}
            is_about_releases = is_replaced or "companion-mismatch" in codes
            message = f"This install cannot avoid breaking {package}. {outcome.describe_problem(project)}"
            warnings.append(FallbackWarning("package-mismatch" if is_about_releases else "files-contested", message))
    return warnings


def about_removals(outcome: Outcome) -> list[FallbackWarning]:
    """Warns if a package requires, by name, a distribution that is removed.

    Another variant serves that package just as well, but installers do not know that.
    """
    inventory, markers = outcome.inventory, outcome.targets[0].markers
    gone = {name for name in outcome.proposal.change.uninstall if name not in inventory.by_name}
    return [
        FallbackWarning(
            "package-mismatch",
            f"{user} requires {each.name} by name. `pip check` will say that it is missing, and installing "
            f"{user.name} again would bring it back.",
        )
        for user in (inventory if gone else ())
        for each in requirements_of(user, markers)
        if each.name in gone and not wheels.is_nvidia_wheel(each.name) and not project_of(each.name).comes_with_torch
    ]


def about_preloading(outcome: Outcome) -> list[FallbackWarning]:
    """Warns of the packages that need libraries from flavorman's cache, and so need an explicit preload.

    Those libraries can be pruned, so no import hook relies on them.
    """
    return [
        FallbackWarning(
            "needs-preload",
            f'{name} needs CUDA libraries that cannot be installed here. Call flavorman.preload("{name}") before the '
            f"import, or start the program with `flavorman run --package {name} -- COMMAND`.",
        )
        for name in sorted(outcome.proposal.supplied)
    ]
