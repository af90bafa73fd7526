"""Runs in a child. Each fact is sent as soon as it is known, since the next call may never return."""

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MAJOR, _MINOR = 75, 76
_STUB_LIBRARY = 34


def main(payload: "dict[str, Any]", send: "Callable[[dict[str, Any]], None]") -> None:
    def answer(**facts: object) -> None:
        send(facts)

    answer()
    answer(libraries={soname: _locate(soname, payload["library_folders"]) for soname in payload["libraries"]})
    if payload["driver"]:
        _ask_driver(payload["driver"], payload["nvml"], answer)
    answer(done=True)


def _locate(soname: str, folders: "list[str]") -> "str | None":
    for name in [soname, *(os.path.join(folder, soname) for folder in folders)]:
        try:
            return _file_of(ctypes.CDLL(name))
        except OSError:
            continue
    return None


def _file_of(library: ctypes.CDLL) -> str:
    if sys.platform != "linux":
        return library._name
    system = ctypes.CDLL(None)
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the file's name
    if system.dlinfo(ctypes.c_void_p(library._handle), 2, ctypes.byref(link_map)):
        return library._name
    return os.path.abspath(os.fsdecode(link_map[1]))


def _ask_driver(name: str, nvml_names: "list[str]", answer: "Callable[..., None]") -> None:
    try:
        cuda = ctypes.CDLL(name)
        path = _file_of(cuda)
        answer(path=path)
        version = ctypes.c_int()
        if cuda.cuDriverGetVersion(ctypes.byref(version)) == 0:
            answer(cuda=version.value)
        status = cuda.cuInit(0)
        status, gpus = _list_gpus(cuda) if status == 0 else (status, [])
    except (OSError, AttributeError) as error:
        answer(unloadable=str(error))
        return
    answer(status=status, gpus=gpus)
    if status != _STUB_LIBRARY:
        # The copy beside the driver comes first: under WSL2 a distribution's own NVML hides the one that works.
        beside = [os.path.join(os.path.dirname(path), nvml) for nvml in nvml_names]
        if found := next(filter(None, map(_driver_version, beside + nvml_names)), None):
            answer(version=found)


def _list_gpus(cuda: ctypes.CDLL) -> "tuple[int, list[dict[str, object]]]":
    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    gpus: list[dict[str, object]] = []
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
            sm = f"sm_{major.value}{minor.value}"
            gpus.append({"index": index, "name": name.value.decode(errors="replace"), "sm": sm})
    return first_failure, gpus


def _driver_version(name: str) -> "str | None":
    version = ctypes.create_string_buffer(81)
    try:
        nvml = ctypes.CDLL(name)
        failed = nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(version, len(version) - 1)
    except (OSError, AttributeError):
        return None
    return None if failed else version.value.decode(errors="replace")
