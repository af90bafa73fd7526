"""Loads a library in a child first, since a bad one can kill the process and cannot be unloaded."""

import os
import time

from flavorman._accelerators.registry import ACCELERATORS
from flavorman._base import settings, system_libraries, words
from flavorman._base.children.launch import Child
from flavorman._base.children.spawn import Spare
from flavorman._base.deadline import Deadline
from flavorman._base.errors import FlavormanError
from flavorman._host.loaded import LoadedLibraries, soname_of
from flavorman._host.loader_watch import watch_loading
from flavorman._loader import trial_child
from flavorman._loader.load_order import as_the_process_has_them
from flavorman._loader.trial_child import Doing, Failed, Order, Passed
from flavorman._model.fixes import AllowExecutableStack, InstallPackage

_TIME_FOR_A_GPU = 5  # times as long, as it may have code to compile
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_NO_GPUS = {each.visibility_variable: "-1" for each in ACCELERATORS if each.visibility_variable}


class TrialFailed(FlavormanError):
    def __init__(self, message: str, culprit: str | None) -> None:
        super().__init__("load-failed", message)
        self.culprit = culprit  # the library that was being opened


def spare_for_a_trial() -> Spare:
    return Spare(trial_child.__name__, _ONE_THREAD | _NO_GPUS)


def try_as_the_caller(order: Order, loaded: LoadedLibraries) -> tuple[Order, Passed]:
    """Runs a trial, and again if it took a library of which the caller has loaded another copy.

    That happens with a dependency of a system library, or one that is opened at run time, which no walk shows.
    """
    while True:
        since = time.time_ns()
        passed = run_trial(order)
        watch_loading(passed.mapped, order.from_system, since)
        opened = {
            soname_of(path): path
            for path in passed.mapped
            if path not in passed.mapped_by_python and not system_libraries.is_python_extension(path)
        }
        differing = [soname for soname, path in opened.items() if loaded.path_of(soname) not in (None, path)]
        already_loaded = as_the_process_has_them([*order.already_loaded, *differing], loaded)
        if already_loaded.keys() == order.already_loaded.keys():
            return order, passed
        order = order._replace(already_loaded=already_loaded)


def run_trial(order: Order) -> Passed:
    """Raises TrialFailed. With no `gpu` they are all hidden: a busy GPU must not push a job onto the CPU."""
    opening = order.plan["opening"]
    files = [opening["library"], *opening["preload"], *order.already_loaded.values()]
    seconds = settings.trial_timeout(sum(os.path.getsize(path) for path in files))
    deadline = Deadline(seconds if order.gpu is None else seconds * _TIME_FOR_A_GPU)
    if order.gpu is None:
        plan, opening = order.plan.copy(), opening.copy()
        opening["variables"] = {name: value for name, value in opening["variables"].items() if name not in _NO_GPUS}
        plan["opening"] = opening
        order = order._replace(plan=plan)

    doing = Doing("starting")
    with Child(trial_child.main, order, _ONE_THREAD | (_NO_GPUS if order.gpu is None else {})) as child:
        # Only a message counts: an engine with its own crash handler can exit with any status.
        for message in child.messages(deadline):
            if isinstance(message, Passed):
                return message
            if isinstance(message, Failed):
                raise TrialFailed(_failure_message(message), doing.library)
            doing = message
        if child.timed_out:
            cause = (
                f"Its trial load hung while {doing.what}, and was stopped after {deadline.seconds:g} s. If the "
                "machine is only slow, raise FLAVORMAN_TRIAL_TIMEOUT."
            )
        else:
            ending = child.ending()
            cause = f"Its trial load {ending} while {doing.what}.{child.last_words()}"
            if "illegal instruction" in ending.lower():
                cause += " It is built for a newer processor than this one."
        raise TrialFailed(cause, doing.library)


def _failure_message(failed: Failed) -> str:
    sentences = [failed.cause.rstrip(".") + "."]
    if "executable stack" in failed.cause:
        sentences.append(str(AllowExecutableStack()))
    if failed.missing:
        known = [soname for soname in failed.missing if system_libraries.how_to_get(soname)]
        sentences += [f"Missing: {words.join(failed.missing)}.", *(str(InstallPackage(soname)) for soname in known)]
        if known != failed.missing:
            sentences.append("Install what is missing, or put its folder on the loader path before Python starts.")
    return " ".join(sentences)
