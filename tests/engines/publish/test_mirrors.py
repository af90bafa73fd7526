"""A mirror loses nothing, and a node with no network chooses among what it can get."""

import shutil

import pytest
from support.machine import codes, warning
from support.server import Server
from support.shop import Shop
from support.starts import Start


@pytest.fixture(params=["folder", "http"])
def node(request, machine, shop, tmp_path):
    """Returns a function that turns the machine into a node with an empty cache and only the mirror."""
    (mirror := machine.work / "mirror").mkdir()

    def node():
        shutil.rmtree(machine.cache, ignore_errors=True)
        if request.param == "folder":
            return machine.set(FLAVORMAN_MIRROR=mirror, FLAVORMAN_OFFLINE=1)
        return machine.set(FLAVORMAN_MIRROR=server.url)

    with Server(mirror) as server:
        yield node


def fill(machine, *words):
    return machine.run("fetch", *words, "--to", "mirror", FLAVORMAN_MIRROR=None, FLAVORMAN_OFFLINE=None)


def test_resolve_doctor_and_load_agree_and_the_second_start_is_warm(machine, shop, node):
    shop.build(version="1.0"), shop.build(version="2.0")
    fill(machine, "acme==1.0")
    node()
    resolved = machine.json("resolve", "acme")
    assert resolved["chosen"]["version"] == "1.0" and codes(resolved) == []
    assert resolved["rejected"][0]["reasons"][0]["code"] == "unavailable"
    assert machine.json("doctor", "acme")["engines"][0]["choice"] == "1.0 cpu"
    starts = [Start(machine) for _ in range(2)]
    assert [(start.version, start.warnings) for start in starts] == [("1.0", [])] * 2 and starts[1].is_warm


def test_a_gpu_build_that_it_lacks_is_told_and_used_once_it_has_come(machine, shop, driver, node):
    library = shop.library("libcublas.so.12")
    shop.runtime("cublas.zip", library, cuda="12.4")
    shop.build("cpu"), shop.build("cu124", links=[library], needs=["libcublas.so.12"])
    fill(machine, "acme", "--host", "cpu")
    driver("cu124/sm_80")
    message = warning(node().json("load", "acme"), "cpu-fallback")
    assert "acme-1.0-cu124.zip is in neither the cache nor the mirror" in message and "no such folder" not in message
    assert "flavorman fetch acme==1.0 --host cu124/sm_80 --to " in message
    assert "cu124" in machine.error("load", "acme", "--require-gpu", code="unavailable")
    fill(machine, "acme==1.0", "--host", "cu124/sm_80")
    assert Start(machine).flavor == "cu124"


def test_a_mirror_folder_that_does_not_exist_is_named_as_such(machine, shop, node, tmp_path):
    shop.build("cpu")
    fill(machine, "acme")
    message = node().error("load", "acme", code="unavailable", FLAVORMAN_MIRROR=tmp_path / "mirorr")
    assert "mirorr (there is no such folder)" in message


def test_a_release_that_was_rebuilt_under_its_name_is_not_taken_to_be_there(machine, shop, node):
    shop.build(version="1.0"), shop.build(version="2.0")
    fill(machine, "acme==1.0"), fill(machine, "acme==2.0")
    shop.document["build"].pop()
    shop.build(version="2.0", more={"NOTICE": b"Rebuilt."})
    assert node().json("resolve", "acme")["chosen"]["version"] == "1.0" and Start(machine).warnings == []


def test_a_mirrors_own_manifest(machine, shop, driver):
    shop.build("cpu"), shop.build("cu124")
    fill(machine, "acme", "--host", "cpu")
    assert machine.json("manifest", "check", "mirror/acme.toml")["verified"] == 1
    driver("cu124/sm_80")
    report = machine.json("load", "acme", FLAVORMAN_MIRROR="mirror", FLAVORMAN_MANIFEST_PATH="mirror")
    assert "--manifest THE_PUBLISHERS_MANIFEST --to" in warning(report, "cpu-fallback")


