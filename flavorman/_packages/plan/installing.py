"""Plans `install`: turns the user's requirements into goals, and meets each in turn."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.fit.platform_rules import platform_name
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.interest import INSTALLABLE
from flavorman._packages.families.rules import project_of
from flavorman._packages.plan.goal import Goal, Purpose
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner


def goals_from(texts: Sequence[str]) -> list[Goal]:
    """Returns a goal for each project in these requirements.

    Projects with fewer variants come first, so that the others can adapt to them.
    """
    asked: dict[str, SpecifierSet] = {}
    for requirement in map(_requirement_in, texts):
        asked[requirement.name] = asked.get(requirement.name, SpecifierSet()) & requirement.specifier
    companions = {name: asked.pop(name) for name in torch.COMPANIONS if name in asked}
    goals = {name: Goal(name, Purpose.NEWEST, versions) for name, versions in asked.items()}
    if companions:  # Companions alone are no reason to change torch's version.
        torch_goal = goals.get(torch.NAME, Goal(torch.NAME, Purpose.LEAST_CHANGE))
        goals[torch.NAME] = replace(torch_goal, companions=companions)
    return sorted(goals.values(), key=lambda goal: len({each.flavor for each in releases_of(goal.project)}))


def plan_install(planner: Planner, goals: Sequence[Goal]) -> Outcome:
    """Returns the outcome of one change that meets all the goals, or raises an error that says why none does."""
    platforms = dict.fromkeys(platform_name(each.host.os, each.host.arch) for each in planner.targets)
    if len(platforms) > 1:
        message = f"One environment cannot work on {words.join(platforms)}. Name machines of one platform."
        raise FlavormanError("bad-setting", message)
    outcome = planner.now
    for goal in goals:
        outcome = _meet_goal(goal, planner, outcome)
    return outcome


def _requirement_in(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except (InvalidRequirement, TypeError):
        message = f"{text!r} is not a package with a specifier, such as torch or 'torch<2.8'."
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


def _meet_goal(goal: Goal, planner: Planner, earlier: Outcome) -> Outcome:
    """Returns an outcome that adds one goal to an earlier outcome, or raises an error.

    Other packages are harmed only where the request leaves no other choice.
    """
    outcome = planner.meet(goal, earlier)
    if not outcome and (goal.is_narrowed or goal.project not in earlier.statuses):
        outcome = planner.meet(replace(goal, may_harm=True), earlier)
    fits = planner.candidates.fitting(goal.project, goal.versions)
    is_on_a_gpu = outcome and goal.project in outcome.statuses and outcome.statuses[goal.project].gpus
    unobtainable = [fit for fit in fits if fit.release in planner.unavailable and (fit.gpus or not outcome)]
    if unobtainable and not is_on_a_gpu:  # A failed download is no reason to move a GPU's user to the CPU.
        raise FlavormanError(
            "unavailable",
            f"No release of {goal.project} that fits this machine could be downloaded. Nothing was changed.",
        )
    if outcome:
        return outcome
    if goal.companions and fits:
        raise FlavormanError("no-build", _about_companions(goal, earlier))
    why = planner.candidates.why_none(goal.project, goal.versions, planner.targets[0])
    raise FlavormanError("no-build", f"Cannot install {goal.project}. {why}")


def _about_companions(goal: Goal, earlier: Outcome) -> str:
    installed = earlier.inventory.by_name.get(torch.NAME)
    if installed and not goal.is_narrowed:
        names = words.join(goal.companions)
        return f"flavorman knows no release of {names} for {installed}. Get it from where that torch came from."
    asked = {torch.NAME: goal.versions, **goal.companions}
    together = words.join(f"{name}{versions}" for name, versions in asked.items())
    return f"No releases that flavorman knows go together as {together}."
