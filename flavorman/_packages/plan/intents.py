"""Defines the two things that a user can ask for: to install some packages, or to fix the installed ones."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from flavorman._ground.base.errors import FallbackWarning
from flavorman._packages.families import torch
from flavorman._packages.plan.goal import Goal
from flavorman._packages.plan.installing import plan_install
from flavorman._packages.plan.outcome import Outcome
from flavorman._packages.plan.planner import Planner
from flavorman._packages.plan.warnings import about_preloading, about_removals, require_a_gpu, warnings_for


class InstallPlan(NamedTuple):
    """A change, with the warnings that the user should see before it is made."""

    outcome: Outcome
    projects: list[str]  # the projects that the plan is for
    warnings: list[FallbackWarning]


class Intent(Protocol):
    """A user's request, which can be planned again when a release turns out to be unavailable."""

    def plan(self, planner: Planner) -> InstallPlan:
        """Returns the best plan without the releases that the planner knows to be unavailable. It uses no network."""

    def plan_for(self, planner: Planner, outcome: Outcome) -> InstallPlan:
        """Returns the plan for an outcome, with all the warnings that the user should see."""

    @property
    def arguments(self) -> list[str]:
        """The arguments of the flavorman command that makes this request."""


class InstallIntent(NamedTuple):
    """A request to install some packages."""

    requirements: Sequence[str]
    goals: Sequence[Goal]
    gpu_required_by: str | None  # the name of the option or variable that requires a GPU, if any

    def plan(self, planner: Planner) -> InstallPlan:
        return self.plan_for(planner, plan_install(planner, self.goals))

    def plan_for(self, planner: Planner, outcome: Outcome) -> InstallPlan:
        if self.gpu_required_by:
            require_a_gpu(planner, self.goals, outcome, self.gpu_required_by)
        projects = [goal.project for goal in self.goals]
        if torch.NAME in projects:
            projects += torch.COMPANIONS
        return InstallPlan(outcome, projects, warnings_for(planner, self.goals, outcome))

    @property
    def arguments(self) -> list[str]:
        return ["install", *self.requirements, *(["--require-gpu"] if self.gpu_required_by else [])]


class FixIntent(NamedTuple):
    """A request to fix some installed projects."""

    projects: Sequence[str]
    names: Sequence[str]  # names by which `check` finds those packages, both before and after the fix

    def plan(self, planner: Planner) -> InstallPlan:
        return self.plan_for(planner, planner.fix(self.projects))

    def plan_for(self, planner: Planner, outcome: Outcome) -> InstallPlan:
        fixed = [project for project in self.projects if outcome.has_fixed(project, planner.now)]
        replaced = [release.project for release in outcome.proposal.releases]
        projects = list(dict.fromkeys([*fixed, *replaced]))
        return InstallPlan(outcome, projects, about_preloading(outcome) + about_removals(outcome))

    @property
    def arguments(self) -> list[str]:
        return ["check", *self.names, "--fix"]
