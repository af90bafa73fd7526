"""Loads a library in a child first, since a bad one can kill the process and cannot be unloaded."""

import os
from typing import Any, NamedTuple

from flavorman._base import settings, system_libraries, words
from flavorman._base.children.launch import Child
from flavorman._base.deadline import Deadline
from flavorman._base.errors import FlavormanError
from flavorman._loader import trial_child
from flavorman._loader.preload import Preload
from flavorman._loader.recipe import Recipe
from flavorman._model.manifest import Api


class Plan(NamedTuple):
    recipe: Recipe  # with the tables that the hooks expect
    preload: Preload
    held: list[str]  # what the caller already has open, in an order that loads
    api: Api
    functions: list[str]  # to look for


class Passed(NamedTuple):
    version: str | None
    absent: set[str]
    has_self_test: bool


class TrialFailed(FlavormanError):
    def __init__(self, message: str, culprit: str | None) -> None:
        super().__init__("load-failed", message)
        self.culprit = culprit  # the library that was being opened


def run_trial(plan: Plan, gpu: int | None = None) -> Passed:
    """With no `gpu` they are all hidden: a busy GPU must not push a job onto the CPU."""
    recipe = plan.recipe
    files = [recipe["path"], *recipe["preload"], *plan.preload.opened_later]
    timeout = settings.trial_timeout(sum(os.path.getsize(path) for path in files))
    payload = {
        "recipe": recipe,
        "held": plan.held,
        "opened_later": plan.preload.opened_later,
        "from_system": plan.preload.from_system,
        "on_demand": [soname for soname in plan.preload.from_system if soname not in plan.preload.linked],
        "functions": plan.functions,
        "check": plan.api.check,
        "version": plan.api.version,
        "gpu": gpu,
    }
    variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    if gpu is None:
        variables["CUDA_VISIBLE_DEVICES"] = "-1"
    state: dict[str, Any] = {"doing": "starting", "culprit": None}
    with Child(trial_child.main, payload, variables) as child:
        for answer in child.messages(Deadline(timeout if gpu is None else timeout * 5)):
            # Only this counts: an engine with its own crash handler can exit with any status.
            if answer.get("passed"):
                return Passed(answer["version"], set(answer["absent"]), answer["has_self_test"])
            state |= answer
            if "failed" in answer:
                raise TrialFailed(_told(answer["failed"], answer.get("missing", [])), state["culprit"])
        if child.timed_out:
            message = (
                f"Its trial load hung while {state['doing']}, and was stopped after {timeout:g} s. If the machine "
                "is only slow, raise FLAVORMAN_TRIAL_TIMEOUT."
            )
        else:
            ending = child.ending()
            message = f"Its trial load {ending} while {state['doing']}.{child.last_words()}"
            if "illegal instruction" in ending.lower():
                message += " It is built for a newer processor than this one."
        raise TrialFailed(message, state["culprit"])


def _told(failure: str, missing: list[str]) -> str:
    told = [failure.rstrip(".") + "."]
    if missing:
        told.append(f"Missing: {words.join(missing)}.")
        fixes = {soname: system_libraries.how_to_get(soname) for soname in missing}
        told += [f"For {soname}, {fix}." for soname, fix in fixes.items() if fix]
        if not all(fixes.values()):
            told.append("Install what is missing, or put its folder on the loader path.")
    return " ".join(told)
