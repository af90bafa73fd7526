"""Toolkits in several folders, GPUs that are prohibited, and newer or older C and C++ libraries."""

import json
import shutil

import pytest
from make import build_driver
from support.machine import COMMAND, ROOT, codes, warning
from support.shop import fatbin, gpu_code


@pytest.mark.parametrize(
    ("flavor", "files", "is_one_toolkit"),
    [
        (
            "cu124",
            {"sdk/cuda/12.4/lib64": "libcudart.so.12.4.127", "sdk/math_libs/12.4/lib64": "libcublas.so.12.4.5"},
            1,
        ),
        (
            "cu124",
            {"sdk/cuda/12.4/lib64": "libcudart.so.12.4.127", "sdk/math_libs/12.8/lib64": "libcublas.so.12.8.5"},
            0,
        ),
        ("cu102", {"cuda-10.2/lib64": "libcudart.so.10.2.89", "usr/lib": "libcublas.so.10.2.2.89"}, 1),
    ],
)
def test_one_toolkit_in_two_folders(machine, shop, driver, tmp_path, flavor, files, is_one_toolkit):
    folders, links = [driver("cu124/sm_60")], []
    for folder, file in files.items():
        links.append(shop.library("libcudart.so.10.2" if "rt.so.10" in file else file[: file.index(".so.") + 6]))
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(links[-1], tmp_path / folder / file)
        (tmp_path / folder / links[-1].name).symlink_to(file)
        folders.append(tmp_path / folder)
    shop.build("cpu")
    shop.build(flavor, links=links, needs=[link.name for link in links])
    loaded = machine.json("load", "acme", LD_LIBRARY_PATH=":".join(map(str, folders)), FLAVORMAN_OFFLINE=1)
    assert loaded["flavor"] == (flavor if is_one_toolkit else "cpu")


def test_a_prohibited_gpu(machine, shop, driver):
    shop.build("cpu")
    shop.build("cu124")
    driver("cu124/sm_80,sm_80", PROHIBITED_GPU=0)
    assert machine.json("load", "acme")["gpus"] == [1]
    assert [problem["code"] for problem in machine.json("detect")["problems"]] == ["gpu-prohibited"]
    assert "compute mode is Prohibited" in warning(machine.json("load", "acme", CUDA_VISIBLE_DEVICES=0), "cpu-fallback")


def test_a_driver_that_waits_half_a_minute_for_fabric_manager(machine, driver):
    driver("cu124/sm_90", INIT_MILLISECONDS=30_100, INIT_STATUS=802)
    assert "CUDA error 802" in machine.json("detect")["problems"][0]["message"]


def cpp_library(shop, *cxxabis):
    versions = "".join(f"CXXABI_{number} {{ global: abi_{number[4:]}; }};" for number in cxxabis)
    (script := shop.scratch() / "versions").write_text(f"GLIBCXX_3.4.30 {{ global: common; }};{versions}")
    source = "".join(f"void {name}(void) {{}}" for name in ["common", *(f"abi_{number[4:]}" for number in cxxabis)])
    return shop.library("libstdc++.so.6", source, flags=[f"-Wl,--version-script={script}"])


def test_a_newer_cxxabi_and_a_runtime_that_has_it(machine, shop):
    old, new = cpp_library(shop, "1.3.13"), cpp_library(shop, "1.3.13", "1.3.15")
    engine = shop.engine(source="void common(void), abi_15(void); void use(void) { common(); abi_15(); }", links=[new])
    assert machine.json("inspect", engine)["glibcxx"] == "3.4.33"
    shop.build(archive=shop.pack("acme.zip", {"lib/libacme.so": engine}), glibcxx="3.4.33")
    assert machine.json("load", "acme", LD_LIBRARY_PATH=new.parent)["warnings"] == []

    machine.set(LD_LIBRARY_PATH=old.parent)
    shop.runtime("old.zip", old, version="12.3")
    assert [each["code"] for each in machine.json("resolve", "acme", status=1)["rejected"][0]["reasons"]] == ["libc"]
    shop.runtime("new.zip", new, version="14.2")
    assert machine.json("resolve", "acme")["chosen"]["runtimes"] == ["new.zip"]
    assert [machine.json("load", "acme")["warnings"] for _ in range(2)] == [[], []]
    assert machine.value("import ctypes; ctypes.CDLL('libstdc++.so.6'); show(flavorman.resolve('acme').chosen)") is None