def test_a_node_with_only_a_cache(machine, shop, server):
    for version in ("1.0", "2.0"):
        shop.build(version=version, url=f"{server.url}/acme-{version}-cpu.zip")
    machine.run("fetch", "acme==1.0")
    machine.set(FLAVORMAN_OFFLINE=1)
    assert machine.json("resolve", "acme")["chosen"]["version"] == "1.0"
    assert [(start.kind, start.warnings) for start in (Start(machine), Start(machine))] == [("cold", []), ("warm", [])]
    machine.run("fetch", "acme", FLAVORMAN_OFFLINE=None)
    assert Start(machine).version == "2.0"


@pytest.mark.parametrize("runs", [[["acme", "beta"]], [["acme"], ["beta"], ["acme"]]], ids=["one run", "several"])
def test_two_engines_with_one_file_name(machine, shop, node, tmp_path, runs):
    shop.build(file="linux-x64.zip")
    other = Shop(tmp_path / "other")
    other.manifest, other.document["name"] = other.folder / "beta.toml", "beta"
    other.build(version="2.0", file="linux-x64.zip")
    machine.set(FLAVORMAN_MANIFEST_PATH=f"{shop.folder}:{other.folder}")
    for names in runs:
        fill(machine, *names)
    for manifests in (machine.env["FLAVORMAN_MANIFEST_PATH"], machine.work / "mirror"):
        node().set(FLAVORMAN_MANIFEST_PATH=manifests)
        assert [machine.json("load", name)["version"] for name in ("acme", "beta")] == ["1.0", "2.0"]


def test_a_release_that_its_publisher_has_dropped_stays(machine, shop, node):
    shop.build(version="1.0", file="acme.zip"), fill(machine, "acme")
    shop.document["build"] = []
    shop.build(version="2.0", file="acme.zip"), fill(machine, "acme")
    node().set(FLAVORMAN_MANIFEST_PATH=machine.work / "mirror")
    assert [machine.json("load", f"acme=={each}")["version"] for each in ("1.0", "2.0")] == ["1.0", "2.0"]


def test_a_manifest_that_somebody_wrote_only_gains_entries(machine, shop):
    site = Shop(machine.work / "mirror")
    site.build(version="0.9")
    site.manifest.write_bytes(theirs := b"# Ours\r\n" + site.manifest.read_bytes().replace(b"\n", b"\r\n"))
    shop.build(), fill(machine, "acme"), fill(machine, "acme")
    assert site.manifest.read_bytes().startswith(theirs) and site.manifest.read_text().count("[[build]]") == 2
    shutil.rmtree(shop.folder)
    machine.set(FLAVORMAN_MANIFEST_PATH=site.folder)
    assert [machine.json("load", f"acme=={each}")["version"] for each in ("0.9", "1.0")] == ["0.9", "1.0"]


@pytest.mark.parametrize("name", ["acme.toml", "acme-1.0-cpu.zip"])
def test_no_file_that_is_there_is_lost(machine, shop, name):
    (theirs := machine.work / "mirror" / name).parent.mkdir()
    theirs.write_text("Notes, which are neither a manifest nor an archive.")
    shop.build()
    machine.run("fetch", "acme", "--to", "mirror", status=int(name == "acme.toml"))
    assert theirs.read_text().startswith("Notes")
    assert machine.json("load", "acme", FLAVORMAN_MIRROR="mirror")["version"] == "1.0"


def test_a_damaged_copy_is_mended(machine, shop):
    archive = shop.build()
    fill(machine, "acme")
    (machine.work / "mirror" / archive.name).write_bytes(archive.read_bytes()[:100])
    assert "has been moved to by-hash/" in fill(machine, "acme").stderr
    assert (machine.work / "mirror" / archive.name).read_bytes() == archive.read_bytes()


def test_headers_beside_the_manifest_come_along(machine, shop):
    shop.build(archive=shop.pack("acme.zip", {"lib/libacme.so": shop.engine()}))
    (shop.folder / "include").mkdir()
    (shop.folder / "include/acme.h").write_text("#define TWICE 2\nint acme_check(void);")
    (shop.folder / "include/private.h").touch()
    fill(machine, "acme")
    shutil.rmtree(shop.folder)
    assert [path.name for path in (machine.work / "mirror").rglob("*.h")] == ["acme.h"]
    assert machine.value("show(flavorman.load('acme').lib.TWICE)", FLAVORMAN_MANIFEST_PATH="mirror") == 2
