"""torch for AMD's, Intel's and Apple's GPUs."""

import json
import shutil
import sys

import pytest
import tomli
from support.dll import dll
from support.machine import ROOT, codes, warning
from support.makers import AMDS, Makers, with_listings
from support.server import Server
from support.site import OLD_GPUS, told, words_of

from flavorman._ground.accelerators.card_names import card_named
from flavorman._ground.accelerators.pci_ids import AMD
from flavorman._ground.accelerators.rocm.detector import with_windows_cards
from flavorman._ground.accelerators.windows_cards import WindowsCard
from flavorman._ground.host.profile import profile_of
from flavorman._ground.model.host import Host

pytestmark = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="other Pythons get other releases")


@pytest.fixture
def makers(wheels, machine, site, tmp_path):
    """The user's own index has a placeholder of each name that belongs to a vendor, in the very same version."""
    makers = Makers(wheels, tmp_path)
    wheels.wheel("helper", "1")
    for name, version in {
        "rocm": "10.1.0",
        "rocm-sdk-core": "10.1.0",
        "triton-rocm": "3.8.0",
        "triton-xpu": "3.8.0",
    }.items():
        wheels.wheel(name, version, {"placeholder.py": ""})
    with Server(tmp_path) as server:
        server.always = with_listings
        machine.set(
            FLAVORMAN_TORCH_INDEX=f"{server.url}/pytorch", FLAVORMAN_AMD_INDEX=f"{server.url}/amd", UV_OFFLINE=None
        )
        yield makers


@pytest.mark.parametrize(
    ("host", "requirement", "accelerator"),
    [
        ("RX Vega 64", "torch==2.14.1+rocm7.2", "rocm"),
        ("RX 5700 XT", f"torch[device-gfx1010]=={AMDS}", "rocm"),
        ("RX 6700 XT", f"torch[device-gfx1031]=={AMDS}", "rocm"),
        ("RX 7800 XT", "torch==2.14.1+rocm7.2", "rocm"),
        ("RX 9070", "torch==2.14.1+rocm7.2", "rocm"),
        ("MI300X", "torch==2.14.1+rocm7.2", "rocm"),
        ("Radeon 8060S", f"torch[device-gfx1151]=={AMDS}", "rocm"),
        ("windows/RX 5700 XT", f"torch[device-gfx1010]=={AMDS}", "rocm"),
        ("windows/RX 6800", f"torch[device-gfx1030]=={AMDS}", "rocm"),
        ("windows/AMD Radeon RX 7600S", f"torch[device-gfx1102]=={AMDS}", "rocm"),
        ("windows/RX 9070 XT", f"torch[device-gfx1201]=={AMDS}", "rocm"),
        ("Arc A770", "torch==2.16.0+xpu", "xpu"),
        ("windows/Arc B580", "torch==2.16.0+xpu", "xpu"),
        ("windows/Intel(R) Arc(TM) 140V GPU (16GB)", "torch==2.16.0+xpu", "xpu"),
        ("metal/13", "torch==2.8.0", "metal"),
        ("metal/14", "torch==2.14.1", "metal"),
        ("M3/15", "torch==2.16.0", "metal"),
        ("gh200/570", "torch==2.14.1+cu126", "cuda"),
        ("RTX 4070 Laptop GPU", "torch==2.16.0", "cuda"),
        ("RX 580", "torch==2.16.0+cpu", "cpu"),
        ("windows/RX 580", "torch==2.16.0", "cpu"),
        ("Iris Xe", "torch==2.16.0+cpu", "cpu"),
        ("Radeon 780M", "torch==2.16.0+cpu", "cpu"),
    ],
)
def test_the_torch_that_is_planned(site, host, requirement, accelerator):
    document = site.install(host, "torch", "torchvision", "--dry-run")
    assert (document["fix"]["install"][0], document["packages"][0]["accelerator"]) == (requirement, accelerator)
    assert codes(document) == (["cpu-fallback"] if accelerator == "cpu" else [])


