"""Tests which build is chosen for a machine, and the reasons that are given for the others."""

import cProfile
import json
from dataclasses import replace

import pytest
from support.machine import ROOT

import flavorman
from flavorman import Driver, Gpu, Host
from flavorman._engines.loader.context import context_for_this_process
from flavorman._engines.model.request import flavors_meant
from flavorman._engines.shipped import tensorflow
from flavorman._ground.model.host import HostLibrary, Libc

CASES = ROOT / "tests/cases"


def host(cuda="12.4", version="550.54.15", gpus=("sm_80",), **more):
    facts = {"os": "linux", "arch": "x86_64", "libc": Libc("glibc", "2.35"), "cpu_features": ["avx"]}
    return Host(driver=Driver(version, cuda), gpus=[Gpu(i, "", sm) for i, sm in enumerate(gpus)], **facts | more)


def resolve(manifest, machine, **request):
    return flavorman.resolve("acme", host=machine, manifest=CASES / f"{manifest}.toml", **request)


def reasons(resolution, file):
    return {reason.code: reason.message for each in resolution.rejected if each.file == file for reason in each.reasons}


def library(soname, folder="/opt/cuda/lib64", cuda="12.4", **more):
    return HostLibrary(soname, f"{folder}/{soname}", cuda=cuda, **more)


@pytest.mark.parametrize(
    "case", [*map(json.loads, (CASES / "cases.jsonl").read_text().splitlines())], ids=lambda c: c["why"]
)
def test_cases(case, tmp_path):
    (tmp_path / "host.json").write_text(json.dumps(case["host"]))
    resolution, expected = (resolve(case["manifest"], tmp_path / "host.json", **case["request"]), case["expect"])
    assert (resolution.chosen and resolution.chosen.file) == expected["chosen"]
    assert sorted(warning.code for warning in resolution.warnings) == sorted(expected["warnings"])
    for file, code in expected["rejected"].items():
        assert code in reasons(resolution, file)
    for key in {"gpus", "runtimes"} & set(expected):
        assert getattr(resolution.chosen, key) == expected[key]


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("CU102", {"cu102"}), ("cu102mkl/sm_61", {"cu102"}), ("mkl", {"cpu"}), ("cu12", {"cu124", "cu128"}),
        ("cu92", {"cu92"}), ("cu9", {"cu92"}), ("cu101mkl", {"cu101mkl"}), ("cu13", set()), ("cu1", set()),
    ],
)  # fmt: skip
def test_spellings_of_a_flavor(asked, meant):
    on_offer = [("cpu", []), ("cu92", ["cu9"]), ("cu101", ["cu10"]), ("cu101mkl", ["cu10"]), ("cu102", ["cu10"])]
    assert flavors_meant(asked, [*on_offer, ("cu124", ["cu12"]), ("cu128", ["cu12"])]) == meant


@pytest.mark.parametrize(
    ("version", "file", "warnings"),
    [
        ("1.5.0", "1.5.0-cu100.zip", ["yanked"]),
        ("==1.5.*", "1.5.0-cpu.zip", ["cpu-fallback"]),
        (">=2.0.0b1", "2.0.0b1-cu112.zip", []),
        ("!=2.0.0a1", "1.9.1-cu112.zip", []),
        (">=1.10", "1.10.0-cpu.zip", ["cpu-fallback"]),
    ],
)
def test_specifiers(version, file, warnings):
    resolution = resolve("releases", host(gpus=["sm_70"]), version=version)
    assert (resolution.chosen.file, [warning.code for warning in resolution.warnings]) == (file, warnings)


@pytest.mark.parametrize(
    ("os", "version", "fits"),
    [
        ("linux", "450.51.06", False),
        ("linux", "450.80.02", True),
        ("linux", None, True),
        ("windows", "451.82", False),
        ("windows", "452.39", True),
    ],
)
def test_the_floor_of_minor_version_compatibility(tmp_path, os, version, fits):
    (tmp_path / "any.toml").write_text((CASES / "hole.toml").read_text().replace("manylinux_2_17_x86_64", "any"))
    resolution = flavorman.resolve("acme", host=host("11.0", version, os=os), manifest=tmp_path / "any.toml")
    assert resolution.chosen.flavor == ("cu111" if fits else "cpu")


def test_a_rejection_gives_need_fact_and_fix():
    message = reasons(resolve("cuda12-only", host("11.4", "470.82.01")), "1.0-cu124.zip")["driver-too-old"]
    assert all(words in message for words in ("CUDA 12.4", "470.82.01", "Upgrade the NVIDIA driver to 525.60.13"))


def test_no_upgrade_is_suggested_that_would_not_help():
    resolution = resolve("cuda12-only", host("11.4", "470.82.01", ["sm_37"]))
    assert set(reasons(resolution, "1.0-cu124.zip")) == {"driver-too-old", "gpu-architecture"}
    assert "Upgrade" not in str(resolution)
    assert "ACME_LIBRARY_PATH" in resolution.warnings[0].message


def test_no_upgrade_is_suggested_past_a_gpus_last_driver(tmp_path):
    (tmp_path / "m.toml").write_text((CASES / "floor.toml").read_text().replace('"550"', '"590"'))
    resolution = flavorman.resolve("acme", host=host(gpus=["sm_70"]), manifest=tmp_path / "m.toml")
    assert "Upgrade" not in reasons(resolution, "2.0-cu128.zip")["driver-too-old"]


