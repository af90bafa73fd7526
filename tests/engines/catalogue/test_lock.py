"""`flavorman lock`, and loading under a lock."""

import shutil
from pathlib import Path

import pytest
from support.machine import codes, warning

HOSTS = ["--host=cu124/sm_70", "--host=cu124/sm_90", "--host=cpu"]


@pytest.fixture
def lock(machine, shop):
    """Version 2.0 has dropped sm_70."""
    library = shop.library("libcublas.so.12")
    shop.runtime("cublas.zip", library, cuda="12.4")
    for version, sass in (("1.0", ["sm_70", "sm_90"]), ("2.0", ["sm_90"])):
        shop.build("cpu", version)
        shop.build("cu124", version, links=[library], sass=sass, needs=["libcublas.so.12"])
    machine.run("lock", "acme", *HOSTS)
    return machine.work / "flavorman.lock"


def files(report):
    return [artifact["file"] for artifact in report["artifacts"]]


def test_three_machines_load_the_same_bytes_offline_from_a_mirror(machine, shop, driver, lock, tmp_path):
    machine.run("fetch", "--lock", lock, "--to", tmp_path / "mirror")
    own_copy = shop.library("libcublas.so.12", "int another;")
    shutil.rmtree(shop.folder)
    moved = Path(shutil.move(lock, tmp_path))
    machine.set(FLAVORMAN_MANIFEST_PATH=None, FLAVORMAN_MIRROR=tmp_path / "mirror", FLAVORMAN_OFFLINE=1)
    for host in (None, "cu124/sm_70", "cu128/sm_90"):
        if host:
            driver(host)
            machine.set(LD_LIBRARY_PATH=f"{machine.env['LD_LIBRARY_PATH']}:{own_copy.parent}")
        report = machine.json(
            "load", "acme", "--lock", moved, FLAVORMAN_CACHE_DIR=tmp_path / f"cache-{host and host[:5]}"
        )
        assert files(report) == (["acme-1.0-cu124.zip", "cublas.zip"] if host else ["acme-1.0-cpu.zip"])
        assert codes(report) == [] and all(each["sha256"] in moved.read_text() for each in report["artifacts"])


def test_fetch_fills_a_cache_with_all_of_it(machine, shop, driver, lock):
    machine.run("fetch", FLAVORMAN_LOCK=lock)
    shutil.rmtree(shop.folder)
    script = f"show([each['file'] for each in flavorman.load('acme', lock={str(lock)!r}, download=False).artifacts])"
    assert machine.value(script) == ["acme-1.0-cpu.zip"]
    driver("cu124/sm_90")
    assert machine.value(script) == ["acme-1.0-cu124.zip", "cublas.zip"]


def test_locking_again_keeps_what_still_fits(machine, shop, lock, tmp_path):
    before = lock.read_bytes()
    machine.run("lock", "acme", *reversed(HOSTS), "-o", tmp_path / "elsewhere.lock")
    assert (tmp_path / "elsewhere.lock").read_bytes() == before
    shop.build("cu124", "3.0", sass=["sm_70", "sm_90", "sm_61"]), shop.build("cpu", "3.0")
    shop.build("cu126", "1.0", sass=["sm_70", "sm_90"]), shop.build("cu123", "1.0", sass=["sm_70", "sm_90"])
    assert "lock 'acme==3.0'" in machine.run("lock", "acme", *HOSTS).stdout
    assert lock.read_bytes() == before
    machine.run("lock", "xgboost", "--host=cpu")
    assert machine.json("resolve", "acme", "--lock", lock)["chosen"]["version"] == "1.0"
    assert machine.json("lock", "acme", *HOSTS, "--host=cu124/sm_61")["engines"][0]["version"] == "3.0"
    assert 'name = "xgboost"' in lock.read_text() and "XGBoosterCreate" not in lock.read_text()


def test_the_machine_that_loses_is_named(machine, shop):
    shop.build("cu124", "1.0", sass=["sm_70", "sm_80"]), shop.build("cpu", "1.0")
    shop.build("cu124", "2.0", sass=["sm_90"]), shop.build("cpu", "2.0")
    report = machine.json("lock", "acme", "--host=cu124/sm_70", "--host=cu124/sm_80", "--host=cu124/sm_90")
    assert report["engines"][0]["version"] == "1.0"
    assert "On cu124/sm_90 it cannot use" in warning(report, "cpu-fallback")


def test_a_gpu_that_the_lock_was_not_made_for_is_told(machine, driver, lock):
    machine.run("lock", "acme", "--host=cpu", "-o", "cpu.lock")
    driver("cu124/sm_90")
    assert "is not in the lock" in warning(machine.json("load", "acme", "--lock", "cpu.lock"), "cpu-fallback")


