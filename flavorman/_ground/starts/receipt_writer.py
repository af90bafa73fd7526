"""Writes the receipt for this node, and the portable one that lets a like machine start without a helper."""

import marshal
import os

from flavorman._ground import receipts, stamping
from flavorman._ground.base import probes, recorded
from flavorman._ground.starts import containers, fingerprints
from flavorman._ground.store.receipt_files import ANY_NODE, save_in_first
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    from flavorman._ground.base.recorded import Observations
    from flavorman._ground.model.steps import Lease
    from flavorman._ground.receipts import Keys
    from flavorman._ground.stamping import ProbeRequest, ProcessView, Watches

    class PortableReceipt(TypedDict):
        content: Any
        leases: list[Lease]
        files: fingerprints.Files
        not_loaded: set[str]

    class PortableSummary(TypedDict):
        """A portable receipt's line in its index: what tells if it is worth reading."""

        name: bytes
        watches: Watches
        nodes: Watches  # more of them, which the questions make needless
        free: list[str]  # variables whose values they make needless
        state: bytes
        questions: list[ProbeRequest]
        gist: bytes  # of their answers


_MOST_LISTED = 16


def write(keys: "Keys", process: "ProcessView", content: object, leases: "list[Lease]", seen: "Observations") -> None:
    if seen.is_lasting and not seen.has_hardware_changed():
        _write_for_this_node(keys, process, content, leases, seen)
    # NVIDIA's driver makes some of its device nodes at its first use after a boot.
    if seen.is_lasting and seen.is_portable and not seen.has_hardware_changed(but_for=seen.answered):
        _write_portable(keys, process, content, leases, seen)


def write_adopted(keys: "Keys", process: "ProcessView", portable: "PortableReceipt", seen: "Observations") -> None:
    if not seen.has_hardware_changed():
        _write_for_this_node(keys, process, portable["content"], portable["leases"], seen)


def portable_state(watches: "Watches", free: list[str], process: "ProcessView", kind_of_machine: object) -> bytes:
    """Of the `free` variables, it counts only whether each is set, and whether it hides every GPU."""
    variables = {name: "" if name in free else value for name, value in process[0].items()}
    variables |= {name: "set" for name in free if process[0].get(name, "") not in ("", "-1")}
    of_process = stamping.process_state(watches, (variables, process[1], process[2]))
    return stamping.digest_of(of_process, stamping.hardware_state(watches), kind_of_machine)


def _write_for_this_node(
    keys: "Keys", process: "ProcessView", content: object, leases: "list[Lease]", seen: "Observations"
) -> None:
    key, _ = keys
    digests = {
        folder: {name_filter: stamping.digest_of(listing) for name_filter, listing in listings.items()}
        for folder, listings in seen.listings.items()
    }
    layered = containers.layered_folders(seen)
    receipt: receipts.Receipt = {
        "content": content,
        "leases": leases,
        "watches": recorded.by_kind(seen.watches),
        "stamps": seen.stamps,
        "folders": seen.folders,
        "layered": layered,
        "witness": containers.longest_lived_process() if layered else None,
        "listings": marshal.dumps(digests),
        "mapped": set(process[1]),
        "not_loaded": seen.not_loaded,
        "time_asleep": seen.time_asleep,
    }

    def files_for(folder: str) -> "dict[bytes, Any]":
        # The index only grows, so that the receipts of other kinds of process can still be found.
        watches = recorded.by_kind([*seen.watches, *recorded.one_by_one(receipts.read(folder, key) or {})])
        return {receipts.name_for(key, watches, process): receipt, key: watches}

    save_in_first(receipts.folders(), files_for)


def _write_portable(
    keys: "Keys", process: "ProcessView", content: object, leases: "list[Lease]", seen: "Observations"
) -> None:
    _, key = keys
    files = fingerprints.describe(seen, cached=tuple([entry + os.sep for entry, _ in leases]))
    if not files:
        return
    portable: PortableReceipt = {"content": content, "leases": leases, "files": files, "not_loaded": seen.not_loaded}
    nodes = {watch for watch in seen.answered if watch[0] == "devices"}
    free = sorted(name for kind, name in seen.answered - seen.watches if kind == "variable")  # that nothing read itself
    watches = recorded.by_kind(seen.watches - nodes)
    state, gist = (
        portable_state(watches, free, process, system.kind_of_machine()),
        probes.digest_of_answers(seen.answers),
    )
    listed: PortableSummary = {
        "name": stamping.digest_of(
            key, state, gist, sorted(files["likenesses"].items()), sorted(files["listed"].items())
        ),
        "watches": watches,
        "nodes": recorded.by_kind(nodes),
        "free": free,
        "state": state,
        "questions": list(seen.answers),
        "gist": gist,
    }

    def files_for(folder: str) -> "dict[bytes, Any]":
        others = [each for each in receipts.read(folder, key) or [] if each["name"] != listed["name"]]
        return {listed["name"]: portable, key: [listed, *others][:_MOST_LISTED]}

    save_in_first(receipts.folders(ANY_NODE), files_for)
