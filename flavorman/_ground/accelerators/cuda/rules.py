"""Decides which CUDA code runs on which driver and GPU, and what would make it run. See `protocol.Rules`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flavorman._ground.accelerators.cuda import drivers, libraries, targets
from flavorman._ground.base import words
from flavorman._ground.base.versions import major, newest, older
from flavorman._ground.model.fit import Coverage, Incompatibility, no_code_for
from flavorman._ground.model.fixes import Fix, InstallDriver, InstallToolkit, RunWithGpu, SetVariable, UpgradeDriver
from flavorman._ground.model.host import Device, Driver, Host, HostLibrary, problems_of
from flavorman._ground.model.requirements import GpuCode, Need

NAME = "cuda"

_USUAL_TOOLKIT = "12"
_LAST_CUDATOOLKIT_MAJOR = 11  # conda-forge's `cudatoolkit` held the whole toolkit, and was split after this
_KEEP_COMPILED_CODE = SetVariable("CUDA_CACHE_MAXSIZE", "4294967296", "the result is kept")


def devices(host: Host) -> Sequence[Device]:
    return host.gpus


def why_no_device(host: Host) -> str:
    if host.os == "macos":
        return "macOS has no current CUDA, so no GPU build can run on a Mac."
    if problems_of(host, NAME):
        return " ".join(problem.message for problem in problems_of(host, NAME))
    lacks = "The NVIDIA driver shows no GPU." if host.driver else "This machine has no NVIDIA driver."
    return f"{lacks} Run on a machine with an NVIDIA GPU and its driver."


def code_of(copy: HostLibrary) -> GpuCode:
    return GpuCode(NAME, copy.cuda, tuple(copy.sass), tuple(copy.ptx))


def coverage(code: GpuCode, device: Device, host: Host) -> Coverage:
    capability = _capability(device)
    if not code.targets:
        return Coverage.MACHINE_CODE
    if any(targets.sass_fits(targets.parse(name), capability) for name in code.machine_code):
        return Coverage.MACHINE_CODE
    if not any(targets.ptx_fits(targets.parse(name), capability) for name in code.portable_code):
        return Coverage.NONE
    is_old = code.toolkit and major(code.toolkit) <= targets.LAST_CUDA_WITH_OLD_PTX
    if is_old and capability >= targets.FIRST_CAPABILITY_WITHOUT_OLD_PTX:
        return Coverage.UNRELIABLE
    return Coverage.TOO_NEW_FOR_DRIVER if is_newer_than_driver(code, host) else Coverage.COMPILED_BY_DRIVER


def incompatibilities(code: GpuCode, coverage: Mapping[Device, Coverage], host: Host) -> list[Incompatibility]:
    if not host.gpus:
        return [_no_gpu(host)]
    covers_none = not any(each.runs for each in coverage.values())
    awaiting_driver = [gpu for gpu, each in coverage.items() if each is Coverage.TOO_NEW_FOR_DRIVER]
    if covers_none and awaiting_driver:
        problem = (
            f"For {awaiting_driver[0].target} it has only portable code (PTX), which needs a driver for CUDA "
            f"{code.toolkit} to compile; this machine has {host.driver}."
        )
        return [Incompatibility("driver-too-old", problem, _upgrade(code, host, to_compile_ptx=True))]
    found = []
    if wanted := driver_wanted(code, host):
        problem = f"It is built with CUDA {code.toolkit} and needs {wanted}; this machine has {host.driver}."
        found.append(Incompatibility("driver-too-old", problem, _upgrade(code, host, to_compile_ptx=False)))
    if covers_none:
        found.append(_no_code(code, coverage))
    return found


def why_left_out(code: GpuCode, device: Device, host: Host) -> Incompatibility:
    its_coverage = coverage(code, device, host)
    if its_coverage is Coverage.TOO_NEW_FOR_DRIVER:
        problem = f"For {device.target} it has only portable code (PTX), which {host.driver} cannot compile."
        return Incompatibility("driver-too-old", problem, _upgrade(code, host, to_compile_ptx=True))
    return _no_code(code, {device: its_coverage})


def compile_warning(devices: Sequence[Device]) -> str:
    return (
        f"has no machine code for {words.join(devices)}, so the driver compiles its portable code (PTX) at first use, "
        f"which can take minutes. {_KEEP_COMPILED_CODE} A build with code for {devices[0].target} needs no compiling."
    )


def driver_wanted(code: GpuCode, host: Host) -> str | None:
    if not host.driver:
        return None
    version, cuda = host.driver.version, host.driver.cuda
    is_too_old = older(version, code.min_driver)
    if code.toolkit and cuda and older(cuda, code.toolkit):
        floor = drivers.minor_compatibility_floor(code.toolkit, host.os)
        is_minor_compatible = major(cuda) == major(code.toolkit) >= drivers.FIRST_MINOR_COMPATIBLE
        is_too_old = is_too_old or not is_minor_compatible or older(version, floor)
    if not is_too_old:
        return None
    oldest = oldest_driver(code, host, to_compile_ptx=False)
    return f"driver {oldest} or newer" if oldest else f"a driver for CUDA {code.toolkit}"


def is_newer_than_driver(code: GpuCode, host: Host) -> bool:
    return older(host.driver.cuda if host.driver else None, code.toolkit)


def with_driver_for(code: GpuCode, host: Host) -> Host:
    return _with_driver(host, oldest_driver(code, host, to_compile_ptx=False), None)


def can_share_a_process(toolkit: str, other: str) -> bool:
    return major(toolkit) == major(other)


def assume_toolkit(code: GpuCode, host: Host) -> GpuCode:
    of_the_driver = host.driver.cuda if host.driver else None
    return code._replace(toolkit=code.toolkit or of_the_driver or _USUAL_TOOLKIT)


def with_compilable_targets(code: GpuCode) -> GpuCode:
    reached = [toolkit for toolkit in targets.COMPILED_FOR if code.toolkit and not older(code.toolkit, toolkit)]
    compiled = set(map(targets.CudaTarget, targets.COMPILED_FOR[reached[-1]])) if reached else set()
    return code._replace(
        machine_code=tuple(targets.names("sm", [compiled, set(map(targets.parse, code.machine_code))]))
    )


def toolkit_fix(code: GpuCode | None, needs: Sequence[Need], host: Host) -> Fix:
    if not code or not code.toolkit or host.jetson:
        return InstallToolkit("CUDA_HOME", also_in="JetPack has them on Jetson")
    if major(code.toolkit) <= _LAST_CUDATOOLKIT_MAJOR:
        packages = [f"cudatoolkit={code.toolkit}"]
    else:
        packages = [f"cuda-version={code.toolkit}", "cuda-libraries"]
    for need in needs:
        record = libraries.record_of(need.soname)
        if record and record.conda:
            soname_major = need.soname.removesuffix(".dll").replace("_", ".").rpartition(".")[2]
            packages.append(record.conda.format(major=soname_major))
    return InstallToolkit("CUDA_HOME", f"~/cuda-{code.toolkit}", tuple(dict.fromkeys(packages)))


def _capability(gpu: Device) -> int:
    return targets.parse(gpu.target).capability


def _no_gpu(host: Host) -> Incompatibility:
    if host.os == "macos":
        return Incompatibility("no-gpu", "It needs an NVIDIA GPU, and macOS has no current CUDA.")
    if problems_of(host, NAME):  # each problem's message ends with its own fix
        return Incompatibility("no-gpu", f"It needs a GPU, and none can be used. {why_no_device(host)}", ())
    if host.driver:
        return Incompatibility("no-gpu", "It needs an NVIDIA GPU, and none was found.", (RunWithGpu(),))
    return Incompatibility("no-gpu", "It needs an NVIDIA GPU; this machine has no NVIDIA driver.", (InstallDriver(),))


def _no_code(code: GpuCode, coverage: Mapping[Device, Coverage]) -> Incompatibility:
    problem = no_code_for(code, list(coverage))
    if Coverage.UNRELIABLE in coverage.values():
        problem += " (PTX from CUDA 10 stalls or gives wrong results there)"
    return Incompatibility("gpu-architecture", f"{problem}.")


def oldest_driver(code: GpuCode, host: Host, to_compile_ptx: bool) -> str | None:
    """Returns the oldest driver that runs the code, or that can compile its PTX; None if that is not known."""
    if not code.toolkit:
        return code.min_driver
    released_with_it = drivers.released_with(code.toolkit, host.os)
    floor = None if to_compile_ptx else drivers.minor_compatibility_floor(code.toolkit, host.os)
    return newest(code.min_driver, floor or released_with_it)


def _with_driver(host: Host, version: str | None, cuda: str | None) -> Host:
    its_cuda = drivers.toolkit_of(version, host.os) if version else None
    return replace(host, driver=Driver(version, newest(cuda, its_cuda)))


def _upgrade(code: GpuCode, host: Host, to_compile_ptx: bool) -> tuple[Fix, ...] | None:
    """Returns the fix of upgrading the driver; None if no newer driver supports a GPU here that the code runs on."""
    wanted = oldest_driver(code, host, to_compile_ptx)
    upgraded = _with_driver(host, wanted, code.toolkit if to_compile_ptx or not wanted else None)
    gpus = [gpu for gpu in host.gpus if coverage(code, gpu, upgraded).runs]
    last_series = [series for gpu in gpus if (series := drivers.last_branch(_capability(gpu)))]
    all_are_dropped = len(last_series) == len(gpus) and older(newest(*last_series), wanted)
    if not gpus or all_are_dropped:
        return None
    return (UpgradeDriver("NVIDIA", wanted, f"CUDA {code.toolkit}", min(last_series, default=None)),)
