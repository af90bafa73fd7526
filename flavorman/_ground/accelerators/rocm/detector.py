"""Finds AMD's GPUs without needing ROCm. On Linux it reads the kernel's topology, and lists them as HIP would."""

import errno
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.accelerators import pci_ids
from flavorman._ground.accelerators.card_names import card_named
from flavorman._ground.accelerators.protocol import ProbeResult, SearchPath
from flavorman._ground.accelerators.rocm import libraries, probe_child, targets
from flavorman._ground.accelerators.rocm.probe_child import KFD
from flavorman._ground.accelerators.windows_cards import WindowsCard, windows_cards
from flavorman._ground.base import export_note, probes, recorded, settings
from flavorman._ground.base.codes import ProblemCode
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.model.host import ApiDevice, Host, Problem

if TYPE_CHECKING:
    from flavorman._ground.stamping import Watch

NAME = "rocm"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"

TOPOLOGIES = ("/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology")  # the second is a link
_HAS_SRAMECC = 1 << 26

library_folders = libraries.library_folders
find_libraries = libraries.find_libraries
describe_library = libraries.describe_library


class KfdNode(NamedTuple):
    """One GPU in the topology of KFD, AMD's kernel driver for computing."""

    pci: str
    unique_id: str
    number: int
    target_version: int
    capability: int
    memory: int
    name: str
    render_node: str
    error: int  # the errno from opening the render node; 0 if that worked


class RocmReport(NamedTuple):
    error: int  # the errno from opening /dev/kfd; 0 if that worked
    gpus: list[KfdNode]


class _Unusable(Exception):
    """Raised when ROCm can use no GPU, with the problem to report."""

    def __init__(self, code: ProblemCode, message: str) -> None:
        self.problem = Problem(code, message, NAME)


def watches(os: str) -> "list[Watch]":
    if os == "windows":  # these keys list the GPUs that each of AMD's drivers has
        return [("kernel fact", rf"Services\{driver}\Enum") for driver in ("amdkmdag", "amdwddmg")]
    if os != "linux":
        return []
    return [
        *(("variables", prefix) for prefix in ("HSA_", "HIP_", "ROCR_", "CUDA_VISIBLE_DEVICES")),
        *(("devices", prefix) for prefix in (KFD, "/dev/dri/")),
        *(("kernel fact", f"{topology}/generation_id") for topology in TOPOLOGIES),
    ]


def depends_on() -> list[str]:
    return []