def test_amds_companions_and_the_kernels_of_every_machine(site):
    fix = site.install(
        "windows/RX 6800", "torch", "torchaudio", "torchvision", "--dry-run", "--host", "windows/RX 9070"
    )["fix"]
    assert fix["install"] == [
        f"torch[device-gfx1030,device-gfx1201]=={AMDS}",
        "torchvision[device-gfx1030,device-gfx1201]==0.29.0a0+rocm10.1.0",
        "torchaudio==2.11.0.3+rocm10.1.0",
    ]
    assert "--index-url" in fix["steps"][0] and len(fix["steps"]) == 1


def test_nvidias_card_wins_a_tie_and_beats_an_integrated_arc(site, tmp_path):
    devices = [{"api": "xpu", "index": 0, "kind": "integrated", "target": "lnl"}]
    laptop = {
        "os": "linux",
        "arch": "x86_64",
        "driver": {"cuda": "12.2"},
        "gpus": [{"sm": "sm_61"}],
        "devices": devices,
    }
    for kind, warnings in (("integrated", []), ("discrete", ["gpu-left-out"])):
        devices[0]["kind"] = kind
        (tmp_path / "host.json").write_text(json.dumps(laptop))
        document = site.install(tmp_path / "host.json", "torch", "--dry-run")
        assert (document["packages"][0]["accelerator"], codes(document)) == ("cuda", warnings)


@pytest.mark.parametrize("has_uv", [False, True])
class TestInstalls:
    @pytest.fixture(autouse=True)
    def installer(self, site, has_uv):
        return site.with_uv() if has_uv else site

    def test_from_amds_index_for_one_target(self, site, makers):
        makers.of_amds()
        before, document = site.files(), site.install("RX 6700 XT", "torch", "--yes")
        assert [(told(each), each["accelerator"]) for each in document["checked"]] == [(("gpu", []), "rocm")]
        assert set(site.installed()) == {
            *("torch", "helper", "rocm", "rocm-sdk-core", "rocm-sdk-libraries"),
            *("amd-torch-device-gfx1031", "rocm-sdk-device-gfx1031"),
        }
        assert not (site.folder / "placeholder.py").exists() and site.undo()["undone"] and site.files() == before

    @pytest.mark.parametrize(("host", "maker"), [("RX 7800 XT", "AMD"), ("Arc B580", "Intel")])
    def test_a_build_for_nvidia_is_replaced_with_its_triton(self, site, makers, wheels, host, maker):
        makers.with_rocm_inside(), makers.for_intel("2.14.1+xpu")
        site.add(
            *wheels.torch("2.14.1", "12.6", OLD_GPUS),
            wheels.wheel("triton", "3.8.0", {"triton/__init__.py": "MAKER = 0"}),
        )
        assert told(site.check(host, status=1)["torch"]) == ("cpu", ["wrong-vendor"])
        assert [told(each) for each in site.fix(host)["packages"]] == [("gpu", [])]
        assert site.output("import triton; print(triton.MAKER)") == maker and "triton" not in site.installed()
        assert not (site.folder / "placeholder.py").exists()

    def test_a_missing_wheel_of_kernels(self, site, makers, wheels):
        common, kernels = makers.of_amds()
        site.add(*common, *kernels["gfx1201"], wheels.wheel("helper", "1"))
        assert told(site.check("RX 9070")["torch"]) == ("gpu", [])
        report = site.check("RX 6700 XT", status=1)["torch"]
        assert told(report) == ("broken", ["gpu-architecture"]) and "amd-torch-device-gfx1031" in words_of(report)
        assert [told(each) for each in site.fix("RX 6700 XT")["packages"]] == [("gpu", [])]
        assert site.installed()["amd-torch-device-gfx1201"] == AMDS


@pytest.mark.parametrize(
    "lost", ["torch/.kpack", "rocm_sdk_core-10.1.0.dist-info", "rocm_sdk_device_gfx1031-10.1.0.dist-info"]
)
def test_a_part_of_amds_build_that_is_lost_comes_back(site, makers, wheels, lost):
    common, kernels = makers.of_amds()
    shutil.rmtree(site.add(*common, *kernels["gfx1031"], wheels.wheel("helper", "1")).folder / lost)
    assert site.check("RX 6700 XT", status=1)["torch"]["verdict"] == "broken"
    assert [(each["version"], told(each)) for each in site.fix("RX 6700 XT")["packages"]] == [(AMDS, ("gpu", []))]


