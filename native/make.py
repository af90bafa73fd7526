"""Builds the simulated NVIDIA driver and the example engine.

python native/make.py driver DIR cu112/sm_61     then put DIR on LD_LIBRARY_PATH
python native/make.py acme DIR                   each flavor that can be built here, packed, and a manifest
"""

import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from flavorman.testing._driver import build_driver, compile_library

HERE = Path(__file__).resolve().parent
ACME = HERE / "acme"


def build_acme(output, flavor="cpu", version="1.0", sources=(), flags=(), compiler=None):
    macros = {"ACME_FLAVOR": json.dumps(flavor), "ACME_VERSION": json.dumps(version)}
    flags = [*flags, *(["-mavx2"] if flavor == "avx2" else [])]
    return compile_library(output, [ACME / "acme.c", *sources], flags, macros, compiler)


def build_acme_with_cuda(output, targets=("-arch=all-major",), nvcc="nvcc"):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    command = [nvcc, "-shared", "-Xcompiler=-fPIC", *targets, "-DACME_WITH_CUDA", '-DACME_FLAVOR="cuda"']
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
