"""Finds the Vulkan devices. With no driver's manifest on the machine, no child is started."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from flavorman._accelerators import cards
from flavorman._accelerators.plain import FindsNoLibraries
from flavorman._accelerators.protocol import Probed, SearchPath
from flavorman._accelerators.vulkan import question
from flavorman._base import export_note, questions, recorded, settings
from flavorman._base.deadline import Deadline
from flavorman._model.host import ApiDevice, Host, Problem, all_devices, problems_of

if TYPE_CHECKING:
    from flavorman._stamps import Question, Watch

NAME = "vulkan"
VISIBILITY_VARIABLE = "GGML_VK_VISIBLE_DEVICES"  # Vulkan has none of its own, and this is the one that people set

_KINDS = {1: "integrated", 2: "discrete", 3: "integrated"}  # a virtual GPU is worth no more than an integrated one
# By PCI vendor: the API whose variables a scheduler hides that maker's cards with. Vulkan obeys none of them.
_HIDDEN_BY = {
    0x10DE: ("cuda", ("CUDA_VISIBLE_DEVICES",)),
    0x1002: ("rocm", ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")),
}
_PREFERRED_DRIVERS = (3, 4, 6)  # RADV, NVIDIA's own and Intel's Mesa, where two drivers show one card


class Found(NamedTuple):
    pci: str | None
    uuid: str | None
    name: str
    type: int
    vendor: int
    driver: int
    version: str
    memory: int


class Report(NamedTuple):
    devices: tuple[Found, ...] = ()  # in the loader's order
    mapped: tuple[str, ...] = ()


class Detector(FindsNoLibraries):
    def watches(self, os: str) -> "list[Watch]":
        return question.watches(os)

    def depends_on(self) -> list[str]:
        return [api for api, variables in _HIDDEN_BY.values() if _is_any_set(variables)]

    def probe(self, host: Host, search: SearchPath, deadline: Deadline) -> Probed:
        asked = question.on_linux(search.python_prefix) if host.os == "linux" else None
        if host.os == "windows":
            asked = question.on_windows(search.standard_folders[0])
        if not asked:
            return Probed(host, [], [])
        report, problem = _ask(asked, deadline)
        found = {index: each for index, each in enumerate(report.devices) if _is_visible(index, each, host)}
        best_first = sorted(found, key=lambda index: found[index].driver not in _PREFERRED_DRIVERS)
        first_of_card = {_card_of(index, found[index]): index for index in reversed(best_first)}
        devices = [_device(index, found[index]) for index in sorted(first_of_card.values())]
        if not problem and not any(device.kind != "software" for device in devices) and host.os == "linux":
            problem = _denied() or _hidden(report, found)
        problems = [*host.problems, problem] if problem else host.problems
        return Probed(replace(host, devices=[*host.devices, *devices], problems=problems), [], list(report.mapped))


def _ask(asked: "Question", deadline: Deadline) -> tuple[Report, Problem | None]:
    answer = questions.ask(asked, deadline)
    if answer.timed_out:
        message = f"A Vulkan driver did not answer within {settings.probe_timeout():g} s. If it is only slow, raise "
        return Report(), Problem("probe-timeout", f"{message}FLAVORMAN_PROBE_TIMEOUT.", NAME)
    if answer.crash:
        message = f"Asking the Vulkan drivers {answer.crash} Reinstall the GPU's driver, or name a good one's manifest "
        return Report(), Problem("driver-error", f"{message}in VK_DRIVER_FILES.", NAME)
    facts = answer.facts
    devices = [Found(*card, **device) for card, device in zip(facts["cards"], facts["devices"], strict=True)]
    return Report(tuple(devices), tuple(facts["mapped"])), None


def _is_visible(index: int, found: Found, host: Host) -> bool:
    listed = None if export_note.was_set_by_flavorman(VISIBILITY_VARIABLE) else recorded.variable(VISIBILITY_VARIABLE)
    if listed is not None and str(index) not in re.split(r"[,\s]+", listed):
        return False
    api, variables = _HIDDEN_BY.get(found.vendor, ("", ()))
    if not _is_any_set(variables):
        return True
    shown, device = [each for each in all_devices(host) if each.api == api], _device(index, found)
    if any(recorded.selector(name) in ("", "-1") for name in variables):
        return False
    if not shown:  # it may only lack that API's driver
        return not any(problem.code in ("gpus-hidden", "no-device") for problem in problems_of(host, api))
    can_be_told = any((each.pci and device.pci) or (each.uuid and device.uuid) for each in shown)
    return not can_be_told or cards.is_among(device, shown, host)


def _is_any_set(variables: tuple[str, ...]) -> bool:
    return any(recorded.selector(name) is not None for name in variables)


def _card_of(index: int, found: Found) -> object:
    return found.pci or index


def _device(index: int, found: Found) -> ApiDevice:
    kind = _KINDS.get(found.type, "software")
    memory = None if kind == "software" else found.memory  # which would be all of the machine's
    return ApiDevice(
        NAME, index, found.name, kind, version=found.version, memory=memory, pci=found.pci, uuid=found.uuid
    )


def _hidden(report: Report, visible: dict[int, Found]) -> Problem | None:
    listed = recorded.variable(VISIBILITY_VARIABLE)
    hidden = [each for index, each in enumerate(report.devices) if index not in visible and each.type in _KINDS]
    if listed is None or not hidden or export_note.was_set_by_flavorman(VISIBILITY_VARIABLE):
        return None
    message = f"{VISIBILITY_VARIABLE} is '{listed}', which hides {hidden[0].name} from Vulkan. Unset it, or correct it."
    return Problem("gpus-hidden", message, NAME)


def _denied() -> Problem | None:
    nodes = [f"/dev/dri/{name}" for name in recorded.names_in("/dev/dri", starting=["renderD"])]
    if not nodes or any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return None
    message = f"This process may not open {nodes[0]}. Join the group that owns it (often `render`), and log in again."
    return Problem("device-denied", message, NAME)
