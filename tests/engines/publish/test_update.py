"""`flavorman update`, with real pip and a folder of wheels as the index."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomlkit
from support.machine import codes, warning
from support.shop import gpu_code


@pytest.fixture
def release(machine, shop, wheels):
    """Publishes a version as acme and acme-gpu. The manifest has 1.0, with corrections."""
    machine.set(PIP_NO_INDEX=1, PIP_FIND_LINKS=wheels.folder, PIP_INDEX_URL=None)

    def publish(version, cuda=12, flags=()):
        cudart = wheels.shop.library(f"libcudart.so.{cuda}")
        code = gpu_code(sass=[80], ptx=[80], isa={12: (8, 4), 13: (9, 0), 14: (9, 0)}[cuda])
        on_cpu = wheels.shop.engine(version=version, flags=flags)
        on_gpu = wheels.shop.engine(flavor="gpu", version=version, source=code, links=[cudart], flags=flags)
        optional = wheels.shop.library("libacme_optional.so", links=[wheels.shop.library("libabsent.so.1")])
        path = f"acme/libacme.so.{version}"
        return [
            wheels.wheel("acme", version, {path: on_cpu}),
            wheels.wheel("acme-gpu", version, {path: on_gpu, "acme/libacme_optional.so": optional}),
        ]

    shop.document["packages"] = ["acme", "acme_gpu"]
    shop.document["api"] = {"declarations": "const char *acme_flavor(void);"}
    for soname in ("libcudart.so.12", "libcufft.so.11"):
        shop.runtime(f"{soname}.zip", shop.library(soname), cuda="12.4")
    on_cpu, on_gpu = publish("1.0")
    common = {"url": None, "library": "acme/libacme.so.1.0", "env": {"ACME_QUIET": "1"}}
    shop.build("cpu", archive=on_cpu, **common)
    needs = ["libcudart.so.12", "libcufft.so.11"]
    shop.build("cu124", archive=on_gpu, sass=["sm_80"], needs=needs, ignore=["*optional*"], **common)
    return publish


def added(report):
    return sorted((each["version"], each["flavor"]) for each in report["added"])


def test_a_release_is_added_with_the_nearests_corrections_and_comes_once(machine, wheels, driver, release):
    release("1.1"), release("2.0"), release("3.0rc1")
    assert "`flavorman update acme==2.0`" in machine.error("load", "acme==2.0", code="no-build")
    assert machine.json("load", "acme")["version"] == "1.0"
    assert "downloading 2 builds of acme 2.0 (about " in machine.run("update", "acme").stderr
    assert added(machine.json("update", "acme<2")) == [("1.1", "cpu"), ("1.1", "cu124")]
    assert added(machine.json("update", "acme")) == []
    shutil.rmtree(wheels.folder)
    assert machine.value("import os; show([flavorman.load('acme').version, os.environ['ACME_QUIET']])") == ["2.0", "1"]
    driver("cu124/sm_80")
    report = machine.json("load", "acme")
    assert (report["version"], report["flavor"], codes(report)) == ("2.0", "cu124", [])
    assert "libcufft.so.11.zip" in [each["file"] for each in report["artifacts"]]
    machine.run("cache", "prune", "--all")
    assert machine.json("resolve", "acme")["chosen"]["version"] == "2.0"


@pytest.mark.parametrize(("cuda", "cufft"), [(13, "libcufft.so.12"), (14, "libcufft.so.13")])
def test_a_new_cuda_major(machine, wheels, release, cuda, cufft):
    """13 has shipped runtimes; those of 14 are found in the index."""
    release("2.0", cuda)
    for version in ("14.0.1", "15.0.0"):
        soname = f"libcudart.so.{version[:2]}"
        wheels.wheel("nvidia-cuda-runtime", version, {f"nvidia/cu{version[:2]}/lib/{soname}": wheels.library(soname)})
    wheels.wheel("nvidia-cufft", "13.0.2", {f"nvidia/cu14/lib/{cufft}": wheels.library(cufft)})
    its_own_need = "libnvJitLink.so.14"
    wheels.wheel("nvidia-nvjitlink", "14.0.1", {f"nvidia/cu14/lib/{its_own_need}": wheels.library(its_own_need)})
    assert ("2.0", f"cu{cuda}0") in added(machine.json("update", "acme"))
    chosen = machine.json("resolve", "acme", "--host", f"cu{cuda}0/sm_80")["chosen"]
    assert chosen["flavor"] == f"cu{cuda}0"
    runtimes = " ".join(chosen["runtimes"])
    assert f"nvidia_cuda_runtime-{cuda}." in runtimes and f"nvidia_cufft-{cufft[-2:]}." in runtimes


def test_a_release_whose_api_has_changed_is_refused(machine, release):
    release("2.0", flags=["-Dacme_flavor=acme_taste"])
    message = machine.error("update", "acme", code="load-failed")
    assert "acme 2.0 was not added" in message and "It lacks acme_flavor" in message
    report = machine.json("load", "acme")
    assert (report["version"], codes(report)) == ("1.0", [])


def test_updates_at_once_and_a_damaged_one(machine, release):
    release("1.1"), release("2.0")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda engine: machine.run("update", engine), ["acme<2", "acme", "acme"]))
    listed = machine.json("list", "acme")["engines"][0]["builds"]
    assert [build["version"] for build in listed] == ["2.0", "2.0", "1.1", "1.1", "1.0", "1.0"]
    next(machine.cache.rglob("catalogue/acme/2.0-*")).write_text("[[")
    report = machine.json("load", "acme")
    assert report["version"] == "1.1" and "Delete that file" in warning(report, "build-skipped")


def test_the_manifests_own_entry_for_a_file_wins(machine, shop, release):
    release("2.0")
    machine.run("update", "acme")
    entry = tomlkit.parse(next(machine.cache.rglob("catalogue/acme/*")).read_text()).unwrap()["build"][0]
    shop.document["build"].append(entry | {"yanked": "it adds wrongly"})
    shop.save()
    assert machine.json("resolve", "acme")["chosen"]["version"] == "1.0"


def test_what_cannot_be_updated(machine, shop, release):
    assert "Its newest are 1.0" in machine.error("update", "acme>5", code="no-build")
    assert "FLAVORMAN_OFFLINE" in machine.error("update", "acme", code="unavailable", FLAVORMAN_OFFLINE=1)
    del shop.document["packages"]
    shop.save()
    assert "has no `packages`" in machine.error("update", "acme", code="bad-setting")
