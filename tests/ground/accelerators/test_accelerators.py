"""The accelerator protocol, NVIDIA's library records, and entries that need a later flavorman."""

import shutil
from types import SimpleNamespace

import pytest
from support.machine import codes, warning
from support.shop import gpu_code

import flavorman
from flavorman import ApiDevice, Driver, Gpu, Host
from flavorman._ground.accelerators import registry
from flavorman._ground.fit.judge import CompatibilityChecker
from flavorman._ground.model.fit import Coverage, Incompatibility
from flavorman._ground.model.fixes import UpgradeDriver
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.requirements import GpuCode, Requirements

A100 = Host(os="linux", arch="x86_64", driver=Driver("550.54.15", "12.4"), gpus=[Gpu(0, "A100", "sm_80")])


def test_the_judge_needs_no_manifest_and_its_fixes_are_values():
    def compatibility(toolkit):
        return CompatibilityChecker(Machine(A100)).check(
            Requirements(platform="any", gpu_code=(GpuCode("cuda", toolkit, ("sm_80",)),))
        )

    assert (compatibility("12.8").gpus, compatibility("12.8").incompatibilities) == ([0], [])
    assert [incompatibility.fixes for incompatibility in compatibility("13.0").incompatibilities] == [
        (UpgradeDriver("NVIDIA", "580", "CUDA 13.0"),)
    ]


def test_another_accelerator_needs_no_change_to_the_reader_or_the_resolver(shop):
    card = ApiDevice("abacus", 3, "Abacus", "discrete", "beads")
    rules = SimpleNamespace(
        devices=lambda host: [card],
        coverage=lambda code, device, host: Coverage.MACHINE_CODE if device.target in code.targets else Coverage.NONE,
        incompatibilities=lambda code, coverage, host: (
            [] if coverage[card].runs else [Incompatibility("gpu-architecture", "No beads.")]
        ),
        is_newer_than_driver=lambda code, host: False,
    )
    entries = SimpleNamespace(
        KEYS=("abacus",),
        read_build=lambda table, flavor: table.get("abacus", lambda target: GpuCode("abacus", None, (target,))),
        read_runtime=lambda table: None,
        flavor_family=lambda code: "abacus",
    )
    abacus = registry.ACCELERATORS[0]._replace(name="abacus", title="Abacus", rules=rules, entries=entries)
    registry.ACCELERATORS.append(abacus)
    try:
        shop.build("cpu", "3.0", platform="any")
        shop.build("rods", "2.0", abacus="rods", platform="any")
        shop.build("both", "1.0", abacus="beads", cuda="13.0", platform="any")
        resolution = flavorman.resolve("acme", host=A100, manifest=shop.manifest, require_gpu=True)
    finally:
        registry.ACCELERATORS.remove(abacus)
    assert (resolution.chosen.flavor, resolution.chosen.accelerator) == ("both", "abacus")
    assert resolution.chosen.devices == [3]
    assert [each.code for each in resolution.warnings] == ["gpu-left-out"]  # the A100, whose driver is too old
    assert [[reason.code for reason in each.reasons] for each in resolution.rejected] == [
        ["gpu-required"],
        ["gpu-architecture"],
    ]


@pytest.mark.parametrize(
    ("soname", "folder", "distribution"),
    [
        ("libcusparseLt.so.0", "nvidia/cusparselt/lib", "nvidia_cusparselt_cu12"),
        ("libnvshmem_host.so.3", "nvidia/nvshmem/lib", "nvidia_nvshmem_cu12"),
        ("libcudss.so.0", "nvidia/cu12/lib", "nvidia_cudss_cu12"),
        ("libcutensor.so.2", "cutensor/lib", "cutensor_cu12"),
    ],
)
def test_nvidias_other_libraries(machine, shop, tmp_path, soname, folder, distribution):
    library = shop.library(soname, gpu_code(sass=[87], ptx=[90]))
    (tmp_path / "site" / folder).mkdir(parents=True)
    (tmp_path / f"site/{distribution}-0.7.1.dist-info").mkdir()
    shutil.copy(library, tmp_path / "site" / folder)
    found = next(
        each for each in machine.json("detect", PYTHONPATH=tmp_path / "site")["libraries"] if each["soname"] == soname
    )
    assert (found["version"], found["cuda"].partition(".")[0]) == ("0.7.1", "12")

    engine = shop.engine(source=gpu_code(sass=[80]), links=[library], flags=["-Wl,-rpath,$ORIGIN"])
    shutil.copy(library, engine.parent)
    assert [machine.json("inspect", engine)[key] for key in ("sass", "ptx")] == [["sm_80"], []]


FUTURE = '\n[[build]]\nrequires = ["quantum"]\nversion = "3.0"\nflavor = "qpu"\nqubits = 9\nsize = "vast"\n'


def test_an_entry_that_requires_a_later_flavorman(machine, shop, driver, tmp_path):
    shop.build(requires=[])
    shop.manifest.write_text(shop.manifest.read_text() + FUTURE + '\n[[build]]\nrequires = ["Time"]\nversion = [1]\n')
    report = machine.json("load", "acme")
    assert (report["version"], codes(report)) == ("1.0", [])
    assert [(each["version"], each["flavor"], each["reasons"][0]["code"]) for each in report["rejected"]] == [
        ("3.0", "qpu", "needs-upgrade"),
        ("", "", "needs-upgrade"),
    ]
    assert "It requires quantum" in machine.run("resolve", "acme").stdout
    assert "Upgrade flavorman" in machine.error("load", "acme>2", code="no-build")
    for words in (["list", "acme"], ["manifest", "check", shop.manifest]):
        assert "3.0 qpu" in machine.run(*words).stderr
    machine.run("fetch", "acme", "--to", tmp_path / "mirror")
    assert "qubits = 9" in (tmp_path / "mirror/acme.toml").read_text()
    driver()
    assert "cannot judge 3.0 qpu" in warning(machine.json("load", "acme"), "cpu-fallback")


def test_a_runtime_that_requires_a_later_flavorman(machine, shop, driver):
    driver("cu124/sm_80")
    shop.build("cpu")
    shop.build("cu124", needs=["libcudss.so.0"])
    shop.runtime("cudss.zip", shop.library("libcudss.so.0"), requires=["quantum"], channel=7)
    report = machine.json("load", "acme")
    assert [reason["code"] for reason in report["rejected"][0]["reasons"]] == ["needs-upgrade"]
    assert "Upgrade flavorman" in warning(report, "cpu-fallback")


def test_requires_is_a_list_of_names(machine, shop):
    shop.build(requires="quantum")
    assert "build[0].requires: expected a list" in machine.error("load", "acme", code="bad-manifest")
