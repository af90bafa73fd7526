"""AMD's GPUs on a simulated topology, and the code in offload bundles."""

import pytest
from support.gpus import AmdMachine, bundle, hip_code
from support.machine import warning
from support.site import told

GPUS = (110000, 100306, 90010)
# Variables, and the targets that HIP then shows. `ci/heavy amd` checks these against AMD's own runtime.
SETTINGS = [
    ({}, ["gfx1100", "gfx1036", "gfx90a"]),
    ({"ROCR_VISIBLE_DEVICES": "2,0"}, ["gfx90a", "gfx1100"]),
    ({"ROCR_VISIBLE_DEVICES": "GPU-00000000000000a2"}, ["gfx1036"]),
    ({"ROCR_VISIBLE_DEVICES": "1,7,0"}, ["gfx1036"]),
    ({"ROCR_VISIBLE_DEVICES": "1,1,0"}, ["gfx1036"]),
    ({"ROCR_VISIBLE_DEVICES": "2,0", "HIP_VISIBLE_DEVICES": "1"}, ["gfx1100"]),
    ({"CUDA_VISIBLE_DEVICES": "2"}, ["gfx90a"]),
    ({"CUDA_VISIBLE_DEVICES": "2", "HIP_VISIBLE_DEVICES": "0"}, ["gfx1100"]),
    ({"GPU_DEVICE_ORDINAL": "2"}, ["gfx1100", "gfx1036", "gfx90a"]),
    ({"HSA_OVERRIDE_GFX_VERSION": "10.3.0", "ROCR_VISIBLE_DEVICES": "1"}, ["gfx1030"]),
    ({"HSA_OVERRIDE_GFX_VERSION": "11.0.1", "ROCR_VISIBLE_DEVICES": "0,1"}, ["gfx1101"] * 2),
    ({"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0"}, ["gfx1100", "gfx1030", "gfx90a"]),
    ({"HSA_OVERRIDE_GFX_VERSION": "gfx1030"}, []),
    ({"ROCR_VISIBLE_DEVICES": ""}, []),
    ({"HIP_VISIBLE_DEVICES": "-1"}, []),
]


@pytest.fixture
def amd(machine, unshare, tmp_path):
    amd = AmdMachine(tmp_path / "amd", unshare, *GPUS)
    machine.prefix = amd.prefix
    return amd


@pytest.mark.parametrize(("variables", "targets"), SETTINGS, ids=str)
def test_the_gpus_as_hip_sees_them(machine, amd, variables, targets):
    profile = machine.json("detect", **variables)
    assert [(each["index"], each["target"]) for each in profile.get("devices", [])] == list(enumerate(targets))
    assert bool(profile["problems"]) == (not targets)


@pytest.mark.parametrize(("version", "override"), [(110000, "10.3.0"), (100301, "11.0.0"), (90010, "9.0.6")])
def test_an_override_of_another_family_is_a_problem(machine, shop, unshare, tmp_path, version, override):
    shop.build("cpu"), shop.build("rocm63", rocm="6.3", gfx=["gfx1030", "gfx1100", "gfx906"])
    machine.prefix = AmdMachine(tmp_path / "amd", unshare, version).prefix
    machine.set(HSA_OVERRIDE_GFX_VERSION=override)
    assert [each["code"] for each in machine.json("detect")["problems"]] == ["wrong-override"]
    report = machine.json("load", "acme")
    assert report["flavor"] == "cpu" and f"HSA_OVERRIDE_GFX_VERSION is {override}" in warning(report, "cpu-fallback")
    assert "wrong-override" in [each["code"] for each in machine.json("doctor", status=1)["findings"]]


def test_an_override_for_one_card_leaves_out_only_the_others(machine, shop, amd):
    shop.build("rocm63", rocm="6.3", gfx=["gfx1100"])
    profile = machine.json("detect", HSA_OVERRIDE_GFX_VERSION="11.0.0", ROCR_VISIBLE_DEVICES="2,0")
    assert [(each["index"], each["target"]) for each in profile["devices"]] == [(1, "gfx1100")]
    report = machine.json("load", "acme", HSA_OVERRIDE_GFX_VERSION="11.0.0", ROCR_VISIBLE_DEVICES="2,0")
    assert report["devices"] == [1] and "gfx90a pose as a gfx1100" in warning(report, "gpu-left-out")