def test_an_upgrade_keeps_amds_index_and_every_card(site, makers):
    common, kernels = makers.of_amds("2.13.0+rocm10.0.0")
    site.add(*common, *kernels["gfx1031"], *kernels["gfx1201"])
    document = site.install("RX 9070", "torch", "--dry-run")
    assert document["fix"]["install"] == [f"torch[device-gfx1031,device-gfx1201]=={AMDS}"] and codes(document) == []
    assert "rocm-sdk-core" in site.install("a100", "torch", "--dry-run")["fix"]["uninstall"]


def test_an_installed_rocm_build_is_judged_on_an_integrated_radeon(site, makers):
    common, kernels = makers.of_amds(targets=("gfx1103", "gfx1150"))
    site.add(*common, *kernels["gfx1150"])
    assert told(site.check("Radeon 890M")["torch"]) == ("gpu", [])
    assert told(site.check("Radeon 780M", status=1)["torch"]) == ("broken", ["gpu-architecture"])


def test_companions_move_with_torch_and_an_extension_is_named_as_in_the_way(site, wheels):
    site.add(*wheels.torch("2.14.1", "12.6", OLD_GPUS), wheels.extension("torchvision", "0.29.1", "12.6", OLD_GPUS))
    assert site.check("Arc B580", status=1)["torch"]["fix"]["install"] == [
        "torch==2.14.1+xpu",
        "torchvision==0.29.1+xpu",
    ]
    assert told(site.check("RX 580")["torch"]) == ("cpu", ["no-gpu"])
    library = wheels.library("_C.so", OLD_GPUS, links=(wheels.library("libtorch_cuda.so"),))
    report = site.add(wheels.wheel("attention", "1", {"attention/_C.so": library})).check("RX 7800 XT", status=1)[
        "torch"
    ]
    assert told(report) == ("cpu", ["wrong-vendor"]) and "would break attention" in words_of(report)


def test_an_index_that_lacks_the_first_choice(site, makers):
    makers.of_amds("2.13.0+rocm10.0.0")
    document = site.install("RX 9070", "torch", "--yes")
    assert site.installed()["torch"] == "2.13.0+rocm10.0.0" and set(codes(document)) == {"release-skipped"}


def test_no_index_is_no_reason_to_end_on_the_cpu(site, makers, wheels):
    wheels.torch("2.16.0", "13.2", OLD_GPUS)
    assert (
        site.install("Arc A770", "torch", "--yes", status=1)["error"]["code"] == "unavailable" and not site.installed()
    )


def test_a_build_whose_bytes_lack_the_target_is_passed_over(site, makers):
    makers.with_rocm_inside(targets=("gfx1030", "gfx1100")), makers.of_amds(targets=("gfx1101",))
    assert "none of which runs" in warning(site.install("RX 7800 XT", "torch", "--yes"), "release-skipped")
    assert site.installed()["torch"] == AMDS


def test_a_torch_that_is_newer_than_the_tables(site, makers, wheels):
    wheels.torch("2.99.0", "13.2", (89,))
    assert told(site.install("cu132/sm_89", "torch==2.99.0", "--yes")["checked"][0]) == ("gpu", [])
    assert site.install("cu132/sm_89", "torch", "--dry-run")["fix"]["install"] == []


def test_amds_build_on_nvidias_card(site, makers):
    report = site.add(*makers.with_rocm_inside()).check("cu130/sm_89", status=1)["torch"]
    assert told(report) == ("cpu", ["wrong-vendor"]) and report["fix"]["uninstall"] == ["triton-rocm"]
    assert told(site.check("RX 9070", status=1)["torch"]) == ("broken", ["gpu-architecture"])


def test_intels_build_on_a_family_that_it_does_not_list(site, makers):
    site.add(makers.for_intel("2.99.0+xpu"))
    assert site.check("Arc B390", status=1)["torch"]["verdict"] == "unknown"


def test_a_released_profile_is_understood_by_the_cards_name(site, wheels, tmp_path):
    site.add(wheels.wheel("torch", "2.13.0", {"torch/lib/torch_cpu.dll": dll()}))
    for name, flavor in (("AMD Radeon RX 7800 XT", "+rocm10"), ("Intel(R) Arc(TM) A750 Graphics", "+xpu")):
        card = {"api": "vulkan", "index": 0, "name": name, "version": "1.3"}
        (tmp_path / "host.json").write_text(json.dumps({"os": "windows", "arch": "x86_64", "devices": [card]}))
        assert flavor in site.check(tmp_path / "host.json", status=1)["torch"]["fix"]["install"][0]


