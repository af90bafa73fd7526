"""`check` for several machines, for a CI job, and on what is not the running environment."""

import os
import shutil
import sys

import pytest
from support.site import NEW_GPUS, OLD_GPUS, told

import flavorman
from flavorman._packages.check import check
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.targets import machines_named

ADA, PASCAL = "cu130/sm_89", "cu130/sm_61"


def kernels(wheels, sass, name="kernels", version="1.0", links=(), **options):
    files = {f"{name}/core.so": wheels.library("core.so", sass, links=links)}
    return wheels.wheel(name, version, files, **options)


def test_each_machine_is_judged_and_one_fix_serves_them_all(site, wheels, machine):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS))
    words = ["check", "--python", site.python, "--host", PASCAL, "--host", "t4"]
    document = machine.json(*words, status=1)
    assert [(each["host"], each["verdict"], each["accelerator"], each["devices"]) for each in document["packages"]] == [
        (PASCAL, "broken", None, []),
        ("t4", "gpu", "cuda", [0]),
    ]
    assert document["fix"]["install"] == ["torch==2.14.1+cu126"]
    assert document["environment"] == {"python": str(site.python), "prefix": str(site.prefix)}
    rows = [line.split() for line in machine.run(*words, status=1).stdout.splitlines()]
    assert ["Package", "Version", PASCAL, "t4"] in rows and ["torch", "2.14.1", "broken", "gpu"] in rows
    assert [each.host for each in flavorman.check_packages(host=[PASCAL, "t4"], python=site.python)] == [PASCAL, "t4"]


def test_no_machine_is_fixed_at_anothers_cost(site, wheels, machine):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS))
    document = machine.json("check", "--python", site.python, "--host", PASCAL, "--host", "cu130/sm_120", status=1)
    assert document["fix"] is None and "No single release" in document["packages"][0]["reasons"][-1]["message"]


@pytest.mark.parametrize(
    ("name", "host", "status"),
    [("kernels", "cu130/sm_61,sm_89", 1), ("plain", ADA, 1), ("plain", "cpu", 0), ("kernels", ADA, 0)],
)
def test_strict(site, wheels, name, host, status):
    site.add(kernels(wheels, NEW_GPUS), kernels(wheels, (), "plain"))
    site.check(host, name, status=0)
    site.check(host, name, "--strict", status=status)


def test_another_machine_does_not_get_this_ones_libraries(site, wheels):
    runtime = wheels.library("libcudart.so.12")
    site.add(kernels(wheels, OLD_GPUS, links=(runtime,)))
    report = site.check(ADA, status=1, LD_LIBRARY_PATH=runtime.parent)["kernels"]
    assert told(report) == ("broken", ["missing-library"])


def test_an_environments_folder(site, wheels, machine):
    site.add(kernels(wheels, NEW_GPUS))
    document = machine.json("check", site.prefix, "--host", PASCAL, status=1)
    assert (document["environment"]["prefix"], document["packages"][0]["name"]) == (str(site.prefix), "kernels")
    site.python.unlink(), (site.prefix / "bin/python3").unlink()  # as when it is copied from another machine
    assert machine.json("check", site.prefix, "--host", PASCAL, status=1)["packages"][0]["verdict"] == "broken"


def test_an_image_is_judged_with_its_own_libraries_and_nothing_in_it_is_run(site, wheels, machine, tmp_path):
    runtime, image = wheels.library("libcudart.so.12"), tmp_path / "image"
    site.add(kernels(wheels, OLD_GPUS, links=(runtime,)))
    shutil.copytree(site.folder, image / "opt/venv/lib/python3.12/site-packages")
    (image / "opt/venv/bin").mkdir()
    (image / "opt/venv/bin/python").write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'")
    (image / "opt/venv/bin/python").chmod(0o755)
    (toolkit := image / "srv/cuda").mkdir(parents=True)
    (report,) = machine.json("check", image, "--host", ADA, status=1)["packages"]
    assert (told(report), report["fix"]) == (("broken", ["missing-library"]), None)
    (image / "etc/ld.so.conf.d").mkdir(parents=True)
    (image / "etc/ld.so.conf.d/cuda.conf").write_text("# CUDA\n/opt/cuda/lib\n")
    (image / "opt/cuda/lib").mkdir(parents=True)
    (image / "opt/cuda/lib" / runtime.name).symlink_to(runtime)  # a link to this machine's own file
    machine.run("check", image, "--host", ADA, status=1)
    (image / "opt/cuda/lib" / runtime.name).unlink()
    (image / "opt/cuda/lib" / runtime.name).symlink_to("/srv/cuda/runtime")
    shutil.copy(runtime, toolkit / "runtime")
    assert told(machine.json("check", image, "--host", ADA)["packages"][0]) == ("gpu", [])
    assert not (tmp_path / "ran").exists()


