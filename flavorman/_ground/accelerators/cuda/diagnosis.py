"""Explains what is wrong with an NVIDIA driver, and how to fix it."""

from flavorman._ground.accelerators.cuda import drivers
from flavorman._ground.accelerators.cuda.probe import CudaReport, Probe
from flavorman._ground.base import recorded, settings, words
from flavorman._ground.base.codes import ProblemCode
from flavorman._ground.model.host import Gpu, Problem
from flavorman._ground.system import system


def without_library(name: str, kernel_version: str | None) -> Problem | None:
    """Returns the problem if the kernel module is loaded but the driver's library is missing."""
    if not kernel_version:
        return None
    return _problem(
        "driver-error",
        f"NVIDIA's kernel module {kernel_version} is loaded, but {name} was not found. In a container, "
        "start it with its GPUs (docker run --gpus all, apptainer run --nv); elsewhere, install the driver's "
        "CUDA library (libcuda1 on Debian).",
    )


def shadowed(wrong: CudaReport, working: CudaReport) -> Problem:
    """Returns the problem for a stub or mismatched library that hides a working driver."""
    stub = wrong.status == drivers.STUB_LIBRARY
    return _problem(
        "stub-driver" if stub else "driver-mismatch",
        f"{wrong.path} is {'a link-time stub' if stub else 'a driver library that does not work here'}, and "
        f"hides the working driver at {working.path}. flavorman uses the working one; for other programs, "
        f"take that folder off {system.LOADER_PATH}.",
    )


def prohibited(gpus: list[Gpu]) -> Problem:
    return _problem(
        "gpu-prohibited",
        f"No process may compute on {words.join(gpus)}: the compute mode is Prohibited. Ask the scheduler for a GPU, "
        "or have an administrator run `nvidia-smi --compute-mode=DEFAULT`.",
    )


def problem_of(probe: Probe, name: str, has_gpus: bool, library_version: str | None) -> Problem | None:
    """Returns the problem that a probe shows; None if the driver works."""
    report = probe.report
    library = report.path or name
    if probe.timed_out:
        return _problem(
            "probe-timeout",
            f"The NVIDIA driver did not answer within {settings.probe_timeout():g} s. If nvidia-smi hangs too, "
            "the machine needs a reboot; if it is only slow, raise FLAVORMAN_PROBE_TIMEOUT. A machine with NVSwitches "
            "also needs NVIDIA's Fabric Manager to be running.",
        )
    if probe.crash:
        return _problem("driver-error", f"The driver ({library}) {probe.crash} Reinstall the NVIDIA driver.")
    if report.unloadable:
        return _problem(
            "driver-error",
            f"The driver's library cannot be used: {report.unloadable}. Reinstall the NVIDIA driver; in a "
            "container, start it with its GPUs (docker run --gpus all).",
        )
    if report.status == drivers.STUB_LIBRARY:
        return _problem(
            "stub-driver",
            f"{library} is the CUDA toolkit's stub for compiling, not a real driver. Take its folder off "
            f"{system.LOADER_PATH}, and install the NVIDIA driver if this machine has a GPU.",
        )
    if report.status in drivers.WRONG_LIBRARY:
        return _problem("driver-mismatch", _mismatch(report, library_version))
    if report.status == drivers.NO_DEVICE or (report.status == 0 and not has_gpus):
        return _no_gpu_shown()
    if report.status:
        error, fix = drivers.ERRORS.get(report.status, ("", ""))
        return _problem(
            "driver-error",
            f"The driver ({library}) failed with CUDA error {report.status}{f' ({error})' if error else ''}"
            f"{' for one of the GPUs' if has_gpus else ''}. {fix or 'See what nvidia-smi and dmesg say.'}",
        )
    return None


def _mismatch(report: CudaReport, library_version: str | None) -> str:
    library = f"{report.path} (version {library_version})" if library_version else report.path
    kernel = f"the kernel's driver ({report.version})" if report.version else "the kernel's driver"
    if report.status == drivers.COMPAT_NOT_SUPPORTED:
        return (
            f"{library} is newer than {kernel}, and this GPU has no forward compatibility (CUDA error 804). "
            f"Take cuda-compat off {system.LOADER_PATH}, use an older container image, or upgrade the driver."
        )
    return (
        f"{library} does not match {kernel} (CUDA error 803). After a driver upgrade, reboot; otherwise "
        f"take the stray copy off {system.LOADER_PATH}."
    )


def _no_gpu_shown() -> Problem:
    visible = recorded.variable("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in drivers.HIDES_ALL_GPUS:
        return _problem(
            "gpus-hidden",
            f"CUDA_VISIBLE_DEVICES is '{visible}', which hides every GPU. To use one, unset it, or ask the "
            "scheduler for a GPU (--gpus=1 in Slurm).",
        )
    if visible is not None:
        return _problem(
            "no-device",
            f"The NVIDIA driver shows no GPU with CUDA_VISIBLE_DEVICES='{visible}'. Compare that with "
            "`nvidia-smi -L`, or unset it.",
        )
    return _problem(
        "no-device",
        "The NVIDIA driver is installed but shows no GPU. If the machine has one, check that nvidia-smi works, "
        "and that the job or container was given a GPU.",
    )


def _problem(code: ProblemCode, message: str) -> Problem:
    """Makes a `Problem`, and lets mypy check its code. `Problem` itself takes any code, as a saved profile may."""
    return Problem(code, message)