def test_other_packages_get_advice_and_no_alarm_where_there_is_no_build(site, wheels):
    site.add(wheels.onnxruntime("1.26.0", "12.6", OLD_GPUS), wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS))
    reports = site.check("RX 7800 XT", status=1)
    assert told(reports["onnxruntime-gpu"]) == ("cpu", ["wrong-vendor"]) and told(reports["xgboost"]) == (
        "cpu",
        ["no-gpu"],
    )
    assert "onnxruntime-migraphx" in words_of(reports["onnxruntime-gpu"]) and site.check("RX 7800 XT", "xgboost")
    assert "cupy-rocm" in site.install("RX 7800 XT", "cupy", "--dry-run", status=1)["error"]["message"]
    assert "jax-mps" in warning(site.install("M3", "jax", "--dry-run"), "cpu-fallback")


def test_the_script_adds_what_the_indexes_have_gained(machine, makers, tmp_path):
    built = makers.of_amds("2.15.0+rocm10.2.0")[0][0], makers.with_rocm_inside("2.15.0+rocm7.3")[0]
    vision = makers.publish(makers.amd, "torchvision", "0.29.2a0+rocm10.2.0", requires=["torch==2.15.0"])
    (makers.pytorch / "torch").mkdir()
    for wheel, folder in zip(
        (*built, vision), (makers.amd / "torch", makers.pytorch / "torch", vision.parent), strict=True
    ):
        wheel.rename(folder / wheel.name.replace("-any", "-linux_x86_64"))
    (table := tmp_path / "pytorch.toml").write_text((ROOT / "manifests/packages/pytorch.toml").read_text())
    for _ in range(2):
        machine.execute(sys.executable, ROOT / "ci/torch_variants.py", table, PIP_FIND_LINKS=None)
    document = tomli.loads(table.read_text())
    assert [(row["flavor"], row["index"], row["targets"]) for row in document["variants"] if row.get("read")] == [
        ("rocm7.3", "pytorch", "gfx1100 gfx1101"),
        ("rocm10.2.0", "amd", "gfx1031 gfx1201"),
    ]
    assert document["companions"]["2.15.0+rocm10.2.0"] == {"torchvision": "0.29.2a0"}


@pytest.mark.parametrize("name", ["AMD Radeon(TM) Graphics", "Intel(R) Graphics", "NVIDIA GPU"])
def test_a_name_with_no_model_stands_for_no_card(name):
    assert card_named(name) is None and card_named("Intel(R) Arc(TM) Graphics") == ("Arc Graphics", "mtl")


def test_a_plan_names_the_vendors_index_and_hides_its_password(site):
    site.machine.set(FLAVORMAN_AMD_INDEX="http://me:secret@127.0.0.1:9/amd")

    def shown(host):
        return site.machine.run("install", "torch", "--dry-run", "--python", site.python, "--host", host).stdout

    for_amd = " ".join(shown("RX 6700 XT").split())
    assert "From AMD's index, at http://" in for_amd and "127.0.0.1:9/amd" in for_amd and "secret" not in for_amd
    assert "From" not in shown("h100")


def test_an_unknown_radeon_on_windows_is_not_left_idle_in_silence(site, tmp_path):
    cards = [
        WindowsCard(AMD, 0x1636, "AMD Radeon(TM) Graphics", None),
        WindowsCard(AMD, 0x7FFF, "AMD Radeon RX 9990", None),
    ]
    host = with_windows_cards(Host(os="windows", arch="x86_64"), cards)
    assert not host.devices and [each.code for each in host.problems] == ["unknown-gpu"]
    (tmp_path / "host.json").write_text(json.dumps(profile_of(host)))
    message = warning(site.install(tmp_path / "host.json", "torch", "--dry-run"), "cpu-fallback")
    assert "AMD Radeon RX 9990 (PCI id 7FFF)" in message and "--host windows/gfx1201" in message
    assert site.install("windows/gfx1201", "torch", "--dry-run")["packages"][0]["accelerator"] == "rocm"
