"""Every release of the catalogue, and real releases that it lacks."""

import pytest
from support.machine import codes
from support.shop import shipped

RELEASES = sorted(
    {
        f"{name}=={build.version}"
        for name in ("xgboost", "onnxruntime", "lightgbm", "llama")
        for build in shipped(name).builds
        if "linux" in build.requirements.platform and "x86_64" in build.requirements.platform
    }
    | {"tensorflow==2.14.1"}
)

CPU_ALONE = ("onnxruntime==1.20.1", "onnxruntime==1.22.1")


@pytest.mark.parametrize("release", RELEASES)
def test_each_release_runs_with_no_gpu(stocked, release):
    report = stocked.json("doctor", release)
    assert [engine["tests"] for engine in report["engines"]] == [{"cpu": "passed"}]


@pytest.mark.parametrize(
    ("release", "flavors", "on_gpu"),
    [("xgboost==3.0.4", ["cpu", "cu128"], "cu128"), ("onnxruntime==1.31.0", ["cpu", "cu130"], "cu130")],
)
def test_a_real_release_is_added_and_loads(machine, driver, release, flavors, on_gpu):
    assert "flavorman update" in machine.error("load", release, code="no-build")
    assert sorted(each["flavor"] for each in machine.json("update", release)["added"]) == flavors
    report = machine.json("load", release, FLAVORMAN_OFFLINE=1)
    assert (report["flavor"], codes(report)) == ("cpu", [])
    driver("cu130/sm_80")
    report = machine.json("load", release)
    assert (report["flavor"], report["gpus"], codes(report)) == (on_gpu, [0], [])


def test_a_conda_release_is_added_and_loads(stocked):
    stocked.run("update", "llama==8646")
    assert stocked.json("load", "llama==8646")["version"] == "8646"


@pytest.mark.parametrize(
    "release", [each for each in RELEASES if each.startswith(("xgboost", "onnxruntime")) and each not in CPU_ALONE]
)
def test_each_gpu_build_loads(stocked, driver, release):
    driver("cu130/sm_86")
    report = stocked.json("load", release)
    assert (report["gpus"], codes(report)) == ([0], [])