def test_a_cpu_build_in_an_image_is_a_problem_too(site, wheels, machine, tmp_path):
    site.add(wheels.xgboost("xgboost-cpu", "3.2.0"))
    shutil.copytree(site.folder, tmp_path / "image/usr/local/lib/python3.11/site-packages")
    for folder in ("image", "image/usr/local"):
        (report,) = machine.json("check", tmp_path / folder, "--host", ADA, status=1)["packages"]
        assert "would work better" in report["reasons"][0]["message"]


def test_a_projects_folder_means_its_environment_and_an_empty_one_gets_no_verdict(site, wheels, machine):
    assert machine.json("check", ".")["packages"][0]["verdict"] == "unknown"
    machine.error("check", "--python", "", code="bad-setting")
    site.add(kernels(wheels, NEW_GPUS)).prefix.rename(machine.work / ".venv")
    assert machine.json("check", ".", "--host", PASCAL, status=1)["packages"][0]["name"] == "kernels"


def test_machines_of_two_platforms(site, wheels, machine):
    site.add(wheels.xgboost("xgboost-cpu", "3.2.0"))
    hosts = ["--python", site.python, "--host", "a100", "--host", "gh200"]
    machine.run("check", *hosts, status=1)
    assert "one platform" in machine.error("install", "xgboost", *hosts, code="bad-setting")


def test_a_wheel_is_judged_beside_the_one_that_it_asks_for(site, wheels, machine, tmp_path):
    for version in ("2.6.0", "2.7.1"):
        wheels.torch(version, "12.6", OLD_GPUS, folder=tmp_path / "dist/linux")
    wheels.extension("torchvision", "0.22.1", "12.6", OLD_GPUS, ["torch==2.7.1"], folder=tmp_path / "dist/linux")
    screen = machine.run("check", tmp_path / "dist", "--host", ADA, "--python", site.python).stdout
    assert "torchvision-0.22.1-py3-none-any.whl" in screen


def test_a_folder_of_wheels(site, wheels, machine, tmp_path):
    folder = tmp_path / "dist"
    kernels(wheels, OLD_GPUS, folder=folder), kernels(wheels, NEW_GPUS, version="2.0", folder=folder)
    wheels.wheel("pure", "1", folder=folder)
    reports = machine.json("check", folder, "--host", PASCAL, "--python", site.python, status=1)["packages"]
    assert [(each["version"], each["verdict"]) for each in reports] == [("2.0", "broken"), ("1.0", "gpu")]


def calls_to_check(count, wheels, folder):
    """Counts function calls, which a busy machine does not change as it does seconds."""
    library = wheels.library("core.so", NEW_GPUS)
    for number in range(count):
        (info := folder / f"p{number}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: p{number}\nVersion: 1\nRequires-Dist: p{number // 2}\n")
        (info / "RECORD").write_text(f"p{number}.so,,\n")
        os.link(library if number % 5 == 0 else wheels.library("plain.so"), folder / f"p{number}.so")
    calls = []
    sys.setprofile(lambda *event: calls.append(1))
    try:
        (checked,) = check(
            [], Environment("python", "3.11.0", "", [str(folder)], str(folder)), machines_named([PASCAL])
        )
    finally:
        sys.setprofile(None)
    assert len(checked.reports) == count // 5
    return len(calls)


def test_ten_times_the_distributions_cost_ten_times_the_work(wheels, tmp_path):
    _, few, many = (calls_to_check(count, wheels, tmp_path / str(count)) for count in (5, 40, 400))
    assert many < 12 * few
