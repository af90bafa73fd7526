"""Asks the driver, in a child. Each fact is sent as soon as it is known, since the next call may never return."""

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple

from flavorman._base.open_by_name import file_of
from flavorman._system import system

_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76
_PCI = (50, 33, 34)  # the attributes for the domain, bus and device
_PROHIBITED = 2
_STUB_LIBRARY = 34


# Its ordinal, name, capability, memory, PCI address and UUID.
Found = tuple[int, str, str, int | None, str | None, str | None]


class Order(NamedTuple):
    driver: str
    companions: list[str]
    nvml_names: list[str]


class Report(NamedTuple):
    """All that is known so far."""

    unloadable: str | None = None  # the loader's words
    path: str | None = None
    cuda: int | None = None
    status: int | None = None  # of cuInit, or of the first call after it that failed
    gpus: tuple[Found, ...] = ()
    prohibited: tuple[int, ...] = ()  # those of them on which no process may compute
    companions: tuple[str, ...] = ()  # that could be opened
    version: str | None = None
    mapped: tuple[str, ...] = ()
    is_complete: bool = False


def main(order: Order, send: Callable[[Report], None]) -> None:
    report = Report()
    send(report)
    report = report._replace(companions=tuple(filter(_opens, order.companions)))
    try:
        cuda = ctypes.CDLL(order.driver)
        report = report._replace(path=file_of(cuda))
        send(report)
        version = ctypes.c_int()
        if cuda.cuDriverGetVersion(ctypes.byref(version)) == 0:
            report = report._replace(cuda=version.value)
            send(report)
        status = cuda.cuInit(0)
        status, gpus = _list_gpus(cuda) if status == 0 else (status, [])
    except (OSError, AttributeError) as error:
        send(report._replace(unloadable=str(error), is_complete=True))
        return
    prohibited = tuple(index for index, *_ in gpus if _is_prohibited(cuda, index))
    report = report._replace(
        status=status, gpus=tuple(gpus), prohibited=prohibited, mapped=tuple(system.mapped_libraries())
    )
    send(report)
    if status != _STUB_LIBRARY:
        # The copy beside the driver comes first: under WSL2 a distribution's own NVML hides the one that works.
        beside = [os.path.join(os.path.dirname(report.path or ""), name) for name in order.nvml_names]
        versions = map(_driver_version, beside + order.nvml_names)
        report = report._replace(version=next(filter(None, versions), None))
    send(report._replace(mapped=tuple(system.mapped_libraries()), is_complete=True))


def _opens(path: str) -> bool:
    try:
        ctypes.CDLL(path)
    except OSError:
        return False
    return True


def _is_prohibited(cuda: ctypes.CDLL, index: int) -> bool:
    device, mode = ctypes.c_int(), ctypes.c_int()
    cuda.cuDeviceGet(ctypes.byref(device), index)
    return not cuda.cuDeviceGetAttribute(ctypes.byref(mode), _COMPUTE_MODE, device) and mode.value == _PROHIBITED


def _list_gpus(cuda: ctypes.CDLL) -> tuple[int, list[Found]]:
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    gpus = []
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
            gpus.append(
                (index, name.value.decode(errors="replace"), f"sm_{major.value}{minor.value}", *_identity(cuda, device))
            )
    return first_failure, gpus


def _identity(cuda: ctypes.CDLL, device: ctypes.c_int) -> tuple[int | None, str | None, str | None]:
    """Returns its memory, PCI address and UUID, as far as the driver tells them."""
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
