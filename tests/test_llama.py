"""The real llama.cpp from conda-forge, on the CPU and on lavapipe."""

import os
import platform
import sys

import pytest
from support.gpus import posing_vulkan
from support.machine import ROOT, codes
from support.models import tiny_model

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no build"),
]

GENERATE = """
import sys; sys.path.append({examples!r})
import llama_generate
llama, logged = flavorman.load("llama"), []
log = llama.ffi.callback("ggml_log_callback", lambda level, text, data: logged.append(llama.ffi.string(text).decode()))
llama.lib.llama_log_set(log, llama.ffi.NULL)
tokens = llama_generate.generate(llama, llama_generate.open_model(llama, {model!r}), [1, 2, 3], 8)
devices = map(llama.lib.ggml_backend_dev_get, range(llama.lib.ggml_backend_dev_count()))
names = [llama.ffi.string(llama.lib.ggml_backend_dev_name(device)).decode() for device in devices]
show([llama.accelerator, "Vulkan0" in names, any("Vulkan0 model buffer" in line for line in logged), tokens])
"""


@pytest.fixture
def machine(machine, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    return machine.set(
        FLAVORMAN_CACHE_DIR=shared / "real-engines", MESA_SHADER_CACHE_DIR=shared / "shaders", GGML_VK_DISABLE_COOPMAT=1
    )


def test_the_same_tokens_on_the_cpu_and_on_a_card_and_lesser_devices_are_left_alone(machine, tmp_path):
    script = GENERATE.format(examples=str(ROOT / "examples"), model=str(tiny_model(tmp_path / "tiny.gguf")))
    *on_cpu, tokens = machine.value(script)
    assert on_cpu == ["cpu", False, False] and len(set(tokens)) > 2
    for kind, used in [("discrete", ["vulkan", True, True]), ("integrated", on_cpu), ("software", on_cpu)]:
        assert machine.value(script, VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", kind)) == [*used, tokens], kind
    tests = machine.json("doctor", "llama", VK_DRIVER_FILES=tmp_path / "icd/discrete.json")["engines"][0]["tests"]
    assert tests == {"cpu": "passed", "gpu 0": "passed"}


def test_a_t4_gets_the_vulkan_build_and_is_told_why(machine, driver, tmp_path):
    driver("cu130/sm_75", FIRST_UUID=7)
    report = machine.json("load", "llama", VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", VENDOR=0x10DE, UUID=7))
    assert (report["flavor"], report["devices"], codes(report)) == ("vulkan", [0], ["accelerator-fallback"])
    assert "sm_75" in report["warnings"][0]["message"]


def test_its_programs_run_and_its_slow_cpu_code_is_told(machine):
    result = machine.run("run", "llama", "--", "llama-cli", "--version")
    assert "built with" in result.stderr
    assert ("slow-cpu-build" in result.stderr) == ("avx2" in machine.json("detect")["cpu_features"])


def test_a_job_does_not_inherit_the_login_nodes_lack_of_a_gpu(machine, tmp_path):
    job = [sys.executable, "-m", "flavorman", "load", "llama", "--json"]
    script = f"""
        import json, os, subprocess
        assert flavorman.load("llama").accelerator == "cpu"
        node = os.environ | {{"VK_DRIVER_FILES": {str(posing_vulkan(tmp_path / "icd"))!r}}}
        show(json.loads(subprocess.check_output({job!r}, env=node))["accelerator"])
    """
    assert machine.value(script) == "vulkan"


def test_fetch_gets_what_its_programs_need_and_run_can_be_nested(machine):
    assert any("libstdcxx" in each["file"] for each in machine.json("fetch", "llama", "--dry-run")["files"])
    inner = [sys.executable, "-m", "flavorman", "run", "llama", "--", "llama-cli", "--version"]
    assert "built with" in machine.run("run", "llama", "--", *inner).stderr


def test_a_custom_builds_programs_get_their_cpp_library(machine):
    library = machine.json("load", "llama")["path"]
    assert (
        "built with" in machine.run("run", "llama", "--", "llama-cli", "--version", LLAMA_LIBRARY_PATH=library).stderr
    )


def test_a_card_with_no_vulkan_driver_is_told_of_that_cure(machine):
    assert "install its Vulkan driver" in machine.run("resolve", "llama", "--host", "t4").stderr
