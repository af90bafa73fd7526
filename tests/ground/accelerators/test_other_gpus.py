"""The choice among CUDA, ROCm, Metal and Vulkan, on machines that are described."""

import json
from dataclasses import replace

import pytest
from support.machine import codes

import flavorman
from flavorman import ApiDevice, Driver, Gpu, Host
from flavorman._ground.accelerators.metal.accelerator import described
from flavorman._ground.host.profile import host_from, profile_of
from flavorman._ground.model.host import HostLibrary, Problem


def amd(index, target, kind="discrete"):
    card = ApiDevice("rocm", index, "", kind, target, pci=f"0000:0{index}:00.0")
    return [card, replace(card, api="vulkan", target="", version="1.3")]


def nvidia(sm, index=0, driver="13.0"):
    view = ApiDevice("vulkan", index, version="1.3", uuid="ab" * 16)
    return {"gpus": [Gpu(0, "", sm, uuid=view.uuid)], "driver": Driver(None, driver), "devices": [view]}


def pc(*devices, os="linux", **keys):
    return Host(os=os, arch="x86_64", **keys | {"devices": [*keys.get("devices", []), *devices]})


INTEL, LLVMPIPE = ApiDevice("vulkan", 0, "Intel UHD", "integrated"), ApiDevice("vulkan", 0, "llvmpipe", "software")
DENIED = Problem("device-denied", "This process may not open /dev/kfd.", "rocm")


@pytest.fixture
def resolve(shop):
    archive, anywhere = shop.pack("all.zip", {"a": b""}), {"platform": "any"}
    shop.build("cpu", archive=archive, **anywhere)
    shop.build("vulkan", archive=archive, vulkan="1.2", cpu=True, **anywhere)
    shop.build(
        "rocm63",
        archive=archive,
        rocm="6.3",
        gfx=["gfx90a:xnack-", "gfx1030", "gfx1100", "gfx1151", "gfx12-generic"],
        **anywhere,
    )
    shop.build("cu124", archive=archive, sass=[61, 80], **anywhere)
    shop.build("metal", archive=archive, metal=True, **anywhere)

    def resolve(host, **options):
        resolution = flavorman.resolve("acme", host=host, manifest=shop.manifest, **options)
        resolve.said = " ".join(warning.message for warning in resolution.warnings)
        chosen = resolution.chosen
        return chosen and (
            chosen.flavor,
            chosen.accelerator,
            chosen.devices,
            [each.code for each in resolution.warnings],
        )

    return resolve


CPU, FALLBACK = ("cpu", "cpu", [], []), ("vulkan", "vulkan", [0], ["accelerator-fallback"])


@pytest.mark.parametrize(
    ("report", "host", "choice"),
    [
        ("legacy-rocm-build#2719", pc(*amd(0, "gfx1103", "integrated")), CPU),
        ("rocBLAS#1299", pc(*amd(0, "gfx1031")), FALLBACK),
        ("llama.cpp#22013", pc(*amd(0, "gfx1201"), *amd(1, "gfx1103", "integrated")), ("rocm63", "rocm", [0], [])),
        ("llamacpp-rocm#96", pc(*amd(0, "gfx1036", "integrated"), *amd(1, "gfx1201")), ("rocm63", "rocm", [1], [])),
        ("llama.cpp#15106", pc(amd(0, "gfx1201")[1], os="windows"), ("vulkan", "vulkan", [0], [])),
        ("ollama#6685", pc(problems=[DENIED]), ("cpu", "cpu", [], ["cpu-fallback"])),
        ("ollama#2442", pc(*amd(1, "gfx90c", "integrated"), **nvidia("sm_61")), ("cu124", "cuda", [0], [])),
        ("ollama#13212", pc(amd(0, "gfx1035", "integrated")[1]), CPU),
        ("ollama#13086", pc(INTEL), CPU),
        ("ramalama#955", pc(LLVMPIPE), CPU),
    ],
)
def test_what_people_have_reported(resolve, report, host, choice):
    assert resolve(host) == choice
    assert report != "ollama#6685" or "/dev/kfd" in resolve.said


def test_the_override_is_named_only_where_it_would_work(resolve):
    assert resolve("gfx1031") == FALLBACK and "HSA_OVERRIDE_GFX_VERSION=10.3.0" in resolve.said
    assert resolve("gfx1102") == FALLBACK and "HSA_" not in resolve.said
    assert resolve("gfx1031,gfx906")[0] == "vulkan" and "HSA_" not in resolve.said


@pytest.mark.parametrize(
    ("target", "accelerator"),
    [
        ("gfx90a", "rocm"),
        ("gfx90a:xnack+", "vulkan"),
        ("gfx90a:sramecc+", "rocm"),
        ("gfx1200", "rocm"),
        ("gfx1151", "rocm"),
    ],
)
def test_features_and_generic_targets(resolve, target, accelerator):
    assert resolve(target)[1] == accelerator


def test_rocblas_must_have_the_gpu_too(shop):
    shop.build("rocm63", rocm="6.3", gfx=["gfx1030", "gfx1100"], needs=["librocblas.so.4"], platform="any")
    rocblas = [HostLibrary("librocblas.so.4", "/opt/rocm/lib/librocblas.so.4", gfx=["gfx1100"])]
    chosen = [
        flavorman.resolve("acme", host=pc(*amd(0, each), libraries=rocblas), manifest=shop.manifest).chosen
        for each in ("gfx1100", "gfx1030")
    ]
    assert [bool(each) for each in chosen] == [True, False]


