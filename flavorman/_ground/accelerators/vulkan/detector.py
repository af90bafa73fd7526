"""Finds the Vulkan devices. If the machine has no driver's manifest, no child is started."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from flavorman._ground.accelerators import cards
from flavorman._ground.accelerators.cuda.drivers import HIDES_ALL_GPUS
from flavorman._ground.accelerators.kernel_cards import HIDDEN_BY, MAKERS
from flavorman._ground.accelerators.plain import FindsNoLibraries
from flavorman._ground.accelerators.protocol import ProbeResult, SearchPath
from flavorman._ground.accelerators.vulkan import diagnosis, probe_request
from flavorman._ground.accelerators.vulkan.probe_request import NAME
from flavorman._ground.accelerators.vulkan.report import KINDS, VulkanDevice, VulkanReport, ask, once_each, other_views
from flavorman._ground.base import export_note, recorded
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.model.host import ApiDevice, Host, Problem, all_devices, problems_of

if TYPE_CHECKING:
    from flavorman._ground.stamping import Watch

VISIBILITY_VARIABLE = "GGML_VK_VISIBLE_DEVICES"  # Vulkan has no such variable, and ggml's is the one that people set

_OWN_APIS = {"NVIDIA": "cuda", "AMD": "rocm"}  # a scheduler sets these APIs' variables, which Vulkan ignores


class VulkanDetector(FindsNoLibraries):
    def watches(self, os: str) -> "list[Watch]":
        return probe_request.watches(os)

    def depends_on(self) -> list[str]:
        return [api for maker, api in _OWN_APIS.items() if _is_any_set(HIDDEN_BY[maker])]

    def probe(self, host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult:
        request = probe_request.on_linux(search.python_prefix) if host.os == "linux" else None
        if host.os == "windows":
            request = probe_request.on_windows(search.standard_folders[0])
        if not request:
            return ProbeResult(host, [], [])
        fresh = report = ask(request, deadline)
        # A driver may fail with a library that the caller has loaded. The other devices' numbers then shift, so the
        # probe is repeated with the caller's libraries.
        held, about_held = search.callers_copies(fresh.mapped)
        if held:
            report = ask(probe_request.with_preloaded(request, list(held.values())), Deadline(deadline.seconds))

        listed = devices_listed_by_user()
        count = len(report.devices)
        indexes = list(range(count)) if listed is None else [index for index in listed if index < count]
        visible = {index: report.devices[index] for index in indexes if _is_visible(index, report.devices[index], host)}
        devices = [_device(index, visible[index]) for index in once_each(visible, report)]
        problem = diagnosis.problem_of(report, fresh, about_held if held else "", search.kernel_cards)
        if not report.problem and not any(device.kind != "software" for device in devices) and host.os == "linux":
            problem = _denied() or _hidden(report, listed) or problem
        problems = [*host.problems, problem] if problem else host.problems
        return ProbeResult(
            replace(host, devices=[*host.devices, *devices], problems=problems),
            preload=[],
            mapped=[*fresh.mapped, *report.mapped],
            chosen=[device for device in devices if listed and device.kind != "software"],
            stand_ins=[
                (device, _device(other, visible[other]))
                for device in devices
                for other in other_views(device.index, visible, report)
            ],
            held=list(held),
        )


def devices_listed_by_user() -> list[int] | None:
    """Returns the devices that the user has listed, parsed as ggml parses them; None if the user set no list."""
    value = None if export_note.was_set_by_flavorman(VISIBILITY_VARIABLE) else recorded.variable(VISIBILITY_VARIABLE)
    if value is None:
        return None
    return list(dict.fromkeys(map(int, re.findall("[0-9]{1,9}", re.split(r"[^0-9,+\s]", value)[0]))))


def _is_visible(index: int, found: VulkanDevice, host: Host) -> bool:
    """Returns whether the scheduler's variables leave this card visible."""
    maker = MAKERS.get(found.vendor, "")
    api, variables = _OWN_APIS.get(maker, ""), HIDDEN_BY.get(maker, ())
    if not _is_any_set(variables):
        return True
    shown, device = [each for each in all_devices(host) if each.api == api], _device(index, found)
    if any(recorded.selector(name) in HIDES_ALL_GPUS for name in variables):
        return False
    if not shown:  # the machine may only lack that API's driver
        return not any(problem.code in ("gpus-hidden", "no-device") for problem in problems_of(host, api))
    can_be_compared = any((each.pci and device.pci) or (each.uuid and device.uuid) for each in shown)
    return not can_be_compared or cards.is_among(device, shown, host)


def _is_any_set(variables: tuple[str, ...]) -> bool:
    return any(recorded.selector(name) is not None for name in variables)


def _device(index: int, found: VulkanDevice) -> ApiDevice:
    kind = KINDS.get(found.type, "software")
    memory = None if kind == "software" else found.memory  # a software device reports all of the machine's memory
    return ApiDevice(
        NAME,
        index,
        found.name,
        kind,
        version=found.version,
        memory=memory,
        pci=found.pci,
        uuid=found.uuid,
        _maker=MAKERS.get(found.vendor),
    )


def _hidden(report: VulkanReport, listed: list[int] | None) -> Problem | None:
    """Returns the problem if the user's list of devices hides every GPU."""
    hidden = [each for index, each in enumerate(report.devices) if index not in (listed or ()) and each.type in KINDS]
    if listed is None or not hidden or any(index < len(report.devices) for index in listed):
        return None
    value = recorded.variable(VISIBILITY_VARIABLE)
    message = f"{VISIBILITY_VARIABLE} is '{value}', which hides {hidden[0].name} from Vulkan. Unset it, or correct it."
    return Problem("gpus-hidden", message, NAME)


def _denied() -> Problem | None:
    """Returns the problem if this process may open none of the render nodes."""
    nodes = [f"/dev/dri/{name}" for name in recorded.names_in("/dev/dri", starting=["renderD"])]
    if not nodes or any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return None
    message = f"This process may not open {nodes[0]}. Join the group that owns it (often `render`), and log in again."
    return Problem("device-denied", message, NAME)
