"""The two things that a user can ask for: to install some packages, or to fix those that are installed."""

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
    outcome: Outcome
    projects: list[str]  # that it is for
    warnings: list[FallbackWarning]


class Intent(Protocol):
    def plan(self, planner: Planner) -> InstallPlan:
        """Makes no request, and leaves out the releases that the planner knows to be unavailable."""

    def told(self, planner: Planner, outcome: Outcome) -> InstallPlan:
        """Returns the plan for an outcome, with all that the user should know of it."""

    @property
    def arguments(self) -> list[str]:
        """Those of the flavorman command that asks for it."""


class InstallIntent(NamedTuple):
    requirements: Sequence[str]
    goals: Sequence[Goal]
    gpu_required_by: str | None  # the option or the variable

    def plan(self, planner: Planner) -> InstallPlan:
        return self.told(planner, plan_install(planner, self.goals))

    def told(self, planner: Planner, outcome: Outcome) -> InstallPlan:
        if self.gpu_required_by:
            require_a_gpu(planner, self.goals, outcome, self.gpu_required_by)
        projects = [goal.project for goal in self.goals]
        projects += torch.COMPANIONS if torch.NAME in projects else ()
        return InstallPlan(outcome, projects, warnings_for(planner, self.goals, outcome))

    @property
    def arguments(self) -> list[str]:
        return ["install", *self.requirements, *(["--require-gpu"] if self.gpu_required_by else [])]


class FixIntent(NamedTuple):
    projects: Sequence[str]
    names: Sequence[str]  # that `check` finds those packages by, before the fix and after it

    def plan(self, planner: Planner) -> InstallPlan:
        return self.told(planner, planner.fix(self.projects))

    def told(self, planner: Planner, outcome: Outcome) -> InstallPlan:
        cured = [project for project in self.projects if outcome.has_cured(project, planner.now)]
        replaced = [release.project for release in outcome.proposal.releases]
        return InstallPlan(
            outcome, list(dict.fromkeys([*cured, *replaced])), about_preloading(outcome) + about_removals(outcome)
        )

    @property
    def arguments(self) -> list[str]:
        return ["check", *self.names, "--fix"]
