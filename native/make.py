"""Builds the simulated NVIDIA driver and the example engine.

python native/make.py driver DIR cu112/sm_61     then put DIR on LD_LIBRARY_PATH
python native/make.py acme DIR                   each flavor that can be built here, packed, and a manifest
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from flavorman._accelerators.cuda.drivers import released_with

HERE = Path(__file__).resolve().parent
ACME = HERE / "acme"


def compile_library(output, sources, flags=(), macros=None, compiler=None):
    output = Path(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    defines = [f"-D{name}={value}" for name, value in (macros or {}).items()]
    soname = [] if output.suffix == ".dll" else [f"-Wl,-soname,{output.name}"]
    command = [compiler or os.environ.get("CC", "cc"), "-shared", "-fPIC", "-O1", "-Wall", *soname, *defines]
    subprocess.run([*command, "-o", output, *sources, *flags], check=True)
    return output


def build_driver(folder, host="cu112/sm_61", version=None, compiler=None, windows=False, **macros):
    """Macros such as HANGS=1 or INIT_STATUS=803 make it misbehave; libcuda.c has them all."""
    flavor, _, gpus = host.partition("/")
    major, minor = int(flavor[2:-1]), int(flavor[-1])
    version = version or released_with(f"{major}.{minor}", "windows" if windows else "linux")
    macros |= {"CUDA_VERSION": major * 1000 + minor * 10, "CAPABILITIES": gpus.replace("sm_", "")}
    macros |= {"DRIVER_VERSION": json.dumps(version)}
    names = ("nvcuda.dll", "nvml.dll") if windows else ("libcuda.so.1", "libnvidia-ml.so.1")
    for name, source in zip(names, ("libcuda.c", "nvml.c"), strict=True):
        compile_library(Path(folder) / name, [HERE / "driver" / source], macros=macros, compiler=compiler)
    return Path(folder)


def build_acme(output, flavor="cpu", version="1.0", sources=(), flags=(), compiler=None):
    macros = {"ACME_FLAVOR": json.dumps(flavor), "ACME_VERSION": json.dumps(version)}
    flags = [*flags, *(["-mavx2"] if flavor == "avx2" else [])]
    return compile_library(output, [ACME / "acme.c", *sources], flags, macros, compiler)


def build_acme_with_cuda(output, targets=("-arch=all-major",)):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    command = ["nvcc", "-shared", "-Xcompiler=-fPIC", *targets, "-DACME_WITH_CUDA", '-DACME_FLAVOR="cuda"']
    subprocess.run([*command, "-o", output, ACME / "acme.c", ACME / "acme_gpu.cu"], check=True)
    return Path(output)


def publish_acme(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    manifest = shutil.copy(ACME / "acme.toml", folder)
    flavors = [
        "cpu",
        *(["avx2"] if platform.machine() == "x86_64" else []),
        *(["cuda"] if shutil.which("nvcc") else []),
    ]
    for flavor in flavors:
        archive = folder / f"acme-1.0-{flavor}.tar.gz"
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "w:gz") as tar:
            library = Path(scratch) / "libacme.so"
            tar.add(
                build_acme_with_cuda(library) if flavor == "cuda" else build_acme(library, flavor), "lib/libacme.so"
            )
            tar.add(ACME / "acme.h", "include/acme.h")
        flags = ["--cpu-feature", "avx2"] if flavor == "avx2" else []
        subprocess.run([sys.executable, "-m", "flavorman", "manifest", "add", manifest, archive, *flags], check=True)
    return Path(manifest)


if __name__ == "__main__":
    builders = {"driver": build_driver, "acme": publish_acme}
    if len(sys.argv) < 3 or sys.argv[1] not in builders:
        sys.exit(__doc__)
    print(builders[sys.argv[1]](*sys.argv[2:]))
