"""Finds a working NVIDIA driver, or says what is wrong with the one that is there."""

import os
import re
from dataclasses import dataclass, field

from flavorman._accelerators.cuda import drivers, targets
from flavorman._accelerators.cuda.probe import Probe, run_probe
from flavorman._base import settings
from flavorman._base.versions import is_dotted, older
from flavorman._host.systems import facts
from flavorman._model.host import Driver, Gpu, Problem
from flavorman._system import system

# A library that gives one of these may be standing in front of a driver that works.
_WRONG_LIBRARY = (drivers.STUB_LIBRARY, drivers.SYSTEM_DRIVER_MISMATCH, drivers.COMPAT_NOT_SUPPORTED)


@dataclass
class DriverFinding:
    driver: Driver | None = None
    gpus: list[Gpu] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    preload: str | None = None
    files: list[str] = field(default_factory=list)


def find_driver(first: Probe, deadline: float) -> DriverFinding:
    """`first` is the probe of whatever the loader finds by name."""
    if not facts.DRIVER:
        return DriverFinding()
    places = (os.path.join(folder, os.path.basename(facts.DRIVER)) for folder in facts.driver_folders())
    files = [path for path in dict.fromkeys([first.path, *places]) if path and os.path.lexists(path)]
    tried = [first]
    seen = {os.path.realpath(first.path or os.devnull)}
    for path in files:
        if not _is_wrong_library(tried[-1]):
            break
        if os.path.realpath(path) not in seen:
            seen.add(os.path.realpath(path))
            tried.append(run_probe([], path, deadline))

    # Of several bad copies, the first that the loader could open says the most.
    probe = tried[-1]
    if _is_wrong_library(probe):
        probe = next((each for each in tried if each.path), tried[min(1, len(tried) - 1)])
    gpus = [Gpu(**gpu) for gpu in probe.gpus if _is_capability(gpu["sm"])]
    problem = _problem(probe, bool(gpus)) if files or not probe.unloadable else _without_library(probe)
    problems = [problem] if problem else []
    if gpus and first.status in _WRONG_LIBRARY:
        problems.append(_shadowed(first, probe))
    return DriverFinding(_driver(probe), gpus, problems, probe.path if probe is not first else None, files)


def _is_wrong_library(probe: Probe) -> bool:
    return bool(probe.unloadable) or probe.status in _WRONG_LIBRARY


def _is_capability(text: str) -> bool:
    try:
        return bool(targets.parse(text))
    except ValueError:
        return False


def _driver(probe: Probe) -> Driver | None:
    if not probe.cuda or probe.status == drivers.STUB_LIBRARY:
        return None
    version = probe.version if probe.version and is_dotted(probe.version) else None
    own = _library_version(probe)
    # Under cuda-compat the library is newer than the kernel module, and it is the library that runs CUDA.
    if own and (not version or (probe.gpus and older(version, own))):
        version = own
    return Driver(version, f"{probe.cuda // 1000}.{probe.cuda % 1000 // 10}")


def _library_version(probe: Probe) -> str | None:
    match = re.search(r"\.so\.([0-9]{3}(?:\.[0-9]+)+)$", os.path.realpath(probe.path or os.devnull))
    return match[1] if match else None


def _without_library(probe: Probe) -> Problem | None:
    if not probe.version:
        return None
    return Problem(
        "driver-error",
        f"NVIDIA's kernel module {probe.version} is loaded, but {facts.DRIVER} was not found. In a container, "
        "start it with its GPUs (docker run --gpus all, apptainer run --nv); elsewhere, install the driver's "
        "CUDA library (libcuda1 on Debian).",
    )


def _shadowed(wrong: Probe, working: Probe) -> Problem:
    stub = wrong.status == drivers.STUB_LIBRARY
    return Problem(
        "stub-driver" if stub else "driver-mismatch",
        f"{wrong.path} is {'a link-time stub' if stub else 'a driver library that does not work here'}, and "
        f"hides the working driver at {working.path}. flavorman uses the working one; for other programs, "
        f"take that folder off {system.LOADER_PATH}.",
    )


def _problem(probe: Probe, has_gpus: bool) -> Problem | None:
    library = probe.path or facts.DRIVER
    if probe.timed_out:
        return Problem(
            "probe-timeout",
            f"The NVIDIA driver did not answer within {settings.probe_timeout():g} s. If nvidia-smi hangs too, "
            "the machine needs a reboot; if it is only slow, raise FLAVORMAN_PROBE_TIMEOUT.",
        )
    if probe.crash:
        return Problem("driver-error", f"The driver ({library}) {probe.crash} Reinstall the NVIDIA driver.")
    if probe.unloadable:
        return Problem(
            "driver-error",
            f"The driver's library cannot be used: {probe.unloadable}. Reinstall the NVIDIA driver; in a "
            "container, start it with its GPUs (docker run --gpus all).",
        )
    if probe.status == drivers.STUB_LIBRARY:
        return Problem(
            "stub-driver",
            f"{library} is the toolkit's link-time stub, not a driver. Take its folder off "
            f"{system.LOADER_PATH}, and install the NVIDIA driver if this machine has a GPU.",
        )
    if probe.status in _WRONG_LIBRARY:
        return Problem("driver-mismatch", _mismatch(probe))
    if probe.status == drivers.NO_DEVICE or (probe.status == 0 and not has_gpus):
        return _no_gpu_shown()
    if probe.status:
        name, fix = drivers.ERRORS.get(probe.status, ("", ""))
        return Problem(
            "driver-error",
            f"The driver ({library}) failed with CUDA error {probe.status}{f' ({name})' if name else ''}"
            f"{' for one of the GPUs' if has_gpus else ''}. {fix or 'See what nvidia-smi and dmesg say.'}",
        )
    return None


def _mismatch(probe: Probe) -> str:
    own = _library_version(probe)
    library = f"{probe.path} (version {own})" if own else probe.path
    kernel = f"the kernel's driver ({probe.version})" if probe.version else "the kernel's driver"
    if probe.status == drivers.COMPAT_NOT_SUPPORTED:
        return (
            f"{library} is newer than {kernel}, and this GPU has no forward compatibility (CUDA error 804). "
            f"Take cuda-compat off {system.LOADER_PATH}, use an older container image, or upgrade the driver."
        )
    return (
        f"{library} does not match {kernel} (CUDA error 803). After a driver upgrade, reboot; otherwise "
        f"take the stray copy off {system.LOADER_PATH}."
    )


def _no_gpu_shown() -> Problem:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in drivers.HIDES_ALL_GPUS:
        return Problem(
            "gpus-hidden",
            f"CUDA_VISIBLE_DEVICES is '{visible}', which hides every GPU. To use one, unset it, or ask the "
            "scheduler for a GPU (--gpus=1 in Slurm).",
        )
    if visible is not None:
        return Problem(
            "no-device",
            f"The NVIDIA driver shows no GPU with CUDA_VISIBLE_DEVICES='{visible}'. Compare that with "
            "`nvidia-smi -L`, or unset it.",
        )
    return Problem(
        "no-device",
        "The NVIDIA driver is installed but shows no GPU. If the machine has one, check that nvidia-smi works, "
        "and that the job or container was given a GPU.",
    )
