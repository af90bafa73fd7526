"""Runs probes, which ask a GPU driver for facts. Each has a child process of its own, and may be started early.

A probe sends each fact as soon as it is known, since its next call into the driver may never return. Facts are plain
data, and five keys have a meaning here:

    is_complete   nothing more will come
    is_enough     the remaining facts are worth only a short wait
    unloadable    why the driver's library cannot be opened
    mapped        the files that the probe has mapped
    cards         for each device, the identifiers that no other card has: its PCI address and its UUID
"""

import time

from flavorman._ground import stamping
from flavorman._ground.base import recorded
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from flavorman._ground.stamping import Facts, ProbeRequest, Watch

_SHORT_WAIT = 3  # seconds


class ProbeAnswer:
    """The facts that a probe has sent, and how it failed if it did."""

    def __init__(self) -> None:
        self.asked_at = time.time_ns()
        self.facts: Facts = {}
        self.timed_out = False
        self.crash: str | None = None  # how the probe ended, and the last lines that it printed


class RunningProbe:
    """A probe whose child has been started. Call `end`, whether or not its answer was awaited."""

    def __init__(self, request: "ProbeRequest") -> None:
        self.so_far = ProbeAnswer()
        self._child: Child[Facts] = Child(*request)

    def answer(self, deadline: Deadline) -> ProbeAnswer:
        """Waits for the probe's facts until the deadline. Raises FlavormanError if its Python never started."""
        answer, child = self.so_far, self._child
        has_started = self._listen(deadline, until="is_enough")
        if answer.facts.pop("is_enough", False):
            self._listen(Deadline(_SHORT_WAIT))
        elif not answer.facts.get("is_complete"):
            if child.timed_out:
                answer.timed_out = True
            elif not has_started:
                raise child.never_started()
            else:
                answer.crash = f"{child.ending()}.{child.quoted_output()}"
        return answer

    def end(self) -> None:
        self._child.end()

    def _listen(self, deadline: Deadline, until: str = "is_complete") -> bool:
        """Collects facts until the key `until` or `is_complete` arrives. Returns whether any message came."""
        has_heard = False
        for facts in self._child.messages(deadline):
            has_heard = True
            self.so_far.facts |= facts
            if until in facts or "is_complete" in facts:
                break
        return has_heard


# These are for flavorman's own processes, which serve a single request. `ask` removes each item that it uses.
ahead: "dict[ProbeRequest, RunningProbe]" = {}  # the probes that were started early
handed_over: "dict[ProbeRequest, ProbeAnswer]" = {}  # in a helper: the answers that its caller already has


def ask(request: "ProbeRequest", deadline: Deadline, in_place_of: "Iterable[Watch]" = ()) -> ProbeAnswer:
    """Returns the answer to a probe request, from the caller, from a probe that was started early, or from a new one.

    The answer is recorded, so that a portable start repeats the request. That start then need not check the watches in
    `in_place_of`.
    """
    answer = handed_over.pop(request, None)
    if not answer:
        running = ahead.pop(request, None) or RunningProbe(request)
        try:
            answer = running.answer(deadline)
        finally:
            running.end()
    if "unloadable" not in answer.facts:  # the files alone decide whether a driver can be opened
        recorded.answer(request, answer.facts, in_place_of)
    return answer


def earliest() -> int:
    """Returns the start time of the oldest probe whose answer `ask` has yet to return; the present if there is none."""
    answers = [*handed_over.values(), *(running.so_far for running in ahead.values())]
    return min([answer.asked_at for answer in answers], default=time.time_ns())


def digest_of_answers(answers: "dict[ProbeRequest, Facts]") -> bytes:
    """Returns a digest of drivers' answers that is equal for identical machines.

    The cards of such machines have different identifiers, so each identifier is replaced by a number. The numbers still
    show which cards are seen through two APIs.
    """
    numbers: dict[str, int] = {}
    parts = []
    for request in sorted(answers):
        facts = answers[request]
        cards = [[name and numbers.setdefault(name, len(numbers)) for name in card] for card in facts.get("cards", ())]
        other_facts = sorted([(key, value) for key, value in facts.items() if key not in ("mapped", "cards")])
        parts.append((request, cards, other_facts))
    return stamping.digest_of(parts)
