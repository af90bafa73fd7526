"""`preload` and `run --package`."""

import pytest
from support.shop import at_load
from support.site import NEW_GPUS, OLD_GPUS, told
from support.starts import on_a_new_node

SCRIPT = """
import ctypes, sys, warnings
with warnings.catch_warnings(record=True) as caught:
    paths = flavorman.preload("onnxruntime", download={download})
try:
    opens = bool(ctypes.CDLL("{site}/onnxruntime/capi/libonnxruntime_providers_cuda.so"))
except OSError:
    opens = False
steps = ["flavorman._ground.starts." + step in sys.modules for step in ("helper", "portable_start")]
is_cold = True if steps[0] else None if steps[1] else False
show([paths, opens, [each.message.code for each in caught], is_cold])
"""


@pytest.fixture
def preload(site, wheels, driver):
    driver("cu126/sm_61")
    site.add(wheels.onnxruntime("1.26.0", "12.8", OLD_GPUS))
    site.machine.set(PYTHONPATH=site.folder, FLAVORMAN_OFFLINE=1)
    return lambda download=True, **options: site.machine.value(
        SCRIPT.format(site=site.folder, download=download), **options
    )


def test_installed_wheels_are_opened_and_the_second_start_is_warm(site, wheels, preload):
    site.add(wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"))
    paths = [str(site.folder / "nvidia/cudnn/lib/libcudnn.so.9")]
    assert preload() == [paths, True, [], True]
    assert preload() == [paths, True, [], False]
    assert site.machine.entries() == []
    site.add(wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12"))
    assert preload()[3], "a receipt outlived a change to the environment"


def test_a_new_node_needs_no_helper(site, wheels, preload, unshare):
    site.add(wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"))
    first, second = (preload(prefix=on_a_new_node(unshare)) for _ in range(2))
    assert (first[3], second) == (True, [first[0], True, [], None])


def test_run_hands_them_to_a_program(site, wheels, preload, machine):
    site.add(wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"))
    machine.set(PYTHONPATH=None)
    opening = f"import ctypes; ctypes.CDLL('{site.folder}/onnxruntime/capi/libonnxruntime_providers_cuda.so')"
    assert machine.run("run", "--package", "onnxruntime", "--", site.python, "-c", opening).stderr == ""
    variables = machine.json("env", "--package", "onnxruntime-gpu", "--python", site.python)["variables"]
    assert told(site.check(None, **variables)["onnxruntime-gpu"]) == ("gpu", [])
    assert machine.entries() == []
    machine.run("run", "--", "true", status=2)
    machine.error("env", "--package", "absent", code="unknown-package")


def failure(site, download=True):
    call = f"flavorman.preload('onnxruntime', download={download})"
    return site.machine.value(f"try: {call}\nexcept flavorman.FlavormanError as e: show([e.code, e.message])")


def test_what_the_machine_lacks_is_fetched(site, preload):
    site.machine.set(FLAVORMAN_OFFLINE=None)
    code, message = failure(site, download=False)
    assert code == "unavailable" and "whl is not in the cache, and download=False" in message


def test_nothing_is_fetched_for_a_package_that_can_use_no_gpu(site, wheels, preload):
    assert preload(CUDA_VISIBLE_DEVICES="-1")[:3] == [[], False, []]
    site.add(wheels.onnxruntime("1.26.0", "12.8", NEW_GPUS))
    assert preload()[:3] == [[], False, ["cpu-fallback"]]


def test_a_library_that_crashes_does_not_take_the_caller(site, wheels, preload):
    site.add(wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9", at_load("abort()")))
    code, message = failure(site)
    assert code == "load-failed" and "libcudnn.so.9" in message


def test_what_it_only_opens_later_comes_along(site, wheels, preload):
    site.add(
        wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"), wheels.nvidia("cufft", 12, "11.4", "libcufft.so.11")
    )
    assert any(path.endswith("libcufft.so.11") for path in preload()[0])