def test_kinds_modes_and_addresses(machine, amd):
    _, integrated, instinct = machine.json("detect", HSA_XNACK=1)["devices"]
    assert (integrated["kind"], integrated["pci"], integrated["memory"]) == ("integrated", "0000:04:00.0", 16 << 30)
    assert (instinct["kind"], instinct["features"]) == ("discrete", ["sramecc-", "xnack+"])


@pytest.mark.parametrize("node", ["kfd", "dri/renderD129"])
def test_a_node_that_may_not_be_opened_and_then_may(machine, shop, amd, node):
    shop.build("cpu"), shop.build("rocm63", rocm="6.3", gfx=["gfx1100", "gfx90a"])
    (amd.nodes / node).chmod(0)
    assert [each["code"] for each in machine.json("detect")["problems"]] == ["device-denied"]
    assert f"may not open /dev/{node}" in machine.json("load", "acme")["warnings"][0]["message"]
    (amd.nodes / node).chmod(0o666)
    report = machine.json("load", "acme")
    assert (report["accelerator"], report["devices"], report["gpus"], report["warnings"]) == ("rocm", [0, 2], [], [])


def test_a_receipt_sees_a_container_gain_a_node(machine, shop, amd):
    shop.build("cpu"), shop.build("rocm63", rocm="6.3", gfx=["gfx1100"])
    (amd.nodes / "dri/renderD128").rename(amd.nodes / "kept")
    assert [machine.json("load", "acme")["flavor"] for _ in "ab"] == ["cpu"] * 2
    (amd.nodes / "kept").rename(amd.nodes / "dri/renderD128")
    assert machine.json("load", "acme")["flavor"] == "rocm63"
    assert machine.json("load", "acme", HIP_VISIBLE_DEVICES=2)["flavor"] == "cpu"


@pytest.mark.parametrize("version", [None, 2, 3])
def test_targets_are_read_from_bundles(machine, shop, version):
    whole = bundle("gfx1100", "gfx90a:xnack-", "gfx11-generic", version=version)
    source = hip_code(whole, bundle("gfx942", "gfx1100", version=version), whole)
    library = shop.engine(source=source, links=[shop.library("libamdhip64.so.6")])
    found = machine.json("inspect", library)
    assert (found["gfx"], found["partly"], found["rocm"]) == (
        ["gfx90a:xnack-", "gfx1100", "gfx11-generic"],
        ["gfx942"],
        "6",
    )
    archive = shop.pack("acme-1.0.zip", {"lib/libacme.so": library})
    machine.run("manifest", "add", "acme.toml", archive, "--rocm", "6.3")
    chosen = machine.json("list", "--manifest", "acme.toml")["engines"][0]["builds"][0]
    assert (chosen["flavor"], chosen["gfx"], chosen["cpu"]) == ("rocm63", found["gfx"], False)


@pytest.mark.parametrize("version", [None, 3])
def test_a_damaged_bundle(machine, shop, version):
    data = bytearray(bundle("gfx1100", version=version))
    data[24:40] = b"\xff" * 16
    machine.error("inspect", shop.library("liba.so", hip_code(bytes(data))), code="bad-binary")


def test_a_custom_build_finds_rocm_where_it_is_installed(machine, shop, amd, tmp_path):
    shop.build()
    hip = shop.library("lib/libamdhip64.so.6")
    library = shop.engine(source=hip_code(bundle("gfx1100", "gfx90a")), links=[hip])
    report = machine.json("load", "acme", ACME_LIBRARY_PATH=library, ROCM_PATH=hip.parent.parent)
    assert (report["accelerator"], report["devices"], report["warnings"]) == ("rocm", [0, 2], [])


def test_check_judges_a_package_for_rocm(site, wheels):
    site.add(
        wheels.wheel("kernels", "1", {"k/k.so": wheels.library("k.so", source=hip_code(bundle("gfx1100", "gfx1030")))})
    )
    assert told(site.check("gfx1100")["kernels"]) == ("gpu", [])
    report = site.check("gfx1031", status=1)["kernels"]
    assert told(report) == ("broken", ["gpu-architecture"]) and "=10.3.0" in report["reasons"][0]["message"]
    assert told(site.check("cu130/sm_80")["kernels"]) == ("cpu", ["no-gpu"])
