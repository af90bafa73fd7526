"""Detection against AMD's own runtime on a simulated topology, and the reader against clang-offload-bundler."""

import json
import subprocess
import sys
import zipfile

import pytest
from ground.accelerators.test_rocm import GPUS, SETTINGS
from make import HERE, compile_library
from support.gpus import AmdMachine

from flavorman._ground.binary.library import read_library

# HIP's properties are a large structure that changes, so the target is found in it by its look.
ASK_HIP = """
import ctypes, json, re, sys
hip, count, targets = ctypes.CDLL(sys.argv[1]), ctypes.c_int(), []
for index in range(0 if hip.hipGetDeviceCount(ctypes.byref(count)) else count.value):
    hip.hipGetDevicePropertiesR0600(properties := ctypes.create_string_buffer(8192), index)
    targets.append(re.search(rb"gfx[0-9a-z:+-]+", properties.raw[256:])[0].decode())
print(json.dumps(targets), flush=True)
import os; os._exit(0)
"""


@pytest.fixture
def amd(machine, unshare, conda, tmp_path):
    prefix = conda("hip", "hip-runtime-amd=6.3.3", "rocr-runtime=6.3.3")
    (tmp_path / "drm").mkdir()
    (tmp_path / "drm/drm.h").write_text("#include <linux/types.h>\n")  # all that the kernel's header takes from it
    shim = compile_library(tmp_path / "kfd.so", [HERE / "driver/kfd.c"], ["-ldl", f"-I{tmp_path}"])
    amd = AmdMachine(tmp_path / "amd", unshare, *GPUS)
    machine.prefix = amd.prefix

    def both(**variables):
        command = [
            *amd.prefix,
            "env",
            f"LD_PRELOAD={shim}",
            sys.executable,
            "-c",
            ASK_HIP,
            prefix / "lib/libamdhip64.so",
        ]
        theirs = json.loads(
            machine.execute(*command, HSA_DISABLE_IMAGE=1, timeout=60, **variables).stdout.splitlines()[-1]
        )
        devices = machine.json("detect", **variables).get("devices", [])
        return [":".join([each["target"], *each.get("features", [])]) for each in devices], theirs

    amd.both = both
    return amd


@pytest.mark.parametrize("variables", [*(variables for variables, _ in SETTINGS), {"HSA_XNACK": "1"}], ids=str)
def test_the_same_gpus_as_hip(amd, variables):
    ours, theirs = amd.both(**variables)
    assert ours == theirs and (theirs or variables)


@pytest.mark.parametrize("node", ["kfd", "dri/renderD129"])
@pytest.mark.parametrize("fault", ["denied", "absent"])
def test_the_same_with_nodes_that_cannot_be_opened(amd, node, fault):
    (amd.nodes / node).chmod(0) if fault == "denied" else (amd.nodes / node).unlink()
    ours, theirs = amd.both()
    assert ours == theirs and len(ours) == (2 if (node, fault) == ("dri/renderD129", "absent") else 0)


def one_by_one(section):
    """The bundler reads a section of plain bundles, but only one compressed bundle at a time."""
    while section.startswith(b"CCOB"):
        length = int.from_bytes(section[8 : 12 if section[4] == 2 else 16], "little")
        yield section[:length]
        section = section[length:].lstrip(b"\0")
    if section:
        yield section


@pytest.mark.parametrize("sample", ["librocrand1", "jax-rocm7-plugin==0.12.1", "onnxruntime-rocm==1.22.2.post3"])
def test_the_same_targets_as_the_bundler(machine, conda, tmp_path, sample):
    if "==" in sample:
        flags = ["--no-deps", "--python-version=3.12", "--only-binary=:all:", "--dest", tmp_path]
        machine.execute(sys.executable, "-m", "pip", "download", *flags, sample)
        zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "files")
    else:
        subprocess.run(f"apt-get download {sample} && dpkg -x *.deb files", shell=True, cwd=tmp_path, check=True)
    bundler = conda("clang", "clang-tools=22") / "bin/clang-offload-bundler"
    libraries = [path for path in (tmp_path / "files").rglob("*.so*") if not path.is_symlink()]
    sections = {path: section for path in libraries if (section := read_library(str(path)).sections.get(".hip_fatbin"))}
    assert sections
    for path, (start, size) in sections.items():
        listed = []
        for bundle in one_by_one(path.read_bytes()[start : start + size]):
            (tmp_path / "bundle").write_bytes(bundle)
            listed += machine.execute(bundler, "--list", "--type=o", f"--input={tmp_path}/bundle").stdout.split()
        found = machine.json("inspect", path)
        assert {name[name.index("gfx") :] for name in listed if "gfx" in name} == {*found["gfx"], *found["partly"]}