def probe(host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult:
    if host.os == "windows":
        return ProbeResult(with_windows_cards(host, windows_cards(pci_ids.AMD)), [], [])
    topology = next(filter(_has_nodes, TOPOLOGIES), None) if host.os == "linux" else None
    if not topology:
        return ProbeResult(host, [], [])
    try:
        nodes = _visible(_accessible(_ask(f"{topology}/nodes", deadline)))
        misled = _posing_across_families(nodes)
        devices = [_device(index, node) for index, node in enumerate(nodes) if node not in misled]
    except _Unusable as unusable:
        return ProbeResult(replace(host, problems=[*host.problems, unusable.problem]), [], [])
    problems = [*host.problems, *dict.fromkeys(map(_about_the_override, misled))]
    return ProbeResult(replace(host, devices=[*host.devices, *devices], problems=problems), [], [])


def device_of(index: int, name: str, target: str, pci: str | None = None) -> ApiDevice:
    return ApiDevice(NAME, index, name, "integrated" if target in targets.INTEGRATED else "discrete", target, pci=pci)


def with_windows_cards(host: Host, cards: list[WindowsCard]) -> Host:
    """Adds AMD's cards on Windows to a host: as devices, or as problems if their architecture is unknown.

    A card's name is tried first, since it separates the few cards that share a PCI id. The id is needed too, since many
    cards are called only "Radeon Graphics".
    """
    devices: list[ApiDevice] = []
    problems = []
    for card in cards:
        _, by_its_name = card_named(card.name) or ("", "")
        if target := by_its_name or pci_ids.target_of(card.vendor, card.device):
            devices.append(device_of(len(devices), card.name, target, card.pci))
        elif not card.name.endswith("Graphics"):  # AMD gives such names to integrated GPUs, which are idle by default
            message = (
                f"flavorman does not know the architecture of {card.name} (PCI id {card.device:04X}), so it cannot "
                "choose a ROCm build for it. If AMD supports that card, upgrade flavorman, or give its architecture "
                "with --host, as in --host windows/gfx1201."
            )
            problems.append(Problem("unknown-gpu", message, NAME))
    return replace(host, devices=[*host.devices, *devices], problems=[*host.problems, *problems])


def _has_nodes(topology: str) -> bool:
    try:
        # Not recorded, since a receipt watches the topology's generation_id.
        return bool(os.listdir(f"{topology}/nodes"))
    except OSError:
        return False


def _ask(nodes: str, deadline: Deadline) -> RocmReport:
    answer = probes.ask((probe_child.__name__, (nodes,)), deadline)
    if answer.timed_out:
        message = f"AMD's kernel driver did not answer within {settings.probe_timeout():g} s. See what dmesg says."
        raise _Unusable("probe-timeout", message)
    if answer.crash:
        raise _Unusable("driver-error", f"Reading AMD's topology {answer.crash}")
    facts = answer.facts
    return RocmReport(
        facts["error"], [KfdNode(*card, **gpu) for card, gpu in zip(facts["cards"], facts["gpus"], strict=True)]
    )


def _accessible(report: RocmReport) -> list[KfdNode]:
    """Returns the GPUs that this process can open. Raises _Unusable if it has no access to one worth reporting.

    A container sees all of its host's topology, but can open only the device nodes that it was given.
    """
    errors = {KFD: report.error} | {node.render_node: node.error for node in report.gpus}
    is_worth_reporting = any(_processor_of(node) not in targets.WEAK for node in report.gpus)
    if denied := [path for path, error in errors.items() if error == errno.EACCES]:
        if not is_worth_reporting:
            return []
        raise _Unusable(
            "device-denied",
            f"This process may not open {denied[0]}, so ROCm can use no GPU. Join the group that owns it (`render` or "
            "`video`), and log in again; for a container, add --group-add with that group's number.",
        )
    if report.error and is_worth_reporting:
        raise _Unusable(
            "no-device",
            f"The kernel has an AMD GPU, but {KFD} cannot be opened ({os.strerror(report.error)}). Start a container "
            f"with --device {KFD} --device /dev/dri, or ask the scheduler for a GPU.",
        )
    return [node for node in report.gpus if not (report.error or node.error) and _processor_of(node)]


def _visible(nodes: list[KfdNode]) -> list[KfdNode]:
    """Returns the GPUs that the visibility variables leave. Raises _Unusable if they hide all.

    ROCR_VISIBLE_DEVICES applies first, and HIP's variable then applies to the GPUs that remain.
    """
    is_ours = export_note.was_set_by_flavorman("HIP_VISIBLE_DEVICES")
    is_set_by_user = not is_ours and recorded.variable("HIP_VISIBLE_DEVICES") is not None
    hip_variable = "HIP_VISIBLE_DEVICES" if is_set_by_user else "CUDA_VISIBLE_DEVICES"
    for variable in ("ROCR_VISIBLE_DEVICES", hip_variable):
        value = recorded.variable(variable)
        if value is None or not nodes:
            continue
        nodes = _selected(nodes, value)
        if not nodes:
            raise _Unusable(
                "gpus-hidden",
                f"{variable} is '{value}', which hides every AMD GPU. Unset it, or ask the scheduler for one.",
            )
    return nodes


def _selected(nodes: list[KfdNode], value: str) -> list[KfdNode]:
    """Returns the GPUs that a visibility variable lists. The list ends at the first unknown or repeated entry."""
    if "gpu-" in value.lower():  # a UUID names a card that only this machine has
        recorded.forbid_portable_receipt()
    chosen: list[KfdNode] = []
    for entry in map(str.strip, value.split(",")):
        named = [node for index, node in enumerate(nodes) if entry.lower() in (str(index), f"gpu-{node.unique_id}")]
        if not named or named[0] in chosen:
            break
        chosen.append(named[0])
    return chosen


def _device(index: int, node: KfdNode) -> ApiDevice:
    real = _processor_of(node)
    processor = _posing_as(node) or real
    features = []
    if processor in targets.WITH_SRAMECC:
        features.append("sramecc+" if node.capability & _HAS_SRAMECC else "sramecc-")
    if processor in targets.WITH_XNACK:
        features.append("xnack+" if recorded.variable("HSA_XNACK") == "1" else "xnack-")
    return ApiDevice(
        NAME,
        index,
        node.name or f"AMD {real}",
        "integrated" if real in targets.INTEGRATED else "discrete",
        target=processor,
        features=tuple(features),
        memory=node.memory or None,
        pci=node.pci,
    )


def _processor_of(node: KfdNode) -> str:
    return targets.of_version(node.target_version)


def _override_of(node: KfdNode) -> tuple[str, str | None]:
    """Returns the name and value of the HSA_OVERRIDE_GFX_VERSION variable that applies to this GPU."""
    per_node = f"{OVERRIDE}_{node.number}"
    variable = OVERRIDE if recorded.variable(per_node) is None else per_node
    return variable, recorded.variable(variable)


def _posing_as(node: KfdNode) -> str | None:
    """Returns the processor that the override makes this GPU pose as; None if there is no override."""
    variable, value = _override_of(node)
    if value is None:
        return None
    if match := re.fullmatch(r"([0-9]{1,2})\.([0-9])\.([0-9]|1[0-5])", value):
        return targets.processor_of(*map(int, match.groups()))
    message = f"{variable} is '{value}', with which ROCm cannot start. Write it like 10.3.0, or unset it."
    raise _Unusable("driver-error", message)


def _posing_across_families(nodes: list[KfdNode]) -> list[KfdNode]:
    """Lists the GPUs that the override would give code that they cannot run.

    A weak integrated GPU beside a discrete card is ignored, since it is not used anyway.
    """

    def is_misled(node: KfdNode) -> bool:
        real = _processor_of(node)
        return targets.family_of(_posing_as(node) or real) != targets.family_of(real)

    cards = [node for node in nodes if _processor_of(node) not in targets.WEAK]
    return list(filter(is_misled, cards if cards and not settings.integrated_gpu() else nodes))


def _about_the_override(node: KfdNode) -> Problem:
    (variable, value), real = _override_of(node), _processor_of(node)
    instead = ", or set it to 10.3.0" if real in targets.INTERCHANGEABLE else ""
    message = (
        f"{variable} is {value}, which makes a {real} pose as a {_posing_as(node)}. That is of another family, whose "
        f"code it cannot run, so ROCm cannot use it. Unset the variable{instead}."
    )
    return Problem("wrong-override", message, NAME)
