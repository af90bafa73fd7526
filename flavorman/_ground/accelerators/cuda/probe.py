"""Probes one copy of NVIDIA's driver from a child process, so that the caller never initialises CUDA."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.accelerators.cuda import places
from flavorman._ground.base import probes
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest, Watch


class CudaReport(NamedTuple):
    """The facts that the probe sent."""

    unloadable: str | None = None  # the loader's error message
    path: str | None = None
    cuda: int | None = None
    status: int | None = None  # the result of cuInit, or of the first call after it that failed
    gpus: Sequence[tuple[int, str, str, int | None]] = ()  # the ordinal, name, capability and memory of each
    cards: Sequence[tuple[str | None, str | None]] = ()  # their PCI addresses and UUIDs
    prohibited: Sequence[int] = ()  # the ordinals of the GPUs on which no process may compute
    not_to_be_started: Sequence[int] = ()  # the ordinals of the GPUs that a trial must not start
    companions: Sequence[str] = ()  # the driver's other libraries that could be opened
    version: str | None = None
    mapped: Sequence[str] = ()
    is_complete: bool = False


class Probe(NamedTuple):
    """A probe's report, and how the probe failed if it did."""

    report: CudaReport
    timed_out: bool = False
    crash: str | None = None


def request_for(driver: str, nvml_names: Sequence[str]) -> "ProbeRequest":
    """Returns the request that probes this driver.

    NVML is asked for the version only if the kernel does not show it.
    """
    companions = tuple(places.companions_of(driver))
    nvml_to_ask = () if places.kernel_driver_version() else tuple(nvml_names)
    return "flavorman._ground.accelerators.cuda.probe_child", (driver, companions, nvml_to_ask)


def run_probe(request: "ProbeRequest", deadline: Deadline) -> Probe:
    replaced: list[Watch] = [(kind, name) for kind, name in places.WATCHES[system.NAME] if kind == "devices"]
    replaced += [("variable", name) for name in places.JOB_VARIABLES]
    answer = probes.ask(request, deadline, in_place_of=replaced)
    return Probe(CudaReport(**answer.facts), answer.timed_out, answer.crash)
