"""Writes the receipt for this node, and the portable receipt that lets an identical machine start with no helper."""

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
    from flavorman._ground.stamping import ProbeRequest, ProcessView, Watch, Watches

    class PortableReceipt(TypedDict):
        content: Any
        leases: list[Lease]
        files: fingerprints.Files
        not_loaded: set[str]

    class PortableSummary(TypedDict):
        """A portable receipt's entry in its index, which shows whether the receipt is worth reading."""

        name: bytes
        watches: Watches
        nodes: Watches  # the watches on device nodes, which repeating the probes makes needless
        free: list[str]  # the variables whose exact values the probes make needless
        state: bytes
        questions: list[ProbeRequest]  # the probes to repeat
        gist: bytes  # the digest of their answers


_MOST_LISTED = 16


def write(keys: "Keys", process: "ProcessView", content: object, leases: "list[Lease]", seen: "Observations") -> None:
    """Writes each of the two receipts, if the observations allow it."""
    if seen.is_lasting and not seen.has_hardware_changed():
        _write_for_this_node(keys, process, content, leases, seen)
    # NVIDIA's driver makes some of its device nodes at its first use after a boot.
    if seen.is_lasting and seen.is_portable and not seen.has_hardware_changed(but_for=seen.answered):
        _write_portable(keys, process, content, leases, seen)


def write_adopted(keys: "Keys", process: "ProcessView", portable: "PortableReceipt", seen: "Observations") -> None:
    """Writes this node's receipt after a portable start."""
    if not seen.has_hardware_changed():
        _write_for_this_node(keys, process, portable["content"], portable["leases"], seen)


def portable_state(watches: "Watches", free: list[str], process: "ProcessView", kind_of_machine: object) -> bytes:
    """Returns a digest of the state that a machine and process must have to use a portable receipt.

    For the variables in `free`, the digest covers only whether each is set, and whether it hides every GPU.
    """
    actual, mapped, working_folder = process
    variables = {name: "" if name in free else value for name, value in actual.items()}
    variables |= {name: "set" for name in free if actual.get(name, "") not in ("", "-1")}
    of_process = stamping.process_state(watches, (variables, mapped, working_folder))
    return stamping.digest_of(of_process, stamping.hardware_state(watches), kind_of_machine)


def _write_for_this_node(
    keys: "Keys", process: "ProcessView", content: object, leases: "list[Lease]", seen: "Observations"
) -> None:
    key, _ = keys
    _, mapped, _ = process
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
        "mapped": set(mapped),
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
    nodes: set[Watch] = {(kind, name) for kind, name in seen.answered if kind == "devices"}
    # A variable that flavorman itself has read is watched, and so is not free.
    free = sorted(name for kind, name in seen.answered - seen.watches if kind == "variable")
    watches = recorded.by_kind(seen.watches - nodes)
    state = portable_state(watches, free, process, system.kind_of_machine())
    digest = probes.digest_of_answers(seen.answers)
    summary: PortableSummary = {
        "name": stamping.digest_of(
            key, state, digest, sorted(files["likenesses"].items()), sorted(files["listed"].items())
        ),
        "watches": watches,
        "nodes": recorded.by_kind(nodes),
        "free": free,
        "state": state,
        "questions": list(seen.answers),
        "gist": digest,
    }

    def files_for(folder: str) -> "dict[bytes, Any]":
        others = [each for each in receipts.read(folder, key) or [] if each["name"] != summary["name"]]
        return {summary["name"]: portable, key: [summary, *others][:_MOST_LISTED]}

    save_in_first(receipts.folders(ANY_NODE), files_for)
