"""What `install` means to do about the packages that it is asked for, and all that the user should know of that."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.model.host import problems_of
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.interest import INSTALLABLE
from flavorman._packages.families.package import variants_of
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.model.findings import Effect
from flavorman._packages.model.target import Target
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Goal, Planner
from flavorman._packages.plan.proposal import Arrival
from flavorman._packages.plan.repairs import Repairs


class InstallPlan(NamedTuple):
    goals: list[Goal]
    outcome: Outcome
    warnings: list[FallbackWarning]


def goals_from(texts: Sequence[str]) -> list[Goal]:
    """Those with fewer variants come first, so that the others can suit them."""
    asked: dict[str, SpecifierSet] = {}
    for requirement in map(_requirement_in, texts):
        asked[requirement.name] = asked.get(requirement.name, SpecifierSet()) & requirement.specifier
    companions = {name: asked.pop(name) for name in torch.COMPANIONS if name in asked}
    goals = {name: Goal(name, versions, is_an_upgrade=True) for name, versions in asked.items()}
    if companions:  # which alone are no reason to move torch
        goals[torch.NAME] = replace(goals.get(torch.NAME, Goal(torch.NAME)), companions=companions)
    return sorted(goals.values(), key=lambda goal: len({each.flavor for each in releases_of(goal.project)}))


def plan_install(planner: Planner, goals: list[Goal], gpu_required_by: str | None) -> InstallPlan:
    outcome = planner.now
    for goal in goals:
        outcome = _meeting(goal, planner, outcome)
    return _with_warnings(planner, goals, outcome, gpu_required_by)


def with_what_arrives(
    planner: Planner, plan: InstallPlan, arriving: list[Distribution], gpu_required_by: str | None
) -> InstallPlan | str:
    """Judges the plan again on what the installer would really install. Returns why not, if it does not pass."""
    promised, proposal = plan.outcome, plan.outcome.proposal
    accepted, projects = set(promised.harmed_since(planner.now)), [goal.project for goal in plan.goals]

    def failing(outcome: Outcome) -> list[str]:
        short = [
            project
            for project in projects
            if project in promised.standings
            if project not in outcome.standings
            or outcome.standings[project].merit[:2] < promised.standings[project].merit[:2]
        ]
        return [*short, *(project for project in outcome.harmed_since(planner.now) if project not in accepted)]

    def passes(outcome: Outcome) -> bool:
        return not failing(outcome)

    proposal = replace(proposal, arrivals={proposal.change.install[0]: tuple(map(Arrival, arriving))})
    for may_use_the_cache in (False, True):
        repairs = Repairs(planner.inventory, planner.targets, planner.now, projects, passes, may_use_the_cache)
        if outcome := repairs.of(proposal):
            return _with_warnings(planner, plan.goals, outcome, gpu_required_by)
    unmended = Outcome(planner.inventory, planner.targets, proposal)
    project = failing(unmended)[0]
    return f"What the installer would install does not fit. {_what_ails(project, unmended)}"


def _requirement_in(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        message = f"'{text}' is not a package with a specifier, such as torch or 'torch<2.8'."
        raise FlavormanError("bad-setting", message) from None
    requirement.name = name = canonicalize_name(requirement.name)
    known = [*INSTALLABLE, *torch.COMPANIONS]
    if name not in known:
        project = project_of(name).name
        is_a_variant = project in known
        hint = f" Ask for '{project}'; flavorman picks the variant." if is_a_variant else words.suggestion(name, known)
        raise FlavormanError("unknown-package", f"flavorman installs {words.join(known)}, but not '{name}'.{hint}")
    if requirement.extras or requirement.url or requirement.marker or "+" in str(requirement.specifier):
        raise FlavormanError("bad-setting", f"In '{text}', give only a name and versions; flavorman picks the variant.")
    return requirement


def _meeting(goal: Goal, planner: Planner, earlier: Outcome) -> Outcome:
    """Harm is done only where the versions that were asked for leave no other choice."""
    is_narrowed = bool(goal.versions or any(goal.companions.values()))
    outcome = planner.meet(goal, earlier)
    if not outcome and (is_narrowed or goal.project not in earlier.standings):
        outcome = planner.meet(goal, earlier, may_harm=True)
    fits = planner.candidates.fitting(goal.project, goal.versions)
    is_on_a_gpu = outcome and goal.project in outcome.standings and outcome.standings[goal.project].gpus
    unobtainable = [fit for fit in fits if not planner.can_be_had(fit.release) and (fit.gpus or not outcome)]
    if unobtainable and not is_on_a_gpu:  # which is no reason to take a GPU's user to the CPU
        raise FlavormanError("unavailable", f"No release of {goal.project} that fits can be had. Nothing was changed.")
    if outcome:
        return outcome
    if goal.companions and fits:
        asked = words.join(
            f"{name}{versions}" for name, versions in {torch.NAME: goal.versions, **goal.companions}.items()
        )
        installed = earlier.inventory.by_name.get(torch.NAME)
        beside = f", or can be put beside {installed}" if installed and not is_narrowed else ""
        raise FlavormanError("no-build", f"No releases that flavorman knows go together as {asked}{beside}.")
    why = planner.candidates.why_none(goal.project, goal.versions, planner.targets[0])
    raise FlavormanError("no-build", f"Cannot install {goal.project}. {why}")


def _with_warnings(planner: Planner, goals: list[Goal], outcome: Outcome, gpu_required_by: str | None) -> InstallPlan:
    warnings = []
    for goal in goals:
        for judgement in outcome.judgements:
            target = judgement.target
            on = f"On {target}, " if len(outcome.judgements) > 1 else ""
            assessments = [each for each in judgement.of_interest if each.package.project.name == goal.project]
            for assessment in assessments[:1]:
                if (
                    gpu_required_by
                    and not assessment.devices
                    and not (assessment.verdict == "unknown" and target.cards)
                ):
                    why = _why_on_the_cpu(planner, goal, target) if target.cards else "This machine shows none."
                    raise FlavormanError(
                        "gpu-required", f"{on}{gpu_required_by} requires a GPU for {goal.project}. {why}"
                    )
                about_gpus = _about_the_gpus(planner, goal, assessment, outcome, target)
                warnings += [FallbackWarning(each._code, on + each.message) for each in about_gpus]
        warnings += _about_other_variants(planner, goal, outcome) + _about_dependants(planner, goal, outcome)
    warnings += _about_harm(planner.now, outcome) + [
        _about_preloading(name) for name in outcome.proposal.change.preload
    ]
    return InstallPlan(goals, outcome, warnings)


def _about_the_gpus(
    planner: Planner, goal: Goal, assessment: Assessment, outcome: Outcome, target: Target
) -> list[FallbackWarning]:
    label, found = str(outcome.proposal.release_of(goal.project) or assessment.package), []
    idle = [card for card in target.cards if card not in assessment.devices]
    if assessment.verdict == "unknown":
        return []
    if idle and not assessment.devices:
        found.append(
            FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {_why_on_the_cpu(planner, goal, target)}")
        )
    elif idle:
        message = f"{label} cannot use {words.join(idle)}, and no one release serves more of these GPUs."
        found.append(FallbackWarning("gpu-left-out", message))
    elif not target.cards and (trouble := _about_drivers(target)):
        found.append(FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {trouble}"))
    compiled = [finding for finding in assessment.findings if finding.code == "ptx-jit"]
    return found + [FallbackWarning("ptx-jit", f"{label}: {finding.message}") for finding in compiled]


def _about_drivers(target: Target) -> str:
    """Returns sentences if the machine has a GPU that shows only to the kernel, or whose driver does not work."""
    if problems := problems_of(target.host, "cuda") + problems_of(target.host, "rocm"):
        return " ".join(problem.message for problem in problems)
    cards = [card for card in target.machine.kernel_cards if not card.is_weak]
    return f"This machine has {words.join(cards)}, but no driver for it; `flavorman doctor` says more." if cards else ""


def _why_on_the_cpu(planner: Planner, goal: Goal, target: Target) -> str:
    for_it_alone = Planner(planner.inventory, [target])
    alone = for_it_alone.meet(goal, for_it_alone.now) if len(planner.targets) > 1 else None
    release = alone.proposal.release_of(goal.project) if alone else None
    if alone and release and alone.standings[goal.project].gpus:
        return f"No one release serves all these machines. {release} would serve this one."
    return planner.candidates.why_none(goal.project, goal.versions, target)


def _about_other_variants(planner: Planner, goal: Goal, outcome: Outcome) -> list[FallbackWarning]:
    """Others publish variants for GPUs that flavorman does not judge, so no outcome can show their loss."""
    project = project_of(goal.project)
    foreign = [
        each for each in variants_of(project, planner.inventory) if not matches(each.name, project.distributions)
    ]
    return [
        FallbackWarning("gpu-build-removed", f"{each} owns the same files as {goal.project}, so it is removed.")
        for each in foreign
        if each.name in outcome.proposal.change.uninstall
    ]


def _about_dependants(planner: Planner, goal: Goal, outcome: Outcome) -> list[FallbackWarning]:
    release = outcome.proposal.release_of(goal.project)
    return [
        FallbackWarning("package-mismatch", f"{name} asks for {goal.project}{limit}, and may not work with {release}.")
        for name, limit in planner.limits_on(goal.project).items()
        if release and release.version not in limit
    ]


def _about_harm(now: Outcome, outcome: Outcome) -> list[FallbackWarning]:
    warnings = []
    for project in outcome.harmed_since(now):
        before, after = now.standings[project], outcome.standings.get(project)
        package = now.assessments_of(project)[0].package
        is_replaced = outcome.proposal.release_of(project)
        if not after or after.has_lost_its_build(before) or (is_replaced and not after.gpus):
            message = f"{package} is a GPU build, and is removed: no build of its kind meets this request."
            warnings.append(FallbackWarning("gpu-build-removed", message))
        else:
            codes = {finding.code for each in outcome.assessments_of(project) for finding in each.findings}
            is_about_releases = is_replaced or "companion-mismatch" in codes
            message = f"This request leaves no way to spare {package}. {_what_ails(project, outcome)}"
            warnings.append(FallbackWarning("package-mismatch" if is_about_releases else "files-contested", message))
    return warnings


def _about_preloading(name: str) -> FallbackWarning:
    message = (
        f'{name} does not find its CUDA libraries by itself. Call flavorman.preload("{name}") before the import, or '
        f"start the program with `flavorman run --package {name} -- COMMAND`."
    )
    return FallbackWarning("needs-preload", message)


def _what_ails(project: str, outcome: Outcome) -> str:
    assessments = outcome.assessments_of(project)
    findings = [finding for each in assessments for finding in (*each.findings, *each.about_libraries)]
    worst = max(findings, key=lambda finding: finding.effect is not Effect.NONE, default=None)
    return f"{assessments[0].package}: {worst.message}" if worst else "It loses a library that it requires."
