"""Linux on aarch64: conda-forge's Python under qemu-user, with the real aarch64 wheels."""

import json
import os

import pytest
from support.llama import generate
from support.llama_builds import VERSION, cross_built, real_package
from support.machine import ROOT, Machine, codes

CORE = """processor\t: {}
Features\t: fp asimd
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x3
CPU part\t: 0xd0c
CPU revision\t: 1

"""


@pytest.fixture(scope="module")
def python(conda, tmp_path_factory):
    """A script that stands for the interpreter, so that children are emulated too.

    The only libstdc++ here is conda's, which Python finds and ONNX Runtime by itself does not.
    """
    prefix = conda("aarch64", "--platform", "linux-aarch64", "python=3.12", "libstdcxx")
    builder = Machine(tmp_path_factory.mktemp("arm"))
    site = builder.install_for("3.12", ["manylinux2014_aarch64", "manylinux_2_28_aarch64"], "py-rattler")
    # qemu would show the host's processor, on which ONNX Runtime crashes.
    (root := builder.work / "root/proc").mkdir(parents=True)
    (root / "cpuinfo").write_text("".join(CORE.format(number) for number in range(os.cpu_count())))
    (root.parent / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    emulated = f"qemu-aarch64-static -L {root.parent} {prefix}/bin/python3.12"
    (script := builder.work / "python").write_text(
        f'#!/bin/sh\nPYTHONPATH={site} FLAVORMAN_PYTHON=$0 exec {emulated} "$@"\n'
    )
    script.chmod(0o755)
    return script


@pytest.mark.parametrize(
    ("example", "answer"),
    [
        ("xgboost_train", "xgboost 3.4.1 cpu: [1.0, 20.0, 33.0]"),
        ("onnxruntime_model", "onnxruntime 1.32.0 cpu: [5.0, 0.0]"),
        ("tensorflow_eager", "tensorflow 2.22.0 cpu: [58.0, 64.0, 139.0, 154.0]"),
    ],
)
def test_the_main_job(machine, python, example, answer):
    assert machine.execute(python, ROOT / "examples" / f"{example}.py").stdout == answer + "\n"


def test_mxnet_names_arms_libraries_before_any_download(machine, python):
    assert "Arm Performance Libraries" in machine.execute(python, "-m", "flavorman", "load", "mxnet", status=1).stderr
    assert machine.entries() == []


def test_jetson_is_told_from_a_server(machine, python, unshare):
    detect = [python, "-m", "flavorman", "detect", "--json"]
    server = json.loads(machine.execute(*detect).stdout)
    assert (server["arch"], "jetson" in server) == ("aarch64", False)
    script = (
        "mount -t tmpfs none /mnt; touch /mnt/nv_tegra_release; "
        'mount -t overlay none -o lowerdir=/mnt:/etc /etc; exec "$@"'
    )
    assert json.loads(machine.execute(*unshare, "sh", "-ec", script, "-", *detect).stdout)["jetson"] is True


def test_update_adds_llama_cpp_and_it_generates_the_tokens_that_it_does_here(request, python, work, tmp_path):
    expected = generate(Machine(tmp_path / "here").set(FLAVORMAN_CACHE_DIR=work / "cache")).tokens
    files = ["libgomp-16.2.0-h8acb6b2_7.conda", "libstdcxx-16.2.0-hef695bb_7.conda", "openssl-3.6.5-he6ad1d5_0.conda"]
    real = [real_package(work, "linux-aarch64", file) for file in files]
    members, loader = cross_built(work, "Linux", "aarch64-linux-gnu-gcc")

    machine, channel = request.getfixturevalue("machine"), request.getfixturevalue("channel")
    for archive in real:
        channel.republish(archive, "linux-aarch64")
    channel("libvulkan-loader-1.4-h0_0.conda", loader, subdir="linux-aarch64")
    depends = ["libgomp", "libstdcxx", "openssl", "libvulkan-loader"]
    channel(f"llama.cpp-{VERSION}-cpu_openblas_h0a1b2c3_0.conda", members, depends, "linux-aarch64")
    machine.set(PATH="/usr/bin").executable = python

    assert "flavorman update llama" in machine.error("load", "llama", code="no-build")
    added = machine.json("update", "llama")
    assert ([each["flavor"] for each in added["added"]], codes(added)) == (["vulkan"], [])
    seen = generate(machine)
    assert (seen.accelerator, seen.warnings, seen.tokens) == ("cpu", {}, expected)
    assert machine.value("import os; show(os.path.basename(flavorman.load('llama').path))") == "libllama.so"
