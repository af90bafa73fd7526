"""Asks the loader and the driver from a child, so that this process never initialises CUDA."""

import time
from dataclasses import dataclass, field
from typing import Any

from flavorman._accelerators.cuda import probe_child
from flavorman._base.children.launch import Child
from flavorman._base.deadline import Deadline
from flavorman._base.errors import FlavormanError
from flavorman._host.systems import facts

_VERSION_GRACE = 3  # seconds; once the GPUs are known, a slow NVML costs only the driver's version


@dataclass
class Probe:
    libraries: dict[str, str | None] = field(default_factory=dict)  # soname: its file, or None if missing
    unloadable: str | None = None  # the loader's words
    path: str | None = None
    cuda: int | None = None
    status: int | None = None  # of cuInit, or of the first call after it that failed
    gpus: list[dict[str, Any]] = field(default_factory=list)
    version: str | None = None
    timed_out: bool = False
    crash: str | None = None


def run_probe(libraries: list[str], driver: str | None, deadline: float) -> Probe:
    probe = Probe(version=facts.kernel_driver_version())
    payload = {
        "libraries": libraries,
        "library_folders": facts.system_library_folders(),
        "driver": driver,
        "nvml": [] if probe.version else facts.NVML,
    }
    started, limit = False, Deadline(deadline - time.monotonic())
    with Child(probe_child.main, payload, {"CUDA_FORCE_PRELOAD_LIBRARIES": "0"}) as child:
        for answer in child.messages(limit):
            started = True
            if answer.pop("done", False):
                return probe
            vars(probe).update(answer)
            if "status" in answer:
                limit.shorten_to(_VERSION_GRACE)
        if not started and not child.timed_out:
            raise FlavormanError(
                "bad-setting",
                f"The Python started for detection {child.ending()} before it did anything.{child.last_words()} "
                "Set FLAVORMAN_PYTHON to a working interpreter.",
            )
        if probe.status is None:
            probe.timed_out = child.timed_out
            probe.crash = None if child.timed_out else f"{child.ending()}.{child.last_words()}"
    return probe
