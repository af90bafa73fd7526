"""A card that the kernel shows, and that no driver makes usable, is never left idle in silence."""

import json
import shlex
import shutil

import pytest
from support.gpus import AmdMachine, posing_vulkan, several_vulkan_drivers
from support.machine import codes, warning

NVIDIA, AMD, INTEL, SERVER_CONSOLE = 0x10DE, 0x1002, 0x8086, 0x1A03


@pytest.fixture
def plug_in(machine, unshare, tmp_path, no_real_driver):
    """Gives the machine a PCI bus of its own, with the cards that are plugged into it."""
    bus = tmp_path / "bus/pci/devices"
    bus.mkdir(parents=True)
    script = f'mount --bind {shlex.quote(str(tmp_path / "bus"))} /sys/bus; exec "$@"'
    machine.prefix = [*unshare, "sh", "-ec", script, "sh"]

    def plug_in(vendor, address="0000:03:00.0", kind=0x030000, driver=None):
        (bus / address).mkdir()
        (bus / address / "vendor").write_text(f"{vendor:#06x}\n")
        (bus / address / "class").write_text(f"{kind:#08x}\n")
        if driver:
            (bus / address / "driver").symlink_to(f"../../drivers/{driver}")

    return plug_in


@pytest.mark.parametrize(
    ("address", "device", "seen"),
    [
        ("0000:03:00.0", 0x56A0, ("dg2", "discrete")),
        ("0000:00:02.0", 0x64A0, ("lnl", "integrated")),
        ("0000:00:02.0", 0x9A49, (None, "integrated")),
    ],
)
def test_intels_family_is_told_by_its_id(machine, plug_in, tmp_path, address, device, seen):
    plug_in(INTEL, address)
    (tmp_path / "bus/pci/devices" / address / "device").write_text(f"{device:#06x}\n")
    profile = machine.json("detect")
    assert [(each["api"], each.get("target"), each["kind"]) for each in profile["devices"]] == [("xpu", *seen)]
    (tmp_path / "saved.json").write_text(json.dumps(profile))
    planned = machine.json("install", "torch", "--dry-run", "--host", tmp_path / "saved.json")["packages"]
    assert planned[0]["accelerator"] == ("xpu" if seen[0] else "cpu")


@pytest.mark.parametrize(
    ("vendor", "flavor", "to_install"),
    [
        (NVIDIA, "cu124", "NVIDIA's driver"),
        (NVIDIA, "vulkan", "its Vulkan driver"),
        (AMD, "vulkan", "mesa-vulkan-drivers"),
        (AMD, "rocm63", "amdgpu"),
        (INTEL, "vulkan", "mesa-vulkan-drivers"),
    ],
)
def test_a_card_with_no_driver_is_told_what_to_install(machine, shop, plug_in, vendor, flavor, to_install):
    keys = {"vulkan": {"vulkan": "1.2"}, "rocm63": {"rocm": "6.3", "gfx": ["gfx1100"]}}.get(flavor, {})
    shop.build("cpu"), shop.build(flavor, **keys)
    plug_in(vendor)
    for _ in ("cold", "warm"):
        assert to_install in warning(machine.json("load", "acme"), "cpu-fallback")
    assert to_install in machine.error("load", "acme", "--require-gpu", code="gpu-required")


@pytest.mark.parametrize(
    "card",
    [
        {"vendor": SERVER_CONSOLE},
        {"vendor": INTEL, "address": "0000:00:02.0"},
        {"vendor": NVIDIA, "kind": 0x040300},
        {"vendor": NVIDIA, "driver": "vfio-pci"},
    ],
    ids=["a server's console", "integrated", "a sound card", "kept for a virtual machine"],
)
def test_what_is_not_worth_a_warning(machine, shop, plug_in, card):
    shop.build("cpu"), shop.build("cu124"), shop.build("vulkan", vulkan="1.2")
    plug_in(**card)
    assert codes(machine.json("load", "acme")) == []


def test_a_card_that_no_build_is_for_or_that_is_hidden_gives_no_warning(machine, shop, plug_in):
    shop.build("cpu"), shop.build("cu124")
    plug_in(AMD)
    assert codes(machine.json("load", "acme")) == []
    plug_in(NVIDIA, "0000:04:00.0")
    assert codes(machine.json("load", "acme", CUDA_VISIBLE_DEVICES="")) == []


def test_another_makers_card_beside_one_that_is_used(machine, shop, driver, plug_in):
    shop.build("cu124"), shop.build("vulkan", vulkan="1.2")
    driver("cu124/sm_80")
    plug_in(NVIDIA), plug_in(AMD, "0000:04:00.0")
    report = machine.json("load", "acme")
    assert report["gpus"] == [0] and "mesa-vulkan-drivers" in warning(report, "gpu-left-out")


def test_a_radeon_that_only_its_kernel_driver_shows(machine, shop, unshare, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    machine.prefix = AmdMachine(tmp_path / "amd", unshare, 110000).prefix
    assert "mesa-vulkan-drivers" in warning(machine.json("load", "acme"), "cpu-fallback")
    assert codes(machine.json("load", "acme", VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", VENDOR=AMD))) == []


def test_a_driver_that_cannot_be_opened_gives_the_loaders_reason(machine, shop, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    manifest = posing_vulkan(tmp_path / "icd", links=[shop.library("libLLVM-99.so.1")])
    machine.set(VK_DRIVER_FILES=manifest)
    assert "libLLVM-99.so.1" in warning(machine.json("load", "acme"), "cpu-fallback")
    findings = {each["code"]: each["message"] for each in machine.json("doctor", status=1)["findings"]}
    assert "libLLVM-99.so.1: cannot open shared object file" in findings["driver-unusable"]


def test_a_node_with_a_card_does_not_take_the_receipt_of_one_with_none(machine, shop, plug_in):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    assert codes(machine.json("load", "acme")) == []
    for receipts_of_this_node in machine.cache.glob("v1/receipts/*-[!_]*"):
        shutil.rmtree(receipts_of_this_node)
    plug_in(AMD)
    assert codes(machine.json("load", "acme")) == ["cpu-fallback"]


def test_neither_a_software_device_nor_another_makers_stands_for_the_card(machine, shop, plug_in, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    plug_in(AMD)
    for kind, macros in [("software", {}), ("integrated", {"VENDOR": INTEL})]:
        listed = {"GGML_VK_VISIBLE_DEVICES": 0} if kind == "software" else {}
        report = machine.json("load", "acme", VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd", kind, **macros), **listed)
        assert report["accelerator"] == "cpu" and "mesa-vulkan-drivers" in warning(report, "cpu-fallback")


def test_a_driver_that_fails_beside_one_that_works(machine, shop, plug_in, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    plug_in(NVIDIA), plug_in(AMD, "0000:04:00.0")
    drivers = several_vulkan_drivers(tmp_path, {"VENDOR": NVIDIA}, {"links": [shop.library("libLLVM-99.so.1")]})
    assert "libLLVM-99.so.1" in warning(machine.json("load", "acme", **drivers), "gpu-left-out")


def test_each_makers_driver_is_named_and_so_is_a_damaged_manifest(machine, shop, plug_in, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    plug_in(NVIDIA), plug_in(AMD, "0000:04:00.0")
    message = warning(machine.json("load", "acme"), "cpu-fallback")
    assert "comes with NVIDIA's own" in message and "mesa-vulkan-drivers" in message
    (damaged := tmp_path / "radeon_icd.json").write_text('{"ICD": {"libr')
    assert f"{damaged} is not valid" in warning(machine.json("load", "acme", VK_DRIVER_FILES=damaged), "cpu-fallback")
