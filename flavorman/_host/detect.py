"""Puts the facts about this machine together."""

import os
import platform
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from flavorman._accelerators.cuda.diagnosis import find_driver
from flavorman._accelerators.cuda.installed import find_cuda_libraries, search_folders
from flavorman._accelerators.cuda.probe import run_probe
from flavorman._base import settings, system_libraries
from flavorman._base.errors import FlavormanError
from flavorman._binary.library import read_library
from flavorman._host.systems import facts
from flavorman._model.host import ARCH_SPELLINGS, Host
from flavorman._system import system


@dataclass(frozen=True)
class Detection:
    host: Host
    driver_to_preload: str | None  # the working driver, where the loader would not find it by name
    consulted: list[str]  # the files and folders that the answer depends on
    # System libraries that this Python finds in a place of its own, as conda's does, and an engine may not.
    pythons_own: list[str] = field(default_factory=list)


def detect_host(also_look_for: Iterable[str] = ()) -> Detection:
    deadline = time.monotonic() + settings.probe_timeout()
    host = _bare_platform()
    probe = run_probe([*_common_libraries(host), *also_look_for], facts.DRIVER, deadline)
    driver = find_driver(probe, deadline)
    folders = search_folders()
    libraries = find_cuda_libraries(folders)
    host = replace(
        _with_system_libraries(host, probe.libraries),
        driver=driver.driver,
        gpus=driver.gpus,
        problems=driver.problems,
        libraries=libraries,
    )
    files = [*filter(None, probe.libraries.values()), *driver.files, *(library.path for library in libraries)]
    consulted = [*folders, *facts.driver_folders(), *facts.LOADER_FILES, *files]
    known_to_all = {"", *facts.loader_path(), *facts.standard_folders(), *facts.system_library_folders()}
    own = [soname for soname, path in probe.libraries.items() if os.path.dirname(path or "") not in known_to_all]
    return Detection(host, driver.preload, consulted, own)


def detect_platform() -> Host:
    """This machine with no driver, GPUs or CUDA libraries."""
    host = _bare_platform()
    probe = run_probe(_common_libraries(host), None, time.monotonic() + settings.probe_timeout())
    return _with_system_libraries(host, probe.libraries)


def _bare_platform() -> Host:
    machine = facts.machine() or platform.machine()
    return Host(
        os=system.NAME,
        arch=ARCH_SPELLINGS.get(machine.lower(), machine.lower()),
        os_version=facts.os_version(),
        jetson=facts.is_jetson(),
        libc=facts.libc(),
        cpu_features=facts.cpu_features(),
    )


def _common_libraries(host: Host) -> list[str]:
    common = system_libraries.COMMON[host.os]
    return [soname for soname in common if system_libraries.ONLY_ON.get(soname, host.arch) == host.arch]


def _with_system_libraries(host: Host, found: dict[str, str | None]) -> Host:
    # A copy that this process has already loaded is the one that an engine will get.
    cpp = system_libraries.CPP_LIBRARY
    loaded = (path for path in system.mapped_libraries() if os.path.basename(path).startswith(cpp))
    path = next(loaded, found.get(cpp))
    try:
        glibcxx = read_library(path).defines_glibcxx if path else None
    except FlavormanError:
        glibcxx = None
    missing = [soname for soname, where in found.items() if where is None]
    return replace(host, glibcxx=glibcxx, missing_libraries=missing)
