"""However its Vulkan driver fails, what `load` reports for the real llama.cpp is what ggml can then use."""

import sys

import pytest
from support.gpus import failing, index_of, posing_vulkan, several_vulkan_drivers
from support.llama import generate
from support.machine import codes, warning

OUT_OF_MEMORY, INITIALIZATION_FAILED, DEVICE_LOST, UNKNOWN = -2, -3, -4, -13
CRASH, HANG = "raise(SIGSEGV)", "pause()"

FAULTS = {
    "no instance": failing("vkCreateInstance", INITIALIZATION_FAILED),
    "no list of devices": failing("vkEnumeratePhysicalDevices", INITIALIZATION_FAILED),
    "no extensions": failing("vkEnumerateDeviceExtensionProperties", UNKNOWN),
    "no 16-bit storage": {"NO_16_BIT_STORAGE": 1},
    "no device": failing("vkCreateDevice", INITIALIZATION_FAILED),
    "a crash for a device": failing("vkCreateDevice", CRASH),
    "a hang for a device": failing("vkCreateDevice", HANG),
    "an exit for a device": failing("vkCreateDevice", "(_exit(0), 0)"),
    "no buffers": failing("vkCreateBuffer", UNKNOWN),
    "no shaders": failing("vkCreateShaderModule", UNKNOWN),
    "no pipelines": failing("vkCreateComputePipelines", UNKNOWN),
    "a crash in its compiler": failing("vkCreateComputePipelines", CRASH),
    "a lost device": failing("vkQueueSubmit", DEVICE_LOST),
    "work that never ends": failing("vkQueueSubmit", 0),
    "wrong results": failing("vkCmdDispatch", 0),
}


@pytest.fixture
def machine(machine, work):
    machine.set(FLAVORMAN_CACHE_DIR=work / "cache", MESA_SHADER_CACHE_DIR=work / "shaders")
    return machine.set(GGML_VK_DISABLE_COOPMAT=1, FLAVORMAN_TRIAL_TIMEOUT=20)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_only_card_fails(machine, tmp_path, fault):
    on_cpu = generate(machine)
    seen = generate(machine, VK_DRIVER_FILES=posing_vulkan(tmp_path, **FAULTS[fault]))
    # This one crashes Vulkan's loader, and with it any build that has Vulkan.
    expected = ["build-skipped", "cpu-fallback"] if fault == "no extensions" else ["cpu-fallback"]
    assert list(seen.warnings) == expected and seen._replace(warnings={}) == on_cpu


@pytest.mark.parametrize("fault", ["no 16-bit storage", "no device", "a crash in its compiler", "wrong results"])
def test_one_of_two_cards_fails(machine, tmp_path, fault):
    cards = several_vulkan_drivers(tmp_path, {"UUID": 1}, {"UUID": 2, **FAULTS[fault]})
    seen, good = generate(machine, **cards), index_of(1, machine.json("detect", **cards))
    assert (seen.devices, seen.listed, seen.in_use, list(seen.warnings)) == ([good], 1, 1, ["gpu-left-out"])
    assert seen.tokens == generate(machine).tokens


def test_a_card_that_fails_is_not_reported_though_it_is_required_or_forced(machine, tmp_path):
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path, **FAULTS["no device"]))
    assert "ErrorInitializationFailed" in machine.error("load", "llama", "--require-gpu", code="gpu-required")
    forced = generate(machine, LLAMA_FLAVOR="vulkan")
    assert (forced.accelerator, forced.listed) == ("cpu", 0) and "ErrorInitializationFailed" in forced.warnings[
        "forced"
    ]


def test_a_custom_build_is_asked_too(machine, tmp_path):
    machine.set(LLAMA_LIBRARY_PATH=machine.json("load", "llama")["path"])
    seen = generate(machine, VK_DRIVER_FILES=posing_vulkan(tmp_path, **FAULTS["no device"]))
    assert (seen.accelerator, seen.listed) == ("cpu", 0) and "ErrorInitializationFailed" in str(seen.warnings)


def test_a_card_that_is_short_of_memory_is_kept(machine, tmp_path):
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path, **failing("vkAllocateMemory", OUT_OF_MEMORY)))
    report = machine.json("load", "llama", "--require-gpu")
    assert (report["devices"], codes(report)) == ([0], ["gpu-busy"])
    assert "ErrorOutOfDeviceMemory" in warning(report, "gpu-busy")


def test_ggmls_own_switch_is_seen_though_a_receipt_has_the_card(machine, tmp_path):
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path))
    assert generate(machine).in_use == 1
    seen = generate(machine, GGML_DISABLE_VULKAN=1)
    assert (seen.accelerator, seen.listed) == ("cpu", 0)


def test_whisper_cpps_renamed_ggml_is_a_clash_only_if_it_is_global(machine, tmp_path):
    site = tmp_path / "site-packages"
    machine.execute(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, "pywhispercpp")
    whisper = next(site.glob("pywhispercpp.libs/libwhisper*"))
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path), FLAVORMAN_LLAMA_VERSION=9222, FLAVORMAN_REQUIRE_GPU=1)
    script = f"""
        import ctypes, os
        ctypes.CDLL({str(whisper)!r}, getattr(os, os.environ["SCOPE"]))
        try: show(flavorman.load("llama").lib.llama_supports_gpu_offload())
        except flavorman.FlavormanError as error: show(str(error))"""
    assert machine.value(script, SCOPE="RTLD_LOCAL") is True
    message = machine.value(script, SCOPE="RTLD_GLOBAL")
    assert "RTLD_GLOBAL" in message and "of the package pywhispercpp loaded" in message


def test_a_copy_that_was_loaded_first_is_warned_of(machine, tmp_path):
    cards = several_vulkan_drivers(tmp_path, {"UUID": 1}, {"UUID": 2, **FAULTS["no device"]})
    variables = machine.json("env", "llama")["variables"]
    script = f"""
        import ctypes; ctypes.CDLL({variables["LLAMA_LIBRARY_PATH"]!r})
        show({{each.code: str(each) for each in flavorman.load("llama").warnings}})"""
    told = machine.value(script, **cards, LD_LIBRARY_PATH=variables["LD_LIBRARY_PATH"])
    assert "GGML_VK_VISIBLE_DEVICES=" in told["variable-ignored"]
