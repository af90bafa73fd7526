"""Finds a working NVIDIA driver and the installed CUDA libraries."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from flavorman._ground.accelerators.cuda import diagnosis, drivers, installed, places, targets
from flavorman._ground.accelerators.cuda.probe import CudaReport, Probe, request_for, run_probe
from flavorman._ground.accelerators.protocol import ProbeResult, SearchPath
from flavorman._ground.base import recorded
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.versions import is_dotted, older
from flavorman._ground.model.host import Driver, Gpu, Host

if TYPE_CHECKING:
    from flavorman._ground.stamping import Watch

library_folders = installed.library_folders
find_libraries = installed.find_libraries
describe_library = installed.describe_library


def watches(os: str) -> "list[Watch]":
    return places.WATCHES[os]


def depends_on() -> list[str]:
    return []


def probe(host: Host, search: SearchPath, deadline: Deadline) -> ProbeResult:
    name = places.driver_name(host, search)
    if not name:
        return ProbeResult(host, [], [])
    kernel_version, nvml_names = places.kernel_driver_version(), places.nvml_names(host, search)
    if os.path.isabs(name):
        recorded.stamp(name)
    by_name = run_probe(request_for(name, nvml_names), deadline)
    tried, copies = [by_name], []
    if _is_wrong_library(by_name.report):
        copies = _copies_of(os.path.basename(name), places.driver_folders(host, search))
        tried += _try_in_turn(copies, [name, by_name.report.path], nvml_names, deadline)
    best = _most_informative(tried)

    report = best.report._replace(version=kernel_version or best.report.version)
    gpus = [
        Gpu(index, gpu_name, sm, memory, pci, uuid)
        for (index, gpu_name, sm, memory), (pci, uuid) in zip(report.gpus, report.cards, strict=True)
        if _is_capability(sm)
    ]
    is_absent = report.unloadable and not copies and not by_name.report.path
    if is_absent:
        problem = diagnosis.without_library(name, kernel_version)
    else:
        problem = diagnosis.problem_of(best._replace(report=report), name, bool(gpus), _library_version(report))
    problems = [problem] if problem else []
    if prohibited := [gpu for gpu in gpus if gpu.index in report.prohibited]:
        problems.append(diagnosis.prohibited(prohibited))
        gpus = [gpu for gpu in gpus if gpu not in prohibited]
    if gpus and by_name.report.status in drivers.WRONG_LIBRARY:
        problems.append(diagnosis.shadowed(by_name.report, report))
    return ProbeResult(
        replace(host, driver=_driver(report), gpus=gpus, problems=host.problems + problems),
        preload=[*report.companions, report.path] if report.path and best is not by_name else [],
        mapped=[path for each in tried for path in each.report.mapped],
        not_to_be_started=[gpu for gpu in gpus if gpu.index in report.not_to_be_started],
    )


def _copies_of(file_name: str, folders: list[str]) -> list[str]:
    copies = [path for folder in folders for path in recorded.glob(folder, file_name)]
    for path in copies:
        recorded.stamp(path)
    return copies


def _try_in_turn(copies: list[str], known: list[str | None], nvml_names: list[str], deadline: Deadline) -> list[Probe]:
    """Probes each copy until one answers like a real driver, since an empty file or a stub may hide one that works."""
    tried: list[Probe] = []
    seen = {os.path.realpath(path) for path in known if path and os.path.isabs(path)}
    for copy in copies:
        if os.path.realpath(copy) not in seen:
            seen.add(os.path.realpath(copy))
            tried.append(run_probe(request_for(copy, nvml_names), deadline))
            if not _is_wrong_library(tried[-1].report):
                break
    return tried


def _most_informative(tried: list[Probe]) -> Probe:
    if not _is_wrong_library(tried[-1].report):
        return tried[-1]
    # If every copy is bad, prefer the first that the loader could open, and then one that was asked for by its path.
    opened = [each for each in tried if each.report.path]
    if opened:
        return opened[0]
    by_name, *by_path = tried
    return by_path[0] if by_path else by_name


def _is_wrong_library(report: CudaReport) -> bool:
    return bool(report.unloadable) or report.status in drivers.WRONG_LIBRARY


def _is_capability(text: str) -> bool:
    try:
        return bool(targets.parse(text))
    except ValueError:
        return False


def _driver(report: CudaReport) -> Driver | None:
    if not report.cuda or report.status == drivers.STUB_LIBRARY:
        return None
    version = report.version if report.version and is_dotted(report.version) else None
    library_version = _library_version(report)
    # Under cuda-compat the library is newer than the kernel module, and it is the library that runs CUDA.
    if library_version and (not version or (report.gpus and older(version, library_version))):
        version = library_version
    return Driver(version, f"{report.cuda // 1000}.{report.cuda % 1000 // 10}")


def _library_version(report: CudaReport) -> str | None:
    """Returns the version in the file name of the driver's library, as in libcuda.so.550.54.14."""
    match = re.search(r"\.so\.([0-9]{3}(?:\.[0-9]+)+)$", os.path.realpath(report.path or os.devnull))
    return match[1] if match else None
