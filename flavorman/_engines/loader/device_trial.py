"""Has the engine itself start each device that a build would use, in a child that holds what the caller holds."""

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
    device: Device
    order: TrialTask  # in which the engine is left this device alone
    is_compiled_for: bool  # by the driver, which can take far longer than a trial may


class DevicesRefused(Exception):
    """The choice must be made again, knowing that this library cannot use these devices."""

    def __init__(self, library: object, reasons: dict[Device, str]) -> None:
        self.library, self.reasons = library, reasons


def start_devices(orders: list[DeviceTask], loaded: LoadedLibraries) -> tuple[dict[Device, str], list[FallbackWarning]]:
    """Returns the engine's reason for each device that it cannot use, and a warning for each that is busy.

    Each device has a child of its own, since one may take the process with it. They work side by side.
    """
    refused, warnings = {}, []
    with ExitStack() as stack:
        for each, trial in [(each, stack.enter_context(Trial(each.order))) for each in orders]:
            failure = _failure_of(trial, loaded)
            if not failure or (failure.timed_out and each.is_compiled_for):
                continue
            log.info("%s did not start: %s", each.device, failure)
            recorded.forbid_receipt()  # the cause may pass, with no change to anything that a receipt watches
            if _IS_BUSY.search(failure.engines_words):
                message = f"{each.device} is kept, but was busy or short of memory, so it is untested. {failure}"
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
