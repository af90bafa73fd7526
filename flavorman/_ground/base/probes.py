"""Questions to GPU drivers. Each is asked by a probe in a child of its own, and may be asked ahead of its need.

A probe sends each fact as soon as it is known, since its next call may never return. Facts are plain data, and five
have a meaning here:

    is_complete   nothing more will come
    is_enough     the rest is worth only a short wait
    unloadable    why the driver's library cannot be opened
    mapped        the files that the probe has mapped
    cards         for each device, the names that no other card has: its PCI address and its UUID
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
    def __init__(self) -> None:
        self.asked_at = time.time_ns()
        self.facts: Facts = {}
        self.timed_out = False
        self.crash: str | None = None  # how the probe ended, and its last words


class RunningProbe:
    """A question that is under way. `end` it, whether or not its answer was awaited."""

    def __init__(self, question: "ProbeRequest") -> None:
        self.so_far = ProbeAnswer()
        self._child: Child[Facts] = Child(*question)

    def answer(self, deadline: Deadline) -> ProbeAnswer:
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
                answer.crash = f"{child.ending()}.{child.last_words()}"
        return answer

    def end(self) -> None:
        self._child.end()

    def _listen(self, deadline: Deadline, until: str = "is_complete") -> bool:
        has_heard = False
        for facts in self._child.messages(deadline):
            has_heard = True
            self.so_far.facts |= facts
            if until in facts or "is_complete" in facts:
                break
        return has_heard


# For processes of flavorman's own, which serve one request. `ask` takes each once.
ahead: "dict[ProbeRequest, RunningProbe]" = {}
handed_over: "dict[ProbeRequest, ProbeAnswer]" = {}  # in a helper: those that its caller has already got


def ask(question: "ProbeRequest", deadline: Deadline, in_place_of: "Iterable[Watch]" = ()) -> ProbeAnswer:
    """Records the answer, so that a like start asks again. It then need not look at the watches `in_place_of`."""
    answer = handed_over.pop(question, None)
    if not answer:
        asking = ahead.pop(question, None) or RunningProbe(question)
        try:
            answer = asking.answer(deadline)
        finally:
            asking.end()
    if "unloadable" not in answer.facts:  # which the files alone decide
        recorded.answer(question, answer.facts, in_place_of)
    return answer


def earliest() -> int:
    """Returns a time before every question whose answer `ask` has yet to give."""
    answers = [*handed_over.values(), *(asking.so_far for asking in ahead.values())]
    return min([answer.asked_at for answer in answers], default=time.time_ns())


def digest_of_answers(answers: "dict[ProbeRequest, Facts]") -> bytes:
    """Returns what is equal for like machines. Their cards have other names, but the same ones are seen by two APIs."""
    numbers: dict[str, int] = {}
    parts = []
    for question in sorted(answers):
        facts = answers[question]
        cards = [[name and numbers.setdefault(name, len(numbers)) for name in card] for card in facts.get("cards", ())]
        parts.append((question, cards, sorted([fact for fact in facts.items() if fact[0] not in ("mapped", "cards")])))
    return stamping.digest_of(parts)
