"""Vulkan's probe, against the real loader and lavapipe."""

import json
import os

import pytest
from support.gpus import failing, posing_vulkan, several_vulkan_drivers
from support.machine import codes, warning
from support.shop import at_load, gpu_code

IS_COLD = """
    import sys
    e = flavorman.load("acme")
    steps = ["flavorman._ground.starts." + step in sys.modules for step in ("helper", "portable_start")]
    is_cold = True if steps[0] else None if steps[1] else False
    show([e.accelerator, e.devices, e.gpus, is_cold])"""


@pytest.fixture
def vulkan(machine, shop, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    return lambda kind="discrete", **macros: machine.set(
        VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", kind, **macros)
    )


@pytest.mark.parametrize(("kind", "accelerator"), [("discrete", "vulkan"), ("integrated", "cpu"), ("software", "cpu")])
def test_the_kinds_of_device(vulkan, kind, accelerator):
    machine = vulkan(kind)
    (device,) = machine.json("detect")["devices"]
    assert (device["api"], device["index"], device["kind"], device["name"][:8]) == ("vulkan", 0, kind, "llvmpipe")
    report = machine.json("load", "acme")
    assert (report["accelerator"], report["gpus"], codes(report)) == (accelerator, [], [])
    assert ("gpu-idle" in [each["code"] for each in machine.json("doctor")["findings"]]) == (kind == "integrated")


def test_drivers_are_asked_directly_where_there_is_no_loader(vulkan, shop):
    machine, not_a_loader = vulkan(), shop.library("libvulkan.so.1")
    assert machine.json("detect", LD_LIBRARY_PATH=not_a_loader.parent)["devices"] == machine.json("detect")["devices"]


@pytest.mark.parametrize(("macro", "code"), [("HANGS", "probe-timeout"), ("CRASHES", "driver-error")])
def test_a_bad_driver_is_told_and_not_remembered(vulkan, macro, code):
    machine = vulkan(**{macro: 1}).set(FLAVORMAN_PROBE_TIMEOUT=3)
    assert [(each["code"], each["api"]) for each in machine.json("detect")["problems"]] == [(code, "vulkan")]
    assert "Vulkan driver" in warning(machine.json("load", "acme"), "cpu-fallback")
    assert machine.value(IS_COLD)[3] and machine.value(IS_COLD)[3]


def test_only_the_accelerators_that_the_manifest_names_are_probed(machine, shop, driver, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    driver(INIT_LOG=json.dumps(str(log := tmp_path / "log")))
    machine.run("load", "acme")
    assert not log.exists()
    shop.document["build"].clear()
    shop.build("cu112")
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", HANGS=1))
    assert machine.json("load", "acme", timeout=30)["gpus"] == [0] and log.exists()


@pytest.mark.parametrize("command", [["load", "acme"], ["detect"]])
def test_two_slow_drivers_are_asked_side_by_side(machine, shop, driver, tmp_path, command):
    shop.build("cu112"), shop.build("vulkan", vulkan="1.2", cpu=True)
    # Each answers only once the other has been asked.
    meet = 'fclose(fopen("{0}/{1}", "w")); while (access("{0}/{2}", F_OK)) usleep(10000)'
    (folder := driver()).joinpath("libreal.so.1").write_bytes(
        (folder / "libcuda.so.1").read_bytes().replace(b"libcuda.so.1", b"libreal.so.1")
    )
    cuda = shop.library("libcuda.so.1", at_load(meet.format(tmp_path, "a", "b")), links=[folder / "libreal.so.1"])
    manifest = posing_vulkan(tmp_path / "icd")
    posing = json.loads(manifest.read_text())["ICD"]["library_path"]
    waiting = shop.library(
        "libwaiting.so", at_load(meet.format(tmp_path, "b", "a")), [posing, f"-Wl,-rpath,{manifest.parent}"]
    )
    manifest.write_text(manifest.read_text().replace(posing, str(waiting)))
    machine.set(LD_LIBRARY_PATH=f"{cuda.parent}:{folder}", VK_DRIVER_FILES=manifest, FLAVORMAN_PROBE_TIMEOUT=10)
    assert machine.json(*command)["gpus"]


def test_no_gpu_is_not_remembered_once_a_driver_is_installed(machine, vulkan, tmp_path):
    machine.set(VK_DRIVER_FILES=None, XDG_DATA_DIRS=tmp_path / "share", XDG_CONFIG_DIRS=tmp_path / "share")
    if os.path.isdir("/etc/vulkan/icd.d") and os.listdir("/etc/vulkan/icd.d"):
        pytest.skip("this machine's own driver would be found")
    assert [machine.value(IS_COLD) for _ in "ab"] == [["cpu", [], [], True], ["cpu", [], [], False]]
    posing_vulkan(tmp_path / "share/vulkan/icd.d")
    assert [machine.value(IS_COLD) for _ in "ab"] == [["vulkan", [0], [], True], ["vulkan", [0], [], False]]
    assert machine.value(IS_COLD, GGML_VK_VISIBLE_DEVICES="")[0] == "cpu"


def test_one_card_through_cuda_and_vulkan(vulkan, shop, driver):
    machine = vulkan(VENDOR=0x10DE, UUID=7)
    shop.build("cu124", sass=[80])
    driver("cu124/sm_80", FIRST_UUID=7)
    report = machine.json("load", "acme")
    assert (report["accelerator"], report["devices"], codes(report)) == ("cuda", [0], [])
    driver("cu124/sm_75", FIRST_UUID=7)
    assert codes(machine.json("load", "acme")) == ["accelerator-fallback"]
    assert "the same card as GPU 0" in " ".join(machine.run("detect").stdout.split())


@pytest.mark.parametrize(("visible", "accelerator"), [("0", "vulkan"), ("1", "cpu"), ("", "cpu")])
def test_a_card_that_the_scheduler_hides_is_not_taken_through_vulkan(vulkan, driver, visible, accelerator):
    driver("cu124/sm_75,sm_75", FIRST_UUID=7)
    assert (
        vulkan(VENDOR=0x10DE, UUID=7).json("load", "acme", CUDA_VISIBLE_DEVICES=visible)["accelerator"] == accelerator
    )


def test_a_hidden_card_is_left_alone_and_the_variable_named(vulkan):
    machine = vulkan(VENDOR=0x10DE)
    assert machine.json("load", "acme", CUDA_VISIBLE_DEVICES=-1)["accelerator"] == "cpu"
    message = machine.error("load", "acme", "--require-gpu", code="gpu-required", GGML_VK_VISIBLE_DEVICES=3)
    assert "It could use a GPU with Vulkan" in message and "GGML_VK_VISIBLE_DEVICES is '3'" in message


def test_a_loaded_copy_may_be_for_an_accelerator_that_the_manifest_lacks(machine, shop, driver):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    driver("cu124/sm_80")
    custom = shop.engine(source=gpu_code(sass=[80]))
    assert machine.value(f"import ctypes; ctypes.CDLL('{custom}'); show(flavorman.load('acme').gpus)") == [0]


def test_one_card_that_two_drivers_show_counts_once(machine, shop, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    through_direct3d, own = {"DRIVER": 23, "UUID": 1}, {"DRIVER": 4, "UUID": 2}
    for second_model, count in [(0x2684, 1), (0x2204, 2)]:
        cards = [
            through_direct3d | {"VENDOR": 0x10DE, "MODEL": 0x2684},
            own | {"VENDOR": 0x10DE, "MODEL": second_model},
        ]
        report = machine.json("load", "acme", **several_vulkan_drivers(tmp_path, *cards))
        assert (len(report["devices"]), codes(report)) == (count, [])


def test_two_cards_of_one_model_count_twice(machine, shop, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    assert machine.json("load", "acme", **several_vulkan_drivers(tmp_path, {"UUID": 1}, {"UUID": 2}))["devices"] == [
        0,
        1,
    ]


def test_a_driver_that_fails_beside_a_library_that_the_caller_holds(machine, shop, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    new, old = (shop.library("libhelper.so.1", f"int {name};") for name in ("new_function", "old_function"))
    user = shop.library(
        "libuser.so", "extern int new_function; int *used = &new_function;", [new], [f"-Wl,-rpath,{new.parent}"]
    )
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", links=[user, f"-Wl,-rpath,{user.parent}"]))
    script = "engine = flavorman.load('acme'); show([engine.accelerator, ' '.join(map(str, engine.warnings))])"
    assert machine.value(script) == ["vulkan", ""]
    accelerator, told = machine.value(f"import ctypes; ctypes.CDLL({str(old)!r}); {script}")
    assert accelerator == "cpu" and "new_function" in told and str(old) in told
    assert machine.value(script) == ["vulkan", ""]


def test_the_users_list_of_vulkan_devices_wins_over_cuda(machine, shop, driver, tmp_path):
    shop.build("cu124", sass=[80]), shop.build("vulkan", vulkan="1.2")
    driver("cu124/sm_80")
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", VENDOR=0x1002))
    assert machine.json("load", "acme")["accelerator"] == "cuda"
    report = machine.json("load", "acme", GGML_VK_VISIBLE_DEVICES=0)
    assert (report["accelerator"], codes(report)) == ("vulkan", [])
    report = machine.json("load", "acme", "--flavor", "cu124", GGML_VK_VISIBLE_DEVICES=0)
    assert "GGML_VK_VISIBLE_DEVICES chooses" in warning(report, "variable-ignored")


def test_the_user_may_choose_an_integrated_card(vulkan):
    assert vulkan("integrated").json("load", "acme", GGML_VK_VISIBLE_DEVICES=0)["devices"] == [0]


def test_a_driver_that_is_short_of_memory_is_not_remembered(vulkan):
    machine = vulkan(**failing("vkCreateInstance", -1))
    assert "VK_ERROR_OUT_OF_HOST_MEMORY" in warning(machine.json("load", "acme"), "cpu-fallback")
    assert machine.value(IS_COLD)[3] and machine.value(IS_COLD)[3]


def test_the_driver_that_crashes_is_named(machine, tmp_path):
    (problem,) = machine.json("detect", **several_vulkan_drivers(tmp_path, {}, {"CRASHES": 1}))["problems"]
    assert f"{tmp_path}/icd1/" in problem["message"] and f"{tmp_path}/icd0/" not in problem["message"]
