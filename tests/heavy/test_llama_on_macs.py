"""`update llama` for Macs, with packages that are laid out as conda-forge's recipe says. Nothing of them is run."""

import json
import shutil
import sys

import pytest
from support.mach_o import dylib
from support.machine import ROOT, codes

SUBDIRS = {"arm64": "osx-arm64", "x86_64": "osx-64"}
RUNTIMES = {
    "libcxx": ["libc++.1.dylib"],
    "llvm-openmp": ["libomp.dylib"],
    "openssl": ["libssl.3.dylib", "libcrypto.3.dylib"],
}


@pytest.fixture
def publish(channel):
    def publish(version, arch, variant="cpu_accelerate"):
        for package, names in RUNTIMES.items():
            members = {f"lib/{name}": dylib(name, arch=arch) for name in names}
            channel(f"{package}-3.0-h{len(arch)}_0.conda", members, subdir=SUBDIRS[arch])
        backends = {"libggml-cpu.0.dylib": ([], ["libomp.dylib"]), "libggml-blas.0.dylib": (["Accelerate"], [])}
        backends |= {"libggml-metal.0.dylib": (["Foundation", "Metal"], [])} if arch == "arm64" else {}
        members = {
            f"lib/{name}": dylib(name, links, frameworks, arch) for name, (frameworks, links) in backends.items()
        }
        members["lib/libggml.0.dylib"] = dylib("libggml.0.dylib", [*backends, "libc++.1.dylib"], arch=arch)
        members["lib/libllama.dylib"] = dylib("libllama.0.dylib", ["libggml.0.dylib", "libc++.1.dylib"], arch=arch)
        members |= {"include/llama.h": b"void llama_backend_init(void);", "bin/llama-cli": b"program"}
        channel(f"llama.cpp-{version}-{variant}_h{len(arch)}abcdef_0.conda", members, RUNTIMES, SUBDIRS[arch])

    return publish


def mac(tmp_path, arch="aarch64"):
    devices = [{"api": "metal", "index": 0, "name": "Apple M3", "kind": "integrated"}] if arch == "aarch64" else []
    profile = {"os": "macos", "arch": arch, "os_version": "15.1", "devices": devices}
    (path := tmp_path / f"{arch}.json").write_text(json.dumps(profile))
    return path


@pytest.mark.parametrize("variant", ["cpu_accelerate", "mps"])
def test_apple_silicon_gets_metal(machine, publish, tmp_path, variant):
    publish(9300, "arm64", variant), publish(9400, "x86_64")
    assert "flavorman update llama" in machine.error("fetch", "llama", "--host", mac(tmp_path), code="no-build")
    added = machine.json("update", "llama", "--host", mac(tmp_path))
    assert ([(each["version"], each["flavor"]) for each in added["added"]], codes(added)) == ([("9300", "metal")], [])
    report = machine.json("resolve", "llama", "--host", mac(tmp_path))
    assert (report["chosen"]["accelerator"], report["chosen"]["devices"], codes(report)) == ("metal", [0], [])
    assert sorted(report["chosen"]["runtimes"]) == ["libcxx-3.0-h5_0.conda", "llvm-openmp-3.0-h5_0.conda"]
    assert (
        machine.json("resolve", "llama", "--host", mac(tmp_path), "--flavor", "cpu")["chosen"]["accelerator"] == "cpu"
    )
    fetched = machine.json("fetch", "llama", "--host", mac(tmp_path), "--to", "mirror")
    assert "openssl-3.0-h5_0.conda" in [each["file"] for each in fetched["files"]]


def test_an_intel_mac_gets_the_cpu(machine, publish, tmp_path):
    publish(9300, "x86_64")
    machine.run("update", "llama", "--host", mac(tmp_path, "x86_64"))
    report = machine.json("resolve", "llama", "--host", mac(tmp_path, "x86_64"))
    assert (report["chosen"]["flavor"], codes(report)) == ("cpu", [])


def test_update_is_not_named_where_no_package_could_supply_the_platform(machine, shop, tmp_path):
    shop.build()
    assert "flavorman update" not in machine.error("fetch", "acme", "--host", mac(tmp_path), code="no-build")


def test_the_catalogues_script_writes_their_rows(machine, publish, tmp_path):
    publish(9222, "arm64")
    manifests = shutil.copytree(ROOT / "manifests", tmp_path / "manifests")
    result = machine.execute(sys.executable, ROOT / "ci/catalogue.py", "--manifests", manifests)
    assert "no conda-forge::llama.cpp==9222 for win-64" in result.stderr
    chosen = machine.json("resolve", "llama", "--host", mac(tmp_path), "--manifest", manifests / "llama.toml")["chosen"]
    assert (chosen["version"], chosen["accelerator"]) == ("9222", "metal")
