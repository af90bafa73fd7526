"""Compiles the simulated NVIDIA driver."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from flavorman._ground.accelerators.cuda.drivers import released_with
from flavorman._ground.base.errors import FlavormanError

_IN_A_WHEEL = Path(__file__).resolve().parent / "driver"
_SOURCES = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else _IN_A_WHEEL.parents[2] / "native" / "driver"

AnyPath = str | os.PathLike[str]


def compile_library(
    output: AnyPath,
    sources: Iterable[AnyPath],
    flags: Iterable[AnyPath] = (),
    macros: Mapping[str, object] | None = None,
    compiler: str | None = None,
) -> Path:
    library = Path(output)
    defines = [f"-D{name}={value}" for name, value in (macros or {}).items()]
    soname = [] if library.suffix == ".dll" else [f"-Wl,-soname,{library.name}"]
    command = [*([compiler] if compiler else _compiler()), "-shared", "-fPIC", "-O1", "-Wall", *soname, *defines]
    library.parent.mkdir(parents=True, exist_ok=True)
    result = subprocess.run([*command, "-o", library, *sources, *flags], capture_output=True, text=True)
    if result.returncode:
        raise FlavormanError("system", f"{command[0]} cannot build {library}: {result.stderr.strip()[-2000:]}")
    return library


def build_driver(
    folder: AnyPath,
    host: str = "cu112/sm_61",
    version: str | None = None,
    compiler: str | None = None,
    windows: bool = False,
    **macros: object,
) -> Path:
    """Compiles the driver. Macros such as HANGS=1 or INIT_STATUS=803 make it misbehave; libcuda.c lists them."""
    flavor, _, gpus = host.partition("/")
    major, minor = int(flavor[2:4]) if len(flavor) > 4 else int(flavor[2]), int(flavor[4:] or flavor[3])
    version = version or released_with(f"{major}.{minor}", "windows" if windows else "linux")
    macros |= {"CUDA_VERSION": major * 1000 + minor * 10, "CAPABILITIES": gpus.replace("sm_", "")}
    macros |= {"DRIVER_VERSION": json.dumps(version)}
    names = ("nvcuda.dll", "nvml.dll") if windows else ("libcuda.so.1", "libnvidia-ml.so.1")
    for name, source in zip(names, ("libcuda.c", "nvml.c"), strict=True):
        compile_library(Path(folder) / name, [_SOURCES / source], macros=macros, compiler=compiler)
    return Path(folder)


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CC", ""))
    for command in [named] if named else (["cc"], ["gcc"], ["clang"]):
        if shutil.which(command[0]):
            return command
    raise FlavormanError("system", "The simulated driver needs a C compiler. Install gcc or clang, or name one in CC.")
