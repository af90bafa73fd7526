"""Starts the helper process and listens to it, and holds the helper's own entry point.

Everything that could disturb the caller runs in the helper: imports, threads and downloads.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from flavorman._ground import PACKAGE_FOLDER, defer_forks, receipts
from flavorman._ground.base import heartbeat, probes, recorded, settings, stderr
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.recorded import Observations
from flavorman._ground.base.stderr import OnProgress
from flavorman._ground.starts.messages import (
    Heartbeat,
    HelperTask,
    Job,
    JobFailed,
    JobResult,
    Log,
    Message,
    Progressed,
    StandardErrorText,
)
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest

T = TypeVar("T")

_SECONDS_TO_CLEAR_UP = 1.5


def first_observations() -> recorded.Observations:
    """Returns a start's first observations: flavorman, Python, and the variables of flavorman and the loader."""
    seen = recorded.Observations()
    with recorded.recording(seen):
        recorded.stamp(os.path.join(PACKAGE_FOLDER, "__init__.py"))
        recorded.stamp(sys.executable or "")
        recorded.watch([("variables", prefix) for prefix in ("FLAVORMAN_", *system.LOADER_VARIABLES)])
    return seen


def ask_helper(
    job: Job[T],
    observations: Observations | None = None,
    progress: OnProgress | None = None,
    answers: "dict[ProbeRequest, probes.ProbeAnswer] | None" = None,
    cleanup_seconds: float = _SECONDS_TO_CLEAR_UP,
) -> JobResult[T]:
    """Runs a job in a new helper, and relays its progress, its logs and the caller's Ctrl-C."""
    task = HelperTask(job, observations, stderr.terminal(), _log_level(), progress is not None, answers or {})
    while True:
        caller = os.getpid()
        try:
            return _ask(task, progress, cleanup_seconds)
        except FlavormanError:
            if os.getpid() == caller:  # otherwise a fork has copied this greenlet, and the helper belongs to the parent
                raise


def _ask(task: HelperTask, progress: OnProgress | None, cleanup_seconds: float) -> JobResult[Any]:
    silence = Deadline(settings.stall_timeout())
    with Child(main, task, role="helper") as child:
        try:
            answer = _listen(child, silence, progress)
        except BaseException:
            child.stop(cleanup_seconds)
            raise
        if isinstance(answer, JobResult):
            receipts.take_leases(answer.leases)  # taken while the helper still holds its own leases
    if isinstance(answer, JobFailed):
        error = FlavormanError(answer.code, answer.message)
        error._details = answer.details
        raise error
    assert isinstance(answer, JobResult)
    return answer


def _listen(child: Child[Message], silence: Deadline, progress: OnProgress | None) -> Message:
    """Relays the helper's output, progress and logs until its final message, and returns that message."""
    has_started = False
    for message in child.messages(silence):
        has_started = True
        if isinstance(message, StandardErrorText):
            stderr.write(message.text)
        elif isinstance(message, Progressed):
            assert progress is not None
            progress(*message)
        elif isinstance(message, Log):
            sys.modules["logging"].getLogger("flavorman").log(message.level, "%s", message.text)
        elif not isinstance(message, Heartbeat):
            return message
        silence.restart()
    if child.timed_out:
        raise FlavormanError(
            "system",
            f"flavorman's helper process made no progress for {silence.seconds:g} s. A server may be down, or so may "
            "a network file system that holds the cache, a manifest or a folder on the loader path. If the machine "
            "is only slow, raise FLAVORMAN_STALL_TIMEOUT.",
        )
    if not has_started:
        raise child.never_started()
    raise FlavormanError(
        "system",
        f"flavorman's helper process {child.ending()}.{child.quoted_output()} Check that the job has memory to spare, "
        "and try again.",
    )


def _log_level() -> int | None:
    """Returns the level of flavorman's logger; None if the caller does not use logging."""
    if "logging" not in sys.modules:
        return None
    with defer_forks:
        import logging
    return logging.getLogger("flavorman").getEffectiveLevel()


def main(task: HelperTask, send: Callable[[Message], None]) -> None:
    """Runs the job and sends its result. This is the helper's entry point."""
    from flavorman._ground.host.ahead import detecting_ahead

    send(Heartbeat())
    heartbeat.listen(lambda: send(Heartbeat()))
    probes.handed_over.update(task.answers)
    with recorded.recording(task.observations):
        ahead = task.job.drivers_to_ask()
        with detecting_ahead(*ahead) if ahead else nullcontext():
            from flavorman._ground.starts.running import run

            answer = run(task, send)
    send(answer)
    while True:  # the helper's leases must last until the caller has taken its own, and has ended this process
        time.sleep(0.1)
