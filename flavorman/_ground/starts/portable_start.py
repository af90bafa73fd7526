"""Starts on a new boot, node or container from the portable receipt of an identical machine, with no helper.

A portable receipt is valid if the processor, the kernel and the process match, the files are the same or true copies,
and the drivers give the same answers. The files are checked while the probes run.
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

# By process and request, the one start that probes the drivers. Otherwise each waiting thread would probe them in turn.
_probing_starts: "dict[tuple[int, Keys], PortableStart]" = {}


class _Candidate:
    """A portable receipt that may be valid here, with the observations that are made to check it."""

    def __init__(self, folder: str, summary: "PortableSummary") -> None:
        self.folder, self.summary = folder, summary
        self.portable: PortableReceipt | None = None
        self.seen = recorded.Observations()
        with recorded.recording(self.seen):
            recorded.watch([*recorded.one_by_one(summary["watches"]), *recorded.one_by_one(summary["nodes"])])


class PortableStart:
    """One attempt to start from a portable receipt.

    Use it as a context manager, and keep it open until any cold start that follows has ended.
    """

    def __init__(self, keys: "Keys", view: "ProcessView") -> None:
        self.keys = keys
        variables, mapped, working_folder = view
        self.view: ProcessView = dict(variables), mapped, working_folder
        self._pid = os.getpid()
        self._answers: dict[ProbeRequest, probes.ProbeAnswer] = {}
        self._hardware: list[tuple[Watches, Hardware]] = []  # the state before the probes began

    def __enter__(self) -> "PortableStart":
        return self

    def __exit__(self, *exception: object) -> None:
        if _probing_starts.get((self._pid, self.keys)) is self:
            del _probing_starts[self._pid, self.keys]

    def adopt(self, use: "Callable[[Any], bool]") -> bool:
        """Finds a valid portable receipt, takes its leases, and passes its content to `use`.

        If `use` accepts it, writes a receipt for this node, and returns True.
        """
        if _probing_starts.setdefault((self._pid, self.keys), self) is not self:
            return False
        found = self._find()
        with defer_forks, opening_lock():
            if not found:
                return False
            portable, seen = found
            if not self._suits_the_process(portable, seen) or not use(portable["content"]):
                return False
        receipt_writer.write_adopted(self.keys, self.view, portable, seen)
        return True

    def hand_over(self, seen: recorded.Observations) -> "dict[ProbeRequest, probes.ProbeAnswer]":
        """Returns the drivers' answers for the cold start that follows, so that no slow driver is probed twice."""
        first = _probing_starts.get((self._pid, self.keys), self)
        answers, first._answers = first._answers, {}
        variables, _, folder = first.view
        is_same_process = (os.getpid(), dict(os.environ), system.working_folder()) == (first._pid, variables, folder)
        if not is_same_process:
            return {}
        seen.hardware += first._hardware
        return answers

    def _find(self) -> "tuple[PortableReceipt, recorded.Observations] | None":
        candidates, chosen = self._candidates(), None
        running: dict[ProbeRequest, probes.RunningProbe] = {}
        try:
            for request in dict.fromkeys([each for one in candidates for each in one.summary["questions"]]):
                running[request] = probes.RunningProbe(request)
            matching = self._with_the_same_files(candidates)
            chosen = next((each for each in matching if self._has_same_answers(each, running)), None)
        except (FlavormanError, OSError):  # a cold start will get the same error, and report it
            pass
        finally:
            for each in running.values():
                each.end()
        if not chosen or not chosen.portable:
            return None
        new_leases = receipts.take_leases(chosen.portable["leases"])
        if chosen.seen.changed_files():  # a build or a prune may have changed a file while the probes ran
            receipts.release_leases(new_leases)
            return None
        return chosen.portable, chosen.seen

    def _candidates(self) -> list[_Candidate]:
        """Lists the portable receipts for this kind of machine and of process, the newest first."""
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
        """Returns the candidates whose files match this machine's, keeping one for each set of drivers' answers."""
        by_digest: dict[bytes, _Candidate] = {}
        for candidate in candidates:
            digest = candidate.summary["gist"]
            portable = None if digest in by_digest else receipts.read(candidate.folder, candidate.summary["name"])
            if portable and fingerprints.match_here(portable["files"], candidate.seen):
                candidate.portable, candidate.seen.not_loaded = portable, portable["not_loaded"]
                by_digest[digest] = candidate
        return list(by_digest.values())

    def _has_same_answers(self, candidate: _Candidate, running: "dict[ProbeRequest, probes.RunningProbe]") -> bool:
        self._hardware += candidate.seen.hardware
        for request in candidate.summary["questions"]:
            if request not in self._answers:
                self._answers[request] = running[request].answer(Deadline(settings.probe_timeout()))
        facts = {request: self._answers[request].facts for request in candidate.summary["questions"]}
        return probes.digest_of_answers(facts) == candidate.summary["gist"]

    def _suits_the_process(self, portable: "PortableReceipt", seen: recorded.Observations) -> bool:
        """Returns whether the process still matches the receipt.

        Another thread may have changed it during the probes.
        """
        watches = recorded.by_kind(seen.watches)
        before, now = (stamping.process_state(watches, view) for view in (self.view, stamping.view_of_process()))
        return before == now and not any(map(system.is_loaded, portable["not_loaded"]))
