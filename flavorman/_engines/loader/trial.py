"""Runs a trial, which loads a library in a child process before the caller does.

A bad library can kill the process that loads it, and cannot be unloaded.
"""

import os
import time

from flavorman._engines.loader import trial_child
from flavorman._engines.loader.trial_child import Passed, StepFailed, StepStarted, TrialTask
from flavorman._ground.accelerators.registry import ACCELERATORS
from flavorman._ground.base import settings, system_libraries, words
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.children.spawn import PrestartedChild
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.loaded import LoadedLibraries
from flavorman._ground.host.loader_watch import watch_loading
from flavorman._ground.model.fixes import AllowExecutableStack, InstallPackage

_TIME_FOR_A_GPU = 5  # a factor on the timeout, since the driver may have to compile code for the GPU
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_NO_GPUS = {each.visibility_variable: "-1" for each in ACCELERATORS if each.visibility_variable}
# Ggml would start a debugger as it aborts, whose output would bury the reason.
_NO_DEBUGGER = {"GGML_NO_BACKTRACE": "1"}


class TrialFailed(FlavormanError):
    """The error for a library that failed, crashed or hung in its trial."""

    def __init__(self, message: str, culprit: str | None, engine_output: str = "", timed_out: bool = False) -> None:
        super().__init__("load-failed", message)
        self.culprit = culprit  # the library that was being opened
        self.engine_output = engine_output  # what the engine raised and printed, in full
        self.timed_out = timed_out


class Trial:
    """A context manager that starts a trial's child process, and ends it on exit.

    If the task names no `gpu`, all GPUs are hidden, since a busy GPU must not push a job onto the CPU.
    """

    def __init__(self, task: TrialTask) -> None:
        self.task, self.since = task, time.time_ns()
        opening = task.plan["opening"]
        files = [opening["library"], *opening["preload"], *task.already_loaded.values()]
        self._seconds = settings.trial_timeout(sum(os.path.getsize(path) for path in files))
        if task.gpu is None:
            self._child = Child(trial_child.main, _without_gpus(task), _ONE_THREAD | _NO_GPUS)
        else:
            self._seconds *= 1 if task.only_starts_device else _TIME_FOR_A_GPU
            self._child = Child(trial_child.main, task, _ONE_THREAD | _NO_DEBUGGER)

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.end()

    def result(self) -> Passed:
        """Waits for the trial to end, and returns what it found. Raises TrialFailed if it did not pass."""
        child, deadline, doing = self._child, Deadline(self._seconds), StepStarted("starting")
        # Only a message counts: an engine with its own crash handler can exit with any status.
        for message in child.messages(deadline):
            if isinstance(message, Passed):
                return message
            if isinstance(message, StepFailed):
                cause = _failure_message(message)
                if self.task.only_starts_device:  # engines often print their reason, and return only that they failed
                    child.ending()
                    cause += child.quoted_output()
                raise TrialFailed(cause, doing.library, f"{message.in_full} {child.output()}")
            doing = message
        if child.timed_out:
            cause = (
                f"In a test process it hung while {doing.what}, and was stopped after {deadline.seconds:g} s. If the "
                "machine is only slow, raise FLAVORMAN_TRIAL_TIMEOUT."
            )
        else:
            ending = child.ending()
            cause = f"In a test process it {ending} while {doing.what}.{child.quoted_output()}"
            if "illegal instruction" in ending.lower():
                cause += " It is built for a newer processor than this one."
        raise TrialFailed(cause, doing.library, child.output(), child.timed_out)


def prestart_trial_child() -> PrestartedChild:
    """Starts a trial's child before its task is known, so that Python's start-up overlaps other work."""
    return PrestartedChild(trial_child.__name__, _ONE_THREAD | _NO_GPUS)


def run_trial(task: TrialTask) -> Passed:
    """Runs a trial to its end. Raises TrialFailed if it does not pass."""
    with Trial(task) as trial:
        return trial.result()


def with_the_callers_copies(trial: Trial, loaded: LoadedLibraries) -> tuple[TrialTask, Passed]:
    """Waits for a trial, and repeats it if it loaded a library of which the caller has loaded another copy.

    That happens with a dependency of a system library, or with a library that is opened at run time. Neither shows up
    when the dependencies are read. Returns the task that passed, and its result.
    """
    task, passed = trial.task, trial.result()
    watch_loading(passed.mapped, task.from_system, trial.since)
    differing = loaded.other_copies_of(path for path in passed.mapped if path not in passed.mapped_by_python)
    already_loaded = loaded.with_dependencies([*task.already_loaded, *differing])
    if already_loaded.keys() == task.already_loaded.keys():
        return task, passed
    with Trial(task._replace(already_loaded=already_loaded)) as again:
        try:
            return with_the_callers_copies(again, loaded)
        except TrialFailed as failure:
            held = [already_loaded[soname] for soname in differing if soname in already_loaded]
            message = f"{failure.message} {loaded.describe_conflicts(held)}"
            raise TrialFailed(message, failure.culprit, failure.engine_output, failure.timed_out) from None


def _without_gpus(task: TrialTask) -> TrialTask:
    """Returns the task without the variables that would make GPUs visible again."""
    plan, opening = task.plan.copy(), task.plan["opening"].copy()
    opening["variables"] = {name: value for name, value in opening["variables"].items() if name not in _NO_GPUS}
    plan["opening"] = opening
    return task._replace(plan=plan)


def _failure_message(failed: StepFailed) -> str:
    sentences = [failed.cause.rstrip(".") + "."]
    if "executable stack" in failed.cause:
        sentences.append(str(AllowExecutableStack()))
    if failed.missing:
        known = [soname for soname in failed.missing if system_libraries.how_to_get(soname)]
        sentences += [f"Missing: {words.join(failed.missing)}.", *(str(InstallPackage(soname)) for soname in known)]
        if known != failed.missing:
            sentences.append("Install what is missing, or put its folder on the loader path before Python starts.")
    return " ".join(sentences)