def test_a_card_counts_once_and_the_makers_api_comes_first(resolve):
    assert resolve(pc(**nvidia("sm_80"))) == ("cu124", "cuda", [0], [])
    assert resolve(pc(**nvidia("sm_75"))) == FALLBACK and "sm_75" in resolve.said
    assert resolve(pc(*amd(1, "gfx1100"), **nvidia("sm_80"))) == ("cu124", "cuda", [0], ["gpu-left-out"])
    assert resolve.said.count("device 1") == 1 and "force the flavor" in resolve.said
    assert resolve(pc(*amd(1, "gfx1100"), *amd(2, "gfx1100"), **nvidia("sm_80")))[:3] == ("rocm63", "rocm", [1, 2])
    by_name = pc(ApiDevice("vulkan", 0, "A100"), gpus=[Gpu(0, "A100", "sm_80")])
    assert resolve(by_name) == ("cu124", "cuda", [0], [])


def test_lesser_devices_are_used_only_when_asked_for(resolve, monkeypatch):
    both = pc(LLVMPIPE, replace(INTEL, index=1))
    assert resolve(both, flavor="vulkan") == ("vulkan", "vulkan", [1], [])
    assert resolve(pc(LLVMPIPE), flavor="vulkan") == ("vulkan", "vulkan", [0], [])
    assert resolve(both, require_gpu=True) is None
    monkeypatch.setenv("FLAVORMAN_INTEGRATED_GPU", "1")
    assert resolve(both, require_gpu=True) == ("vulkan", "vulkan", [1], [])
    assert resolve(pc(LLVMPIPE)) == CPU


def test_vulkan_that_is_too_old(resolve):
    assert resolve(pc(ApiDevice("vulkan", 0, version="1.1"))) == ("cpu", "cpu", [], ["cpu-fallback"])
    assert "Vulkan 1.2" in resolve.said


def test_a_card_that_no_builds_accelerator_could_drive_is_no_fallback(machine):
    assert codes(machine.json("resolve", "xgboost", "--host", "gfx1100")) == []


def test_one_build_for_the_cpu_and_the_gpu(shop, machine):
    shop.build("cpu", "1.0")
    shop.build("cu124", "2.0", sass=[80], cpu=True, needs=["libcublas.so.12"])
    shop.runtime("blas.zip", shop.library("libcublas.so.12"))

    def chosen(host, *flags):
        document = machine.json("resolve", "acme", "--host", host, *flags)
        return *(document["chosen"][key] for key in ("flavor", "accelerator", "gpus", "runtimes")), codes(document)

    assert chosen("cu124/sm_80") == ("cu124", "cuda", [0], ["blas.zip"], [])
    assert chosen("cpu") == chosen("cu124/sm_80", "--flavor", "cpu") == ("cu124", "cpu", [], [], [])
    assert chosen("cu124/sm_61") == ("cu124", "cpu", [], [], ["cpu-fallback"])
    machine.error("resolve", "acme", "--host", "cu124/sm_61", "--require-gpu", code="gpu-required")
    shop.build("cpu", "2.0")
    assert chosen("cpu")[0] == "cpu"


@pytest.mark.parametrize(
    ("arch", "values", "choice"),
    [
        ("aarch64", {"machdep.cpu.brand_string": "Apple M2"}, ("metal", "metal", [0], [])),
        ("aarch64", {"kern.hv_vmm_present": "1"}, CPU),
        ("x86_64", {"sysctl.proc_translated": "1"}, ("cpu", "cpu", [], ["cpu-fallback"])),
        ("x86_64", {}, CPU),
    ],
)
def test_macs(resolve, arch, values, choice):
    assert resolve(described(Host(os="macos", arch=arch), lambda name: values.get(name, ""))) == choice
    assert not choice[3] or "Python for arm64" in resolve.said


def test_a_profile_with_devices_is_read_as_it_was_written(tmp_path):
    host = pc(
        *amd(1, "gfx90a"),
        ApiDevice("rocm", 0, "MI210", target="gfx90a", features=("xnack+",), memory=64 << 30),
        problems=[DENIED],
        **nvidia("sm_80"),
    )
    (tmp_path / "host.json").write_text(json.dumps(profile_of(host)))
    assert profile_of(host_from(tmp_path / "host.json")) == profile_of(host)


@pytest.mark.parametrize(
    "device",
    [
        {"api": "opencl", "index": 0},
        {"api": "rocm", "index": 0, "target": "sm_80"},
        {"api": "vulkan"},
        {"api": "vulkan", "index": 0, "pci": "x"},
    ],
)
def test_a_bad_device_in_a_profile(machine, device):
    (machine.work / "h.json").write_text(json.dumps({"os": "linux", "arch": "x86_64", "devices": [device]}))
    assert "devices[0]" in machine.error("resolve", "xgboost", "--host", "h.json", code="bad-profile")


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("RTX 4090/570", "cu128/sm_89"),
        ("Tesla-V100", "cu130/sm_70"),
        ("k80", "cu114/sm_37"),
        ("Radeon RX 7900 XTX", "gfx1100"),
    ],
)
def test_a_card_by_its_name(name, short):
    assert str(host_from(name)) == short


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("rtx4091", "Did you mean 'RTX 4090'"),
        ("v100/610", "580 series"),
        ("a100/new", "not the version"),
        ("gfx1", "AMD target"),
    ],
)
def test_a_bad_card(name, said):
    with pytest.raises(flavorman.FlavormanError, match=said):
        host_from(name)
