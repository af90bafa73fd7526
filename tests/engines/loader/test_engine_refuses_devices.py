"""The engine's `start_device` hook decides whether each device is used."""

import pytest
from support.gpus import posing_vulkan, several_vulkan_drivers
from support.machine import codes, warning
from support.shop import at_load, gpu_code

# Each GPU does what the file of its number says, in the folder that FATES names.
HOOKS = """
import ctypes, os, pathlib, signal, time
manifest = {manifest!r}

def start_device(engine, gpu):
    fates = pathlib.Path(os.environ["FATES"])
    with open(fates / "started", "a") as log:
        print(engine.flavor, gpu, file=log)
    for name in (f"{{gpu}}", f"{{engine.flavor}}-{{gpu}}"):
        if (fates / name).exists():
            exec((fates / name).read_text())
"""
LOAD = """
    import sys, warnings
    warnings.simplefilter("ignore")
    engine = flavorman.load("acme")
    is_slow = "flavorman._ground.starts" in sys.modules
    show([engine.flavor, engine.devices, [each.code for each in engine.warnings], is_slow])"""
REFUSES = "raise RuntimeError('this card has no tensor cores')"


@pytest.fixture
def fates(machine, shop, driver, install, tmp_path):
    shop.build("cpu"), shop.build("cu124", sass=[80])
    driver("cu124/sm_80,sm_80", PASSES_FOR_REAL=1)
    install("frame", {"frame/__init__.py": HOOKS.format(manifest=str(shop.manifest))}, "acme = frame")
    (folder := tmp_path / "fates").mkdir()
    machine.set(FATES=folder)
    return folder


def started(fates):
    return sorted((fates / "started").read_text().splitlines()) if (fates / "started").exists() else []


def test_each_device_is_started_once_and_a_warm_start_starts_none(machine, fates):
    assert [machine.value(LOAD) for _ in "ab"] == [["cu124", [0, 1], [], True], ["cu124", [0, 1], [], False]]
    assert started(fates) == ["cu124 0", "cu124 1"]


@pytest.mark.parametrize(
    ("fate", "reason"),
    [
        (REFUSES, "this card has no tensor cores"),
        ("os.write(2, b'assertion failed in queue.c'); os.abort()", "assertion failed in queue.c"),
        ("os._exit(0)", "while starting the device"),
        ("ctypes.string_at(0)", "while starting the device"),
        ("time.sleep(600)", "hung while starting the device"),
    ],
    ids=["refuses", "aborts", "exits", "crashes", "hangs"],
)
def test_a_device_that_does_not_start_is_left_out_with_the_engines_reason(machine, fates, fate, reason):
    (fates / "0").write_text(fate)
    report = machine.json("load", "acme", FLAVORMAN_TRIAL_TIMEOUT=10)
    assert (report["flavor"], report["gpus"], codes(report)) == ("cu124", [1], ["gpu-left-out"])
    assert reason in warning(report, "gpu-left-out")


def test_require_gpus_gives_the_engines_reason(machine, fates):
    (fates / "1").write_text(REFUSES)
    script = """
        try: flavorman.load("acme").require_gpus([1])
        except flavorman.FlavormanError as error: show(str(error))"""
    assert "this card has no tensor cores" in machine.value(script)


def test_a_refusal_is_not_remembered(machine, fates):
    (fates / "0").write_text(REFUSES)
    assert machine.value(LOAD)[1] == [1]
    (fates / "0").unlink()
    assert machine.value(LOAD)[:3] == ["cu124", [0, 1], []]


def test_with_every_device_refused_it_is_the_cpu_or_an_error(machine, fates):
    (fates / "0").write_text(REFUSES), (fates / "1").write_text(REFUSES)
    report = machine.json("load", "acme")
    assert (report["flavor"], report["accelerator"], report["gpus"]) == ("cpu", "cpu", [])
    assert "this card has no tensor cores" in warning(report, "cpu-fallback")
    assert "this card has no tensor cores" in machine.error("load", "acme", "--require-gpu", code="gpu-required")
    forced = machine.json("load", "acme", "--flavor", "cu124")
    assert (forced["accelerator"], forced["gpus"]) == ("cpu", []) and "no tensor cores" in warning(forced, "forced")
    machine.error("load", "acme", "--flavor", "cu124", "--require-gpu", code="gpu-required")


def test_another_build_gets_the_device_that_one_refused(machine, shop, fates):
    shop.build("cu118", sass=[80])
    (fates / "cu124-1").write_text(REFUSES)
    report = machine.json("load", "acme")
    assert (report["flavor"], report["gpus"], codes(report)) == ("cu118", [0, 1], ["build-skipped"])
    assert "this card has no tensor cores" in warning(report, "build-skipped")


