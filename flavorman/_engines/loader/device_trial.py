"""Has the engine start each device that a build would use, in a child process with the caller's libraries loaded."""

import re
from contextlib import ExitStack
from typing import NamedTuple

from flavorman._engines.loader.trial import Trial, TrialFailed, with_the_callers_copies
from flavorman._engines.loader.trial_child import TrialTask
from flavorman._ground.base import log, recorded
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.host.loaded import LoadedLibraries
from flavorman._ground.model.host import Device

# How CUDA, HIP, Vulkan, C++ and Python say that a device or its memory is only taken for now.
_IS_BUSY = re.compile(
    r"out.?of.?(device.?|host.?)?memory|MemoryAllocation|ALLOC_FAILED|bad_alloc|MemoryError"
    r"|CUBLAS_STATUS_NOT_INITIALIZED|library was not initialized|resource allocation failed"  # cuBLAS with no memory
    r"|\bbusy\b|Devices?.?Unavailable|AlreadyInUse|Too.?Many.?Objects",
    re.IGNORECASE,
)


class DeviceTask(NamedTuple):
    """The task of starting one device."""

    device: Device
    trial_task: TrialTask  # a trial in which the engine is given only this device
    needs_jit: bool  # whether the driver must compile code for it, which can take far longer than a trial may


class DevicesRefused(Exception):
    """The signal that a library cannot use some devices, so that the choice must be made again."""

    def __init__(self, library: object, reasons: dict[Device, str]) -> None:
        self.library, self.reasons = library, reasons


def start_devices(tasks: list[DeviceTask], loaded: LoadedLibraries) -> tuple[dict[Device, str], list[FallbackWarning]]:
    """Starts each device, and returns the engine's reason for each unusable one and a warning for each busy one.

    Each device gets its own child process, since a bad device can kill the process. The children run in parallel.
    """
    refused, warnings = {}, []
    with ExitStack() as stack:
        trials = [stack.enter_context(Trial(each.trial_task)) for each in tasks]
        for each, trial in zip(tasks, trials, strict=True):
            failure = _failure_of(trial, loaded)
            if not failure or (failure.timed_out and each.needs_jit):
                continue
            log.info("%s did not start: %s", each.device, failure)
            recorded.forbid_receipt()  # the cause may go away with no change to anything that a receipt watches
            if _IS_BUSY.search(failure.engine_output):
                message = (
                    f"{each.device} was busy or short of memory, so it is used without having been tested. {failure}"
                )
                warnings.append(FallbackWarning("gpu-busy", message))
            else:
                refused[each.device] = failure.message
    return refused, warnings


def _failure_of(trial: Trial, loaded: LoadedLibraries) -> TrialFailed | None:
    try:
        with_the_callers_copies(trial, loaded)
    except TrialFailed as failure:
        return failure
    return None
