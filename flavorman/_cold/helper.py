"""The helper process, from both ends. All that could disturb the caller runs in it: imports, threads and downloads."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, TypeVar

from flavorman import _receipt
from flavorman._base import heartbeat, questions, recorded, settings, stderr
from flavorman._base.children.launch import Child
from flavorman._base.deadline import Deadline
from flavorman._base.errors import FlavormanError
from flavorman._base.recorded import Observations
from flavorman._base.stderr import OnProgress
from flavorman._cold.messages import (
    Failed,
    Fetch,
    Heartbeat,
    Job,
    Load,
    Log,
    Message,
    Order,
    Planned,
    Preload,
    Progressed,
    Show,
    Supplied,
)
from flavorman._forks import defer_forks

if TYPE_CHECKING:
    from flavorman._stamps import Question

T = TypeVar("T")

_SECONDS_TO_CLEAR_UP = 1.5


def ask_helper(
    job: Job,
    answer_type: type[T],
    observations: Observations | None = None,
    progress: OnProgress | None = None,
    answers: "dict[Question, questions.Answer] | None" = None,
) -> T:
    """Runs a job in a new helper, and relays its progress, its logs and the caller's Ctrl-C."""
    order = Order(job, observations, stderr.terminal(), _log_level(), progress is not None, answers or {})
    while True:
        caller = os.getpid()
        try:
            return _ask(order, answer_type, progress)
        except FlavormanError:
            if os.getpid() == caller:  # otherwise a fork has copied this greenlet, and the helper is the parent's
                raise


def _ask(order: Order, answer_type: type[T], progress: OnProgress | None) -> T:
    silence = Deadline(settings.stall_timeout())
    with Child(main, order, role="helper") as child:
        try:
            answer = _listen(child, silence, progress)
        except BaseException:
            child.stop(_SECONDS_TO_CLEAR_UP)
            raise
        if isinstance(answer, Planned | Supplied):
            _receipt.take_leases(answer.plan["leases"])  # while the helper still has its own
    if isinstance(answer, Failed):
        error = FlavormanError(answer.code, answer.message)
        error._details = answer.details
        raise error
    assert isinstance(answer, answer_type)
    return answer


def _listen(child: Child[Message], silence: Deadline, progress: OnProgress | None) -> Message:
    has_started = False
    for message in child.messages(silence):
        has_started = True
        if isinstance(message, Show):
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
            f"flavorman's helper process made no progress for {silence.seconds:g} s. A server may be down, or a "
            "network file system that holds the cache, a manifest or a folder on the loader path. If the machine is "
            "only slow, raise FLAVORMAN_STALL_TIMEOUT.",
        )
    if not has_started:
        raise child.never_started()
    raise FlavormanError(
        "system",
        f"flavorman's helper process {child.ending()}.{child.last_words()} Check that the job has memory to spare, "
        "and try again.",
    )


def _log_level() -> int | None:
    if "logging" not in sys.modules:
        return None
    with defer_forks:
        import logging
    return logging.getLogger("flavorman").getEffectiveLevel()


def main(order: Order, send: Callable[[Message], None]) -> None:
    """Runs in the helper."""
    send(Heartbeat())
    heartbeat.listen(lambda: send(Heartbeat()))
    questions.handed_over.update(order.answers)
    with recorded.recording(order.observations), _ahead_of(order.job):
        from flavorman._cold import jobs

        answer = jobs.run(order, send)
    send(answer)
    while True:  # its leases must last until the caller has taken its own, and has ended this process
        time.sleep(0.1)


def _ahead_of(job: Job) -> AbstractContextManager[None]:
    from flavorman._loader.ahead import accelerators_at_a_glance, detecting_ahead

    if isinstance(job, Preload):
        return detecting_ahead(["cuda"], job.process.python_prefix)
    if isinstance(job, Load) or (isinstance(job, Fetch) and job.host is None):
        given = [job.arguments.manifest, job.flags.manifest] if isinstance(job, Load) else [job.arguments.manifest]
        accelerators = accelerators_at_a_glance(job.name, job.registration.manifest, *given)
        return detecting_ahead(accelerators, job.process.python_prefix)
    return nullcontext()
