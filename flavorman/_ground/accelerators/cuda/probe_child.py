"""Asks NVIDIA's driver for its version and GPUs, in a child process. `CudaReport` in probe.py lists the facts."""

import ctypes
import os

from flavorman._ground.base.open_by_name import file_of
from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from flavorman._ground.stamping import Facts

_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76
_PCI = (50, 33, 34)  # the attributes for the domain, bus and device
_SHARED, _PROHIBITED = 0, 2  # compute modes
_STUB_LIBRARY = 34


def main(task: tuple[str, tuple[str, ...], tuple[str, ...]], send: "Callable[[Facts], None]") -> None:
    driver, companions, nvml_names = task
    os.environ["CUDA_FORCE_PRELOAD_LIBRARIES"] = "0"
    send({})
    send({"companions": tuple(filter(_opens, companions))})
    try:
        cuda = ctypes.CDLL(driver)
        path = file_of(cuda)
        send({"path": path})
        version = ctypes.c_int()
        if cuda.cuDriverGetVersion(ctypes.byref(version)) == 0:
            send({"cuda": version.value})
        status = cuda.cuInit(0)
        status, gpus, cards = _list_gpus(cuda) if status == 0 else (status, [], [])
    except (OSError, AttributeError) as error:
        send({"unloadable": str(error), "is_complete": True})
        return
    prohibited = [index for index, *_ in gpus if _compute_mode(cuda, index) == _PROHIBITED]
    send({"not_to_be_started": [index for index, *_ in gpus if not _may_be_started(cuda, index)]})
    send({"status": status, "gpus": gpus, "cards": cards, "prohibited": prohibited})
    send({"mapped": system.mapped_libraries(), "is_enough": True})  # a slow NVML costs only the driver's version
    if status != _STUB_LIBRARY:
        # The copy beside the driver comes first: under WSL2 a distribution's own NVML hides the one that works.
        beside = [os.path.join(os.path.dirname(path), name) for name in nvml_names]
        send({"version": next(filter(None, map(_driver_version, [*beside, *nvml_names])), None)})
    send({"mapped": system.mapped_libraries(), "is_complete": True})


def _opens(path: str) -> bool:
    try:
        ctypes.CDLL(path)
    except OSError:
        return False
    return True


def _may_be_started(cuda: ctypes.CDLL, index: int) -> bool:
    """Returns whether a trial may start this GPU.

    A trial must not take a GPU that admits one process at a time, since that could lock a running job out of it. A
    trial also learns nothing from a simulated driver, which lacks the export table that CUDA's runtime uses.
    """
    return _compute_mode(cuda, index) == _SHARED and hasattr(cuda, "cuGetExportTable")


def _compute_mode(cuda: ctypes.CDLL, index: int) -> int:
    device, mode = ctypes.c_int(), ctypes.c_int()
    cuda.cuDeviceGet(ctypes.byref(device), index)
    return _SHARED if cuda.cuDeviceGetAttribute(ctypes.byref(mode), _COMPUTE_MODE, device) else mode.value


def _list_gpus(
    cuda: ctypes.CDLL,
) -> tuple[int, list[tuple[int, str, str, int | None]], list[tuple[str | None, str | None]]]:
    """Returns the status of the first call that failed (0 if none did), the GPUs, and their PCI addresses and UUIDs."""
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    gpus, cards = [], []
    first_failure = cuda.cuDeviceGetCount(ctypes.byref(count))
    for index in range(0 if first_failure else count.value):
        status = (
            cuda.cuDeviceGet(ctypes.byref(device), index)
            or cuda.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
            or cuda.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
        )
        first_failure = first_failure or status
        if not status:
            name = ctypes.create_string_buffer(256)
            cuda.cuDeviceGetName(name, len(name) - 1, device)
            memory, pci, uuid = _identity(cuda, device)
            gpus.append((index, name.value.decode(errors="replace"), f"sm_{major.value}{minor.value}", memory))
            cards.append((pci, uuid))
    return first_failure, gpus, cards


def _identity(cuda: ctypes.CDLL, device: ctypes.c_int) -> tuple[int | None, str | None, str | None]:
    """Returns a GPU's memory, PCI address and UUID, as far as the driver reports them."""
    memory, uuid, numbers = ctypes.c_size_t(), ctypes.create_string_buffer(16), [ctypes.c_int() for _ in _PCI]
    if hasattr(cuda, "cuDeviceTotalMem_v2"):
        cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    if hasattr(cuda, "cuDeviceGetUuid"):
        cuda.cuDeviceGetUuid(uuid, device)
    for number, attribute in zip(numbers, _PCI, strict=True):
        cuda.cuDeviceGetAttribute(ctypes.byref(number), attribute, device)
    domain, bus, slot = (number.value for number in numbers)
    pci = f"{domain:04x}:{bus:02x}:{slot:02x}.0" if domain or bus or slot else None
    return memory.value or None, pci, uuid.raw.hex() if any(uuid.raw) else None


def _driver_version(name: str) -> str | None:
    version = ctypes.create_string_buffer(81)
    try:
        nvml = ctypes.CDLL(name)
        failed = nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(version, len(version) - 1)
    except (OSError, AttributeError):
        return None
    return None if failed else version.value.decode(errors="replace")
