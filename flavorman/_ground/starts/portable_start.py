"""A start on a new boot, node or container, from the portable receipt of a like machine. It needs no helper.

The receipt holds where the processor, the kernel and the process are alike, the files are the same or true copies,
and the drivers answer as they did there. The files are looked at while the drivers are asked.
"""

import os

from flavorman._ground import defer_forks, opening_lock, receipts, stamping
from flavorman._ground.base import probes, recorded, settings
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.starts import fingerprints, receipt_writer
from flavorman._ground.store.receipt_files import ANY_NODE
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flavorman._ground.receipts import Keys
    from flavorman._ground.stamping import Hardware, ProbeRequest, ProcessView, Watches
    from flavorman._ground.starts.receipt_writer import PortableReceipt, PortableSummary

# By process and request, the start that asks the drivers; or each waiting thread would ask them in its turn.
_first: "dict[tuple[int, Keys], PortableStart]" = {}


class _Candidate:
    def __init__(self, folder: str, listed: "PortableSummary") -> None:
        self.folder, self.listed = folder, listed
        self.portable: PortableReceipt | None = None
        self.seen = recorded.Observations()
        with recorded.recording(self.seen):
            recorded.watch([*recorded.one_by_one(listed["watches"]), *recorded.one_by_one(listed["nodes"])])


class PortableStart:
    """It is a context manager, which lasts until the cold start that may follow has ended."""

    def __init__(self, keys: "Keys", view: "ProcessView") -> None:
        self.keys = keys
        self.view: ProcessView = dict(view[0]), view[1], view[2]
        self._pid = os.getpid()
        self._answers: dict[ProbeRequest, probes.ProbeAnswer] = {}
        self._hardware: list[tuple[Watches, Hardware]] = []  # as it was before the questions

    def __enter__(self) -> "PortableStart":
        return self

    def __exit__(self, *exception: object) -> None:
        if _first.get((self._pid, self.keys)) is self:
            del _first[self._pid, self.keys]

    def adopt(self, use: "Callable[[Any], bool]") -> bool:
        """Passes `use` the content of a portable receipt that holds, with its leases taken."""
        if _first.setdefault((self._pid, self.keys), self) is not self:
            return False
        found = self._find()
        with defer_forks, opening_lock():
            if not found or not self._suits_the_process(*found) or not use(found[0]["content"]):
                return False
        receipt_writer.write_adopted(self.keys, self.view, *found)
        return True

    def hand_over(self, seen: recorded.Observations) -> "dict[ProbeRequest, probes.ProbeAnswer]":
        """Gives the drivers' answers to the cold start that follows, so that no driver's seconds are spent twice."""
        first = _first.get((self._pid, self.keys), self)
        answers, first._answers = first._answers, {}
        variables, _, folder = first.view
        is_same_process = (os.getpid(), dict(os.environ), system.working_folder()) == (first._pid, variables, folder)
        if not is_same_process:
            return {}
        seen.hardware += first._hardware
        return answers

    def _find(self) -> "tuple[PortableReceipt, recorded.Observations] | None":
        candidates, chosen = self._candidates(), None
        asking: dict[ProbeRequest, probes.RunningProbe] = {}
        try:
            for question in dict.fromkeys([each for one in candidates for each in one.listed["questions"]]):
                asking[question] = probes.RunningProbe(question)
            holding = self._with_the_same_files(candidates)
            chosen = next((each for each in holding if self._is_answered_alike(each, asking)), None)
        except (FlavormanError, OSError):  # a cold start will meet it too, and tell it
            pass
        finally:
            for each in asking.values():
                each.end()
        if not chosen or not chosen.portable:
            return None
        new_leases = receipts.take_leases(chosen.portable["leases"])
        if chosen.seen.changed_files():  # while the drivers were asked, as by a build or a prune
            receipts.release_leases(new_leases)
            return None
        return chosen.portable, chosen.seen

    def _candidates(self) -> list[_Candidate]:
        """Lists those for this kind of machine and of process, the newest first."""
        _, key = self.keys
        folders = receipts.folders(ANY_NODE)
        listed = [(folder, each) for folder in folders for each in receipts.read(folder, key) or []]
        kind = system.kind_of_machine() if listed else None
        return [
            _Candidate(folder, each)
            for folder, each in listed
            if each["state"] == receipt_writer.portable_state(each["watches"], each["free"], self.view, kind)
        ]

    def _with_the_same_files(self, candidates: list[_Candidate]) -> list[_Candidate]:
        by_gist: dict[bytes, _Candidate] = {}
        for candidate in candidates:
            gist = candidate.listed["gist"]
            portable = None if gist in by_gist else receipts.read(candidate.folder, candidate.listed["name"])
            if portable and fingerprints.holds_here(portable["files"], candidate.seen):
                candidate.portable, candidate.seen.not_loaded = portable, portable["not_loaded"]
                by_gist[gist] = candidate
        return list(by_gist.values())

    def _is_answered_alike(self, candidate: _Candidate, asking: "dict[ProbeRequest, probes.RunningProbe]") -> bool:
        self._hardware += candidate.seen.hardware
        for question in candidate.listed["questions"]:
            if question not in self._answers:
                self._answers[question] = asking[question].answer(Deadline(settings.probe_timeout()))
        facts = {question: self._answers[question].facts for question in candidate.listed["questions"]}
        return probes.digest_of_answers(facts) == candidate.listed["gist"]

    def _suits_the_process(self, portable: "PortableReceipt", seen: recorded.Observations) -> bool:
        """Another thread may have changed it while the drivers were asked."""
        watches = recorded.by_kind(seen.watches)
        before, now = (stamping.process_state(watches, view) for view in (self.view, stamping.view_of_process()))
        return before == now and not any(map(system.is_loaded, portable["not_loaded"]))