def test_a_fallback_names_the_specifier_that_causes_it():
    assert ">=1.10 (from the program)" in resolve("releases", host(), version=">=1.10").warnings[0].message


def test_a_left_out_gpu_names_the_build_that_has_it():
    resolution = resolve("wide", host("13.0", "580.65.06", ["sm_61", "sm_120", "sm_120"]))
    assert (resolution.chosen.flavor, resolution.chosen.gpus) == ("cu130", [1, 2])
    assert "1.0 cu126 can use it" in resolution.warnings[0].message


def test_a_forced_flavor_does_not_meet_a_required_gpu_where_there_is_none():
    assert resolve("wide", host(gpus=[]), flavor="cu126").chosen.gpus == []
    assert resolve("wide", host(gpus=[]), flavor="cu126", require_gpu=True).chosen is None


@pytest.mark.parametrize(
    ("second", "runtimes"),
    [
        (library("libcusolver.so.11"), 0),
        (library("libcusolver.so.11", cuda=None), 0),
        (library("libcusolver.so.11", "/opt/cuda/targets/x86_64-linux/lib"), 0),
        (library("libcusolver.so.11", "/opt/other/lib64"), 2),
        (library("libcusolver.so.11", cuda="12.1"), 2),
        (library("libcusolver.so.11", cuda="11.8"), 2),
    ],
)
def test_the_hosts_toolkit_is_used_whole_or_not_at_all(second, runtimes):
    assert len(resolve("toolkit", host(libraries=[library("libcublas.so.12"), second])).chosen.runtimes) == runtimes


def test_nvidias_wheels_are_one_installation():
    wheels = [
        library("libcublas.so.12", "/site/nvidia/cublas/lib"),
        library("libcusolver.so.11", "/site/nvidia/cusolver/lib"),
    ]
    assert resolve("toolkit", host(libraries=wheels)).chosen.runtimes == []


@pytest.mark.parametrize("copy", [{"version": "9.1.0"}, {"cuda": "11.8"}, {"sass": ["sm_90"]}])
def test_the_hosts_cudnn_must_suit(copy):
    assert "cudnn-9.12.zip" in resolve("cudnn", host(libraries=[library("libcudnn.so.9", **copy)])).chosen.runtimes


def test_musl_is_refused_in_plain_words():
    resolution = flavorman.resolve("xgboost", host=host(gpus=[], libc=Libc("musl", "1.2")))
    assert resolution.chosen is None
    message = reasons(resolution, "xgboost_cpu-3.4.1-py3-none-manylinux_2_28_x86_64.whl")["platform"]
    assert "with glibc; this machine is Linux on x86_64 with musl" in message


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"os": "linux", "arch": "x86_64", "libc": {"name": "musl"}}, "x86_64 with glibc; this machine is"),
        ({"os": "windows", "arch": "aarch64"}, "no build for Windows on aarch64, only for Linux on x86_64"),
    ],
)
def test_a_platform_with_no_build_is_told_apart_from_the_others(machine, tmp_path, profile, words):
    (tmp_path / "host.json").write_text(json.dumps(profile))
    assert words in machine.error("fetch", "xgboost", "--host", tmp_path / "host.json", code="no-build")


def test_macos_versions_and_libomp():
    mac = Host(os="macos", arch="aarch64", os_version="13.6")
    file = "xgboost-3.4.1-py3-none-macosx_12_0_arm64.whl"
    assert flavorman.resolve("xgboost", host=mac).chosen.file == file
    assert "macOS 12.0" in reasons(flavorman.resolve("xgboost", host=replace(mac, os_version="11.7")), file)["platform"]
    without = flavorman.resolve("xgboost", host=replace(mac, missing_libraries=["libomp.dylib"]))
    assert "brew install libomp" in reasons(without, file)["missing-library"]


def test_a_mac_is_told_that_it_has_no_cuda(machine, tmp_path):
    (tmp_path / "mac.json").write_text('{"os": "macos", "arch": "aarch64"}')
    message = machine.error("resolve", "xgboost", "--host", tmp_path / "mac.json", "--require-gpu", code="gpu-required")
    assert "macOS has no current CUDA" in message


@pytest.mark.parametrize("host", ["cu124/sm_61,sm_86", "cu102/sm_35", "cpu", "gfx1100"])
def test_the_work_grows_in_step_with_the_manifest(shop, host):
    shop.build("cpu"), shop.build("cu124", sass=["sm_80"]), shop.build("cu130", sass=["sm_90"])
    kinds = shop.document["build"]

    def calls(versions):
        shop.document["build"] = [kind | {"version": f"1.{number}"} for number in range(versions) for kind in kinds]
        shop.save()
        profile = cProfile.Profile()
        profile.runcall(flavorman.resolve, "acme", host=host, manifest=shop.manifest)
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # the first call also does the imports
    assert calls(200) < 10.5 * calls(20)


@pytest.mark.parametrize(
    ("host", "variables"), [("cu125/sm_80", []), ("cu125/sm_80,sm_61", ["TF_MIN_GPU_MULTIPROCESSOR_COUNT"])]
)
def test_tensorflow_is_told_to_keep_a_small_gpu_beside_a_large_one(host, variables):
    context = context_for_this_process("tensorflow", host=host)
    assert list(tensorflow._settings(context.ranked_builds.ranked[0], context.host)) == variables
