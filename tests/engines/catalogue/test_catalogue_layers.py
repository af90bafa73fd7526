"""`extends`, headers beside a manifest, manifests by URL, and what the shipped catalogue must hold."""

import hashlib
import shutil

import pytest
from support.machine import codes, warning
from support.shop import ACME, Shop, shipped

import flavorman
from flavorman import Host
from flavorman._ground.model import platforms
from flavorman._ground.model.host import Libc


@pytest.fixture
def mine(tmp_path):
    shop = Shop(tmp_path / "mine")
    del shop.document["api"]
    return shop


def test_a_manifest_that_hides_a_gpu_build_is_told(machine, shop, mine, driver):
    shop.build("cu124")
    mine.document["api"] = shop.document["api"]
    mine.build("cpu", "2.0")
    machine.set(FLAVORMAN_MANIFEST_PATH=f"{mine.folder}:{shop.folder}")
    assert codes(machine.json("load", "acme")) == []
    driver("cu124/sm_80")
    assert "write `extends = true`" in warning(machine.json("load", "acme"), "cpu-fallback")
    assert "extends = true" in machine.error("load", "acme", "--require-gpu", code="gpu-required")


def test_extends_adds_to_the_next_and_a_mirror_has_both(machine, shop, mine, driver, tmp_path):
    shop.build("cu124")
    mine.document["extends"] = True
    mine.build("cpu", "2.0")
    assert machine.json("load", "acme", "--manifest", mine.manifest)["version"] == "2.0"
    machine.run("fetch", "acme", "--manifest", mine.manifest, "--host=cpu", "--host=cu124/sm_80", "--to=mirror")
    shutil.rmtree(shop.folder), shutil.rmtree(mine.folder)
    machine.set(FLAVORMAN_MANIFEST_PATH=machine.work / "mirror", FLAVORMAN_CACHE_DIR=tmp_path / "clean")
    assert machine.value("show(flavorman.load('acme').lib.acme_flavor is not None)")
    driver("cu124/sm_80")
    report = machine.json("load", "acme")
    assert (report["flavor"], codes(report)) == ("cu124", [])


def test_extends_keeps_the_shipped_builds(machine, tmp_path):
    (tmp_path / "xgboost.toml").write_text('schema = 1\nname = "xgboost"\nextends = true\n')
    listed = machine.json("list", "xgboost", FLAVORMAN_MANIFEST_PATH=tmp_path)["engines"][0]["builds"]
    assert len(listed) == len(shipped("xgboost").builds)


def test_headers_beside_the_manifest(machine, shop, tmp_path):
    shop.document["api"] = {"headers": ["include/acme.h"]}
    shop.build(archive=shop.pack("bare.zip", {"lib/libacme.so": shop.engine(source="int more(void) { return 7; }")}))
    header = shop.folder / "include/acme.h"
    header.parent.mkdir()
    shutil.copy(ACME / "acme.h", header)
    script = "show([name for name in ('acme_flavor', 'more') if hasattr(flavorman.load('acme').lib, name)])"
    assert machine.value(script) == ["acme_flavor"]
    header.write_text(header.read_text() + "int more(void);\n")
    assert machine.value(script) == ["acme_flavor", "more"]
    assert machine.json("manifest", "check", shop.manifest)["unbound"] == []
    machine.run("fetch", "acme", "--to", tmp_path / "mirror")
    shutil.rmtree(shop.folder)
    machine.set(FLAVORMAN_MANIFEST_PATH=tmp_path / "mirror")
    assert machine.value(script) == ["acme_flavor", "more"]


def test_a_function_that_is_not_required_may_be_absent(machine, shop):
    shop.document["api"] = {"declarations": "int absent(void);"}
    shop.build()
    assert "It lacks absent" in machine.error("load", "acme", code="load-failed")
    shop.document["api"]["required"] = ["acme_check"]
    shop.save()
    assert machine.value("show(hasattr(flavorman.load('acme').lib, 'absent'))") is False


def test_a_manifest_by_url(machine, shop, server):
    shop.build()
    machine.set(FLAVORMAN_MANIFEST_PATH=None)
    url = f"{server.url}/engines/acme.toml"
    pinned = f"{url}#sha256={hashlib.sha256(shop.manifest.read_bytes()).hexdigest()}"
    assert machine.error("load", "acme", "--manifest", url, code="bad-manifest").endswith(f"give {pinned}")
    assert "not the one" in machine.error("load", "acme", "--manifest", f"{url}#sha256={'0' * 64}", code="bad-manifest")
    assert not list(machine.cache.rglob("*.toml"))
    assert "not in the cache" in machine.error(
        "load", "acme", "--manifest", pinned, code="unavailable", FLAVORMAN_OFFLINE=1
    )

    assert machine.value(f"show(flavorman.load('acme', manifest={pinned!r}).version)") == "1.0"
    assert [request.path for request in server.requests[-2:]] == ["/engines/acme.toml", "/engines/acme-1.0-cpu.zip"]
    asked = len(server.requests)
    assert machine.json("resolve", "acme", "--manifest", pinned)["chosen"]["version"] == "1.0"
    assert len(server.requests) == asked
    next(machine.cache.rglob("manifests/*.toml")).write_text("schema = 1\nname = 'acme'\n")
    assert machine.json("load", "acme", "--manifest", pinned)["version"] == "1.0"


def test_a_manifests_url_keeps_its_password_to_itself(machine, shop, server):
    shop.build()
    url = server.url.replace("://", "://user:hunter2@") + "/acme.toml"
    pinned = f"{url}#sha256={hashlib.sha256(shop.manifest.read_bytes()).hexdigest()}"
    shown = machine.error("load", "acme", "--manifest", url, code="bad-manifest")
    shown += machine.run("list", "--manifest", pinned, "--json").stdout
    machine.run("lock", "acme", "--manifest", pinned)
    assert "hunter2" not in shown + (machine.work / "flavorman.lock").read_text()


@pytest.mark.parametrize("name", ["mxnet", "xgboost", "onnxruntime", "tensorflow", "llama", "lightgbm"])
def test_every_version_with_a_gpu_build_can_be_had_with_no_gpu(name):
    for build in (build for build in shipped(name).builds if build.accelerators):
        platform = platforms.parse(build.requirements.platform)[0]
        libc = Libc("glibc", "2.39") if platform.os == "linux" else None
        host = Host(os=platform.os, arch=platform.arches[0], libc=libc, cpu_features=["avx"])
        assert flavorman.resolve(name, host=host, version=str(build.version)).chosen, build.file


@pytest.mark.parametrize(
    ("name", "minors"),
    [
        ("xgboost", ["2.0", "2.1", "3.0", "3.1", "3.2", "3.3", "3.4"]),
        ("onnxruntime", [f"1.{n}" for n in range(19, 33)]),
    ],
)
def test_every_minor_release_is_shipped(name, minors):
    with_gpu = {f"{each.version.major}.{each.version.minor}" for each in shipped(name).builds if each.accelerators}
    assert with_gpu == set(minors)


def test_resolve_folds_builds_that_lost_for_one_reason(machine):
    screen = machine.run("resolve", "onnxruntime==1.19.2", "--host", "cu122/sm_70").stdout
    assert screen.count("[version]") == 1 and "driver" not in screen and len(screen.splitlines()) < 25
    rejected = machine.json("resolve", "onnxruntime==1.19.2", "--host", "cu122/sm_70")["rejected"]
    assert {"version", "driver-too-old"} <= {reason["code"] for each in rejected for reason in each["reasons"]}