def test_a_card_that_is_refused_through_cuda_is_tried_through_vulkan(machine, shop, driver, fates, tmp_path):
    shop.build("vulkan", vulkan="1.2")
    driver("cu124/sm_80", PASSES_FOR_REAL=1, FIRST_UUID=7)
    (fates / "cu124-0").write_text(REFUSES)
    report = machine.json("load", "acme", VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", VENDOR=0x10DE, UUID=7))
    assert (report["accelerator"], report["devices"]) == ("vulkan", [0])
    assert "this card has no tensor cores" in warning(report, "build-skipped")


def test_a_custom_build_is_asked_too(machine, shop, fates):
    machine.set(ACME_LIBRARY_PATH=shop.engine(source=gpu_code(sass=[80])))
    (fates / "0").write_text(REFUSES)
    assert machine.json("load", "acme")["gpus"] == [1]
    (fates / "1").write_text(REFUSES)
    assert "this card has no tensor cores" in machine.error("load", "acme", "--require-gpu", code="gpu-required")


@pytest.mark.parametrize(
    "words",
    [
        "CUDA error: out of memory",
        "all CUDA-capable devices are busy or unavailable",
        "vk::Device::allocateMemory: ErrorOutOfDeviceMemory",
        "CUBLAS_STATUS_ALLOC_FAILED",
    ],
)
def test_a_busy_device_is_kept_and_no_receipt_remembers_it(machine, fates, words):
    (fates / "0").write_text(f"os.write(2, {words.encode()}); os.abort()")
    machine.set(FLAVORMAN_REQUIRE_GPU=1)
    assert [machine.value(LOAD) for _ in "ab"] == [["cu124", [0, 1], ["gpu-busy"], True]] * 2
    (fates / "0").unlink()
    assert [machine.value(LOAD)[2:] for _ in "ab"] == [[[], True], [[], False]]


def test_a_gpu_that_admits_one_process_is_not_taken_by_a_trial(machine, driver, fates):
    driver("cu124/sm_80,sm_80", PASSES_FOR_REAL=1, EXCLUSIVE_GPU=0)
    assert (machine.json("load", "acme")["gpus"], started(fates)) == ([0, 1], ["cu124 1"])


def test_a_frameworks_own_tests_still_get_their_simulated_gpu(machine, driver, fates):
    driver("cu124/sm_80")
    (fates / "0").write_text(REFUSES)
    assert (machine.json("load", "acme")["gpus"], started(fates)) == ([0], [])


def test_the_device_is_started_beside_the_libraries_that_the_caller_holds(machine, shop, fates, tmp_path):
    """The engine opens libhelper only when it starts a device, and the caller may hold an older copy."""
    new, old = (shop.library("libhelper.so.1", f"int {name};") for name in ("new_function", "old_function"))
    plugin = shop.library(
        "libplugin.so", "extern int new_function; int *used = &new_function;", [new], [f"-Wl,-rpath,{new.parent}"]
    )
    (fates / "0").write_text(f"ctypes.CDLL({str(plugin)!r})")
    script = "engine = flavorman.load('acme'); show([engine.gpus, ' '.join(map(str, engine.warnings))])"
    assert machine.value(script) == [[0, 1], ""]
    gpus, told = machine.value(f"import ctypes; ctypes.CDLL({str(old)!r}); {script}")
    assert gpus == [1] and "new_function" in told and str(old) in told
    assert machine.value(script) == [[0, 1], ""]


def test_no_more_builds_are_downloaded_once_three_have_failed_on_a_device(machine, shop, driver, fates):
    driver("cu124/sm_80", PASSES_FOR_REAL=1)
    for version in ("0.9", "0.8", "0.7"):
        shop.build("cu124", version, sass=[80])
    (fates / "0").write_text(REFUSES)
    assert "pin a version" in warning(machine.json("load", "acme"), "cpu-fallback")
    assert (len(started(fates)), len(machine.entries())) == (3, 4)


def test_a_card_that_one_vulkan_driver_cannot_start_is_tried_through_the_other(machine, shop, driver, fates, tmp_path):
    shop.build("vulkan", vulkan="1.2")
    drivers = several_vulkan_drivers(tmp_path, {"DRIVER": 23, "UUID": 1}, {"DRIVER": 3, "UUID": 2})
    machine.set(**drivers, LD_LIBRARY_PATH=None)
    (preferred,) = machine.json("load", "acme")["devices"]
    (fates / str(preferred)).write_text(REFUSES)
    assert machine.json("load", "acme", "--require-gpu")["devices"] == [1 - preferred]


def test_a_renamed_copy_of_a_bundled_library_counts_only_if_it_is_global(machine, shop):
    own = shop.library("libhelper.so.1", "int helper(void) { return 1; }")
    renamed = shop.library("libhelper-0a1b2c3d.so.1", "int helper(void) { return 2; }")
    engine = shop.engine(source="int helper(void);" + at_load("if (helper() != 1) abort()"), links=[own])
    shop.build(archive=shop.pack("acme.zip", {"lib/libacme.so": engine, "lib/libhelper.so.1": own}))
    script = f"""
        import ctypes, os
        ctypes.CDLL({str(renamed)!r}, getattr(os, os.environ["SCOPE"]))
        try: show(flavorman.load("acme").warnings)
        except flavorman.FlavormanError as error: show(str(error))"""
    assert machine.value(script, SCOPE="RTLD_LOCAL") == []
    message = machine.value(script, SCOPE="RTLD_GLOBAL")
    assert str(renamed) in message and "RTLD_GLOBAL" in message