def test_who_names_the_lock_and_what_beats_it(machine, shop, lock):
    machine.run("lock", "acme==2.0", "-o", "new.lock")
    script = "show(flavorman.load('acme', lock='flavorman.lock').version)"
    assert [machine.value(script), machine.value(script, FLAVORMAN_LOCK="new.lock")] == ["1.0", "2.0"]
    assert machine.json("load", "acme", "--lock", lock, FLAVORMAN_LOCK="new.lock")["version"] == "1.0"
    shutil.copy(machine.work / "new.lock", machine.work / "other.lock")
    assert "flavorman lock xgboost" in machine.error("load", "xgboost", "--lock", lock, code="not-locked")
    assert "flavorman lock acme==2.0" in machine.error("load", "acme==2.0", "--lock", lock, code="no-build")
    custom = shop.engine(version="7.0")
    report = machine.json("load", "acme", "--lock", lock, ACME_LIBRARY_PATH=custom)
    assert (report["version"], codes(report)) == ("7.0", ["lock-overridden", "not-bound"])
    report = machine.json("load", "acme", "--lock", lock, LIBRARY_PATH=custom.parent)
    assert (report["version"], codes(report)) == ("1.0", ["override-skipped"])
    shutil.copy(machine.work / "new.lock", lock)
    assert machine.value(script) == "2.0"


def test_a_lock_is_held_against_an_engine_that_is_open(machine, lock):
    script = """
        flavorman.load("acme")
        try:
            flavorman.load("acme", lock="flavorman.lock")
        except flavorman.FlavormanError as error:
            show(error.code)
    """
    assert machine.value(script) == "already-loaded"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("sm_70", "sm_75"), "edited or damaged"),
        (lambda text: text[: text.index("[[engine.runtime]]")], "edited or damaged"),
        (lambda text: text[: text.index("digest") + 20], "not valid TOML"),
        (lambda text: text.replace("schema = 1", "schema = 2"), "Upgrade flavorman"),
        (lambda text: 'schema = 1\nname = "acme"\n', "is a manifest"),
    ],
)
def test_a_bad_lock_is_refused_and_left_as_it_is(machine, lock, change, cause):
    lock.write_text(text := change(lock.read_text()))
    assert cause in machine.error("load", "acme", "--lock", lock, code="bad-lock")
    assert cause in machine.error("lock", "acme", code="bad-lock") and lock.read_text() == text


def test_line_endings_and_comments_are_no_edit(machine, lock):
    lock.write_bytes(("# for the cluster\n" + lock.read_text()).replace("\n", "\r\n").encode("utf-16"))
    assert machine.json("load", "acme", "--lock", lock)["version"] == "1.0"


def test_it_holds_no_credentials_and_downloads_nothing(machine, shop, server):
    shop.build(url=server.url.replace("://", "://user:hunter2@") + "/acme-1.0-cpu.zip?token=hunter3")
    machine.run("lock", "acme")
    assert "hunter" not in (machine.work / "flavorman.lock").read_text() and not server.requests
    assert machine.json("load", "acme", "--lock", "flavorman.lock")["version"] == "1.0"


def test_locking_for_fewer_machines_drops_none_in_silence(machine, lock):
    before = lock.read_bytes()
    assert codes(machine.json("lock", "acme", "--host=cpu")) == [] and lock.read_bytes() == before
    message = warning(machine.json("lock", "acme==2.0", "--host=cpu"), "versions-differ")
    assert "had acme 1.0" in message and "cu124/sm_70" in message


def test_a_withdrawn_build_leaves_the_lock(machine, shop):
    shop.build("first"), shop.build("second")
    assert machine.json("lock", "acme")["engines"][0]["hosts"][0]["file"] == "acme-1.0-first.zip"
    shop.document["build"][0]["yanked"] = "it adds wrongly"
    shop.save()
    for output in ("flavorman.lock", "fresh.lock"):
        assert files(machine.json("lock", "acme", FLAVORMAN_LOCK=output)["engines"][0]) == ["acme-1.0-second.zip"]
        assert machine.json("load", "acme", "--lock", output)["flavor"] == "second"


def test_a_locked_prerelease_needs_no_specifier(machine, shop):
    shop.build(version="2.0b1")
    machine.run("lock", "acme==2.0b1")
    assert machine.json("load", "acme", "--lock", "flavorman.lock")["version"] == "2.0b1"
    assert "empty" in machine.error("load", "acme", "--lock", "", code="bad-lock")


def test_it_carries_the_headers_that_lay_beside_the_manifest(machine, shop):
    shop.document["api"] = {"headers": ["include/acme.h"]}
    shop.build(archive=shop.pack("bare.zip", {"lib/libacme.so": shop.engine()}))
    assert "no functions that can be called" in warning(machine.json("load", "acme"), "not-bound")
    (shop.folder / "include").mkdir()
    (shop.folder / "include/acme.h").write_text('#include "more.h"\n')
    (shop.folder / "include/more.h").write_text("const char *acme_flavor(void);\n")
    machine.run("lock", "acme")
    shutil.rmtree(shop.folder / "include")
    assert machine.value("show(flavorman.load('acme', lock='flavorman.lock').call('acme_flavor'))") == "cpu"
