"""Asks one copy of the driver from a child, so that the caller never initialises CUDA."""

from typing import NamedTuple

from flavorman._accelerators.cuda import probe_child
from flavorman._accelerators.cuda.probe_child import Order, Report
from flavorman._base.children.launch import Child
from flavorman._base.deadline import Deadline

_VERSION_GRACE = 3  # seconds; once the GPUs are known, a slow NVML costs only the driver's version


class Probe(NamedTuple):
    report: Report
    timed_out: bool = False
    crash: str | None = None


def run_probe(order: Order, deadline: Deadline) -> Probe:
    report = None
    with Child(probe_child.main, order, {"CUDA_FORCE_PRELOAD_LIBRARIES": "0"}) as child:
        for report in child.messages(deadline):
            if report.is_complete:
                return Probe(report)
            if report.status is not None:
                break
        if report and report.status is not None:
            return Probe(next(child.messages(Deadline(_VERSION_GRACE)), report))
        if child.timed_out:
            return Probe(report or Report(), timed_out=True)
        if not report:
            raise child.never_started()
        return Probe(report, crash=f"{child.ending()}.{child.last_words()}")
