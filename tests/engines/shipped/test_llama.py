"""Tests the real llama.cpp from conda-forge, on the CPU and on lavapipe."""

import os
import platform
import sys

import pytest
from support.gpus import failing, index_of, posing_vulkan, several_vulkan_drivers
from support.llama import generate
from support.machine import codes

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no build"),
]


@pytest.fixture
def machine(machine, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    return machine.set(
        FLAVORMAN_CACHE_DIR=shared / "real-engines", MESA_SHADER_CACHE_DIR=shared / "shaders", GGML_VK_DISABLE_COOPMAT=1
    )


def test_the_same_tokens_on_the_cpu_and_on_a_card_and_lesser_devices_are_left_alone(machine, tmp_path):
    on_cpu = generate(machine)
    assert (on_cpu.accelerator, on_cpu.listed, on_cpu.in_use) == ("cpu", 0, 0) and len(set(on_cpu.tokens)) > 2
    on_card = on_cpu._replace(accelerator="vulkan", devices=[0], listed=1, in_use=1)
    for kind, expected in [("discrete", on_card), ("integrated", on_cpu), ("software", on_cpu)]:
        assert generate(machine, VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", kind)) == expected, kind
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


def test_a_card_that_ggml_dies_on_is_left_out_and_the_other_is_used(machine, tmp_path):
    """`ci/heavy llama_devices` makes the driver fail in many more ways."""
    cards = several_vulkan_drivers(tmp_path, {"UUID": 1, **failing("vkCreateDevice", -3)}, {"UUID": 2})
    seen, good = generate(machine, **cards), index_of(2, machine.json("detect", **cards))
    assert (seen.devices, seen.listed, seen.in_use, seen.tokens) == ([good], 1, 1, generate(machine).tokens)
    assert "ErrorInitializationFailed" in seen.warnings["gpu-left-out"]


@pytest.mark.parametrize(
    ("listed", "devices", "value", "warned"),
    [("1", [1], "1", False), ("1,0", [1, 0], "1,0", False), ("1,7", [1], "1", True)],
)
def test_the_users_own_list_of_devices_stands(machine, tmp_path, listed, devices, value, warned):
    script = """
        import os
        llama = flavorman.load("llama")
        is_warned = any(each.code == "engine-setting" for each in llama.warnings)
        show([llama.devices, os.environ["GGML_VK_VISIBLE_DEVICES"], is_warned])"""
    machine.set(**several_vulkan_drivers(tmp_path, {"UUID": 1}, {"UUID": 2}), GGML_VK_VISIBLE_DEVICES=listed)
    assert [machine.value(script) for _ in ("cold", "warm")] == [[devices, value, warned]] * 2


def test_the_user_cannot_choose_a_card_that_the_scheduler_hides(machine, driver, tmp_path):
    driver("cu130/sm_75,sm_75", FIRST_UUID=7)
    cards = several_vulkan_drivers(tmp_path, {"VENDOR": 0x10DE, "UUID": 7}, {"VENDOR": 0x10DE, "UUID": 8})
    seen = generate(machine, **cards, CUDA_VISIBLE_DEVICES=1, GGML_VK_VISIBLE_DEVICES="0,1")
    hidden, left = (index_of(uuid, machine.json("detect", **cards)) for uuid in (7, 8))
    assert (seen.devices, seen.listed) == ([left], 1)
    assert f"does not use Vulkan device {hidden}" in seen.warnings["engine-setting"]


def test_another_programs_ggml_is_named_with_who_loaded_it(machine, shop, tmp_path):
    folder = tmp_path / "site-packages/pywhispercpp.libs"
    folder.mkdir(parents=True)
    ggml = shop.library("libggml.so.0")
    whisper = shop.library("libwhisper.so.1", links=[ggml], flags=["-Wl,-rpath,$ORIGIN"])
    ggml, whisper = (each.rename(folder / each.name) for each in (ggml, whisper))
    message = machine.value(f"""
        import ctypes
        ctypes.CDLL({str(whisper)!r})
        try: flavorman.load("llama", version="9222")
        except flavorman.FlavormanError as error: show(str(error))""")
    assert str(ggml) in message and "libwhisper.so.1 of the package pywhispercpp loaded" in message


@pytest.mark.parametrize("wanted", ["llama==b7880", "llama>=b7800,<b9000", "llama == B7880"])
def test_a_build_number_may_start_with_a_b(machine, wanted):
    assert machine.json("resolve", wanted)["chosen"]["version"] == "7880"