@pytest.mark.parametrize(("glibc", "is_chosen"), [("2.40", True), ("2.41", False)])
def test_an_executable_stack(machine, shop, tmp_path, glibc, is_chosen):
    for version, flag in (("1.0", "noexecstack"), ("2.0", "execstack")):
        helper = shop.library("libhelper.so", flags=[f"-Wl,-z,{flag}"])
        members = {"libacme.so": shop.engine(links=[helper]), "libhelper.so": helper}
        machine.run("manifest", "add", shop.manifest, shop.pack(f"acme-{version}.zip", members))
    profile = machine.json("detect") | {"libc": {"name": "glibc", "version": glibc}}
    (tmp_path / "host.json").write_text(json.dumps(profile))
    resolution = machine.json("resolve", "acme", "--host", tmp_path / "host.json")
    assert resolution["chosen"]["version"] == ("2.0" if is_chosen else "1.0")
    assert ("GLIBC_TUNABLES=glibc.rtld.execstack=2" in str(resolution["rejected"])) != is_chosen


def embedded(*fatbins):
    """Returns C source that holds fatbins as plain data, between other bytes."""
    data = b"\x50\xed\x55\xba\1\0\x10\0 is no fatbin".join([b"odd", *fatbins, b""])
    return f"const unsigned char kernels[] = {{{','.join(map(str, data))}}};"


@pytest.mark.parametrize(
    ("fatbins", "sass", "ptx", "partly"),
    [
        ([fatbin(sass=[70, 80], ptx=[90])] * 2, "70 80", "90", "sm_90"),
        ([fatbin(sass=[70, 80])], "70 80", "", "sm_90 compute_90"),
        ([fatbin(sass=["100a"])] * 5, "70 80 90", "90", "sm_100a"),
        ([fatbin(sass=[75, 86])], "75 86", "", "sm_70 sm_80 sm_90 compute_90"),
    ],
    ids=["a minority", "exactly half", "fast paths", "served by earlier code"],
)
def test_a_target_counts_if_most_portable_fatbins_have_it(machine, shop, fatbins, sass, ptx, partly):
    found = machine.json("inspect", shop.engine(source=gpu_code(sass=[70, 80, 90], ptx=[90]) + embedded(*fatbins)))
    assert found["sass"] == [f"sm_{number}" for number in sass.split()]
    assert (found["ptx"], found["partly"]) == ([f"compute_{number}" for number in ptx.split()], partly.split())


def test_the_main_library_decides_and_nvidias_are_not_judged_so(machine, shop):
    main = shop.engine(source=embedded(*[fatbin(sass=[70, 80])] * 3))
    archive = shop.pack("a.zip", {"libacme.so": main, "libextra.so": shop.library("libextra.so", gpu_code(ptx=[50]))})
    assert [machine.json("inspect", archive)[key] for key in ("sass", "ptx")] == [["sm_70", "sm_80"], []]
    source = "".join(gpu_code(sass=[70, last]).replace("code", f"code{last}") for last in (80, 90, 100))
    assert machine.json("inspect", shop.library("libother.so", source))["sass"] == ["sm_70"]
    assert len(machine.json("inspect", shop.library("libcudnn_ops.so.9", source))["sass"]) == 4


def test_an_h100_on_an_older_driver_gets_no_build_that_cannot_add(machine):
    def choice(host):
        resolution = machine.json("resolve", "tensorflow", "--host", host)
        return resolution["chosen"]["version"], codes(resolution)

    assert choice("cu124/sm_90") == ("2.14.1", ["ptx-jit"])
    assert choice("cu125/sm_90") == ("2.22.0", ["ptx-jit"])


@pytest.mark.parametrize(
    ("listed", "variables", "agrees"),
    [
        (["8.0, 550.54.14, Disabled"] * 2, {}, True),
        (["8.0, 550.54.14, Disabled"] * 3, {}, False),
        (["8.0, 550.54.14, Disabled"] * 2, {"CUDA_VISIBLE_DEVICES": 1}, True),
        (["8.0, 550.54.14, Enabled"], {}, True),
        (["8.0, 470.82.01, [N/A]"] * 2, {}, True),
        (["8.0, 580.65.06, [N/A]"] * 2, {}, False),
    ],
    ids=["plain", "a GPU is missed", "one is visible", "MIG", "cuda-compat", "another driver"],
)
def test_the_check_for_a_real_gpu_runs_every_step(machine, shop, tmp_path, listed, variables, agrees):
    folder = build_driver(tmp_path / "driver", "cu124/sm_80,sm_80", "550.54.14")
    (folder / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo 'Simulated GPU, {row}'\n" for row in listed))
    (folder / "nvidia-smi").chmod(0o755)
    shop.build("cu124")
    machine.set(LD_LIBRARY_PATH=folder, PATH=f"{folder}:{machine.env['PATH']}", **variables)
    flags = ["--acme", shop.manifest, "--mirror", shop.folder]
    lines = machine.execute(COMMAND[0], ROOT / "ci/real_gpu.py", *flags, status=1).stdout.splitlines()
    # The simulated driver runs no kernel.
    assert [line.partition(":")[0] for line in lines[:5]] == [
        "ok" if agrees else "FAILED",
        "FAILED",
        "ok",
        "FAILED",
        "FAILED",
    ]
    assert lines[5:] == [f"{1 + agrees} of 5 steps passed."]
