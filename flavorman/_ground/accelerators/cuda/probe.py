"""Asks one copy of the driver from a child, so that the caller never initialises CUDA."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from flavorman._ground.accelerators.cuda import places
from flavorman._ground.base import probes
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.stamping import ProbeRequest


class CudaReport(NamedTuple):
    """All that the probe got to know."""

    unloadable: str | None = None  # the loader's words
    path: str | None = None
    cuda: int | None = None
    status: int | None = None  # of cuInit, or of the first call after it that failed
    gpus: Sequence[tuple[int, str, str, int | None]] = ()  # the ordinal, name, capability and memory of each
    cards: Sequence[tuple[str | None, str | None]] = ()  # their PCI addresses and UUIDs
    prohibited: Sequence[int] = ()  # those of them on which no process may compute
    not_to_be_started: Sequence[int] = ()  # in a trial
    companions: Sequence[str] = ()  # that could be opened
    version: str | None = None
    mapped: Sequence[str] = ()
    is_complete: bool = False


class Probe(NamedTuple):
    report: CudaReport
    timed_out: bool = False
    crash: str | None = None


def question_to(driver: str, nvml_names: Sequence[str]) -> "ProbeRequest":
    """NVML is asked for the driver's version only where the kernel does not tell it."""
    order = driver, tuple(places.companions_of(driver)), () if places.kernel_driver_version() else tuple(nvml_names)
    return "flavorman._ground.accelerators.cuda.probe_child", order


def run_probe(question: "ProbeRequest", deadline: Deadline) -> Probe:
    stand_ins = [watch for watch in places.WATCHES[system.NAME] if watch[0] == "devices"]
    stand_ins += [("variable", name) for name in places.OF_THE_JOB]
    answer = probes.ask(question, deadline, in_place_of=stand_ins)
    return Probe(CudaReport(**answer.facts), answer.timed_out, answer.crash)
