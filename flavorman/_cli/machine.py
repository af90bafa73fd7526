"""Describes a machine in a few lines, for `detect` and `doctor`."""

from flavorman._ground.accelerators import cards
from flavorman._ground.accelerators.cuda import libraries as cuda
from flavorman._ground.base.system_libraries import how_to_get
from flavorman._ground.model.host import API_NAMES, OS_NAMES, ApiDevice, Host, HostLibrary, all_devices, problems_of

_FEATURES_WORTH_SHOWING = ("sse4_2", "avx", "avx2", "fma", "avx512f", "asimd", "sve", "sve2")


def machine_fields(host: Host) -> list[tuple[str, str]]:
    system = [f"{OS_NAMES[host.os]}{f' {host.os_version}' if host.os_version else ''} {host.arch}"]
    system += ["Jetson"] if host.jetson else []
    system += [f"{host.libc.name} {host.libc.version or ''}".strip()] if host.libc else []
    system += [f"GLIBCXX {host.glibcxx}"] if host.glibcxx else []
    system += [" ".join(name for name in _FEATURES_WORTH_SHOWING if name in host.cpu_features)]
    rows = [("System", ", ".join(filter(None, system))), ("Driver", _driver(host))]
    rows += [(f"GPU {gpu.index}", f"{gpu.name}, {gpu.sm}") for gpu in host.gpus]
    rows += [(f"{API_NAMES[device.api]} {device.index}", _device(device, host)) for device in host.devices]

    installations: dict[str, list[HostLibrary]] = {}
    of_rocm = [library for library in host.libraries if not cuda.kind_of(library.soname)]
    for library in (each for each in host.libraries if each not in of_rocm):
        if cuda.kind_of(library.soname) != "part" and not cuda.stem(library.soname).startswith(("npp", "nvrtc-")):
            installations.setdefault(cuda.installation(library.path), []).append(library)
    rows += [("CUDA", f"{place}: {_summary(libraries)}") for place, libraries in installations.items()]
    rows += [("ROCm", ", ".join(library.soname for library in of_rocm))] if of_rocm else []
    rows += (
        []
        if installations or (host.devices and not host.gpus)
        else [("CUDA", "no libraries installed; flavorman fetches those that a build needs")]
    )
    missing = [soname for soname in host.missing_libraries if how_to_get(soname)]  # the rest are only some engines' own
    return rows + ([("Missing", ", ".join(missing))] if missing else [])


def _device(device: ApiDevice, host: Host) -> str:
    first = next(each for each in all_devices(host) if cards.is_same_card(each, device, host))
    parts = [
        device.name,
        ":".join([device.target, *device.features]),
        device.version and f"version {device.version}",
        device.kind,
    ]
    return ", ".join(filter(None, [*parts, "" if first == device else f"the same card as {first}"]))


def _driver(host: Host) -> str:
    if host.driver:
        return str(host.driver).removeprefix("driver ")
    if host.os == "macos":
        return "none: macOS has no current CUDA"
    return "none that works" if problems_of(host, "cuda") else "none of NVIDIA's" if host.devices else "none"


def _summary(libraries: list[HostLibrary]) -> str:
    toolkits: dict[str | None, list[str]] = {}
    others = []
    for library in libraries:
        if cuda.kind_of(library.soname) == "toolkit":
            toolkits.setdefault(library.cuda, []).append(cuda.stem(library.soname))
        else:
            others.append(
                f"{library.soname} {library.version or ''}".strip()
                + (f" for CUDA {library.cuda}" if library.cuda else "")
            )
    of_toolkits = [
        f"toolkit {version or 'of unknown version'} ({', '.join(stems)})" for version, stems in toolkits.items()
    ]
    return "; ".join(of_toolkits + others)
