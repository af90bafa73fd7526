"""What earlier releases wrote still opens, and what they printed is still printed. support/released.py records it."""

import json
import platform
import shutil

import pytest
import tomlkit
from support.machine import ROOT, codes
from support.released import HOST, SIGNATURES, json_shapes

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the recorded libraries are for x86-64")


@pytest.fixture(params=sorted((ROOT / "tests/released").iterdir()), ids=lambda folder: folder.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release", symlinks=True)


def releases_with(part):
    """Runs a test for each release that already had this kind of file."""
    folders = [path.parent for path in sorted((ROOT / "tests/released").glob(f"*/{part}"))]
    assert folders
    return pytest.mark.parametrize("release", folders, indirect=True, ids=lambda folder: folder.name)


def printed(release, what):
    return json.loads((release / "printed.json").read_text())[what]


def indexes(cache):
    return {path.parent.name: path.read_bytes() for path in cache.glob("v1/entries/*/entry.json")}


def artifacts(cache):
    return {name: index for name, index in indexes(cache).items() if not name.endswith("-api")}


@pytest.mark.parametrize("variable", ["FLAVORMAN_CACHE_DIR", "FLAVORMAN_SHARED_CACHE"])
def test_its_cache_serves_with_no_source(machine, release, driver, variable):
    driver(HOST)
    machine.set(**{variable: release / "cache"}, FLAVORMAN_MANIFEST_PATH=release / "mirror", FLAVORMAN_MIRROR="/none")
    before = indexes(release / "cache")
    for flavor in ("cu124", "cpu"):
        report = machine.json("load", "acme", "--flavor", flavor)
        assert (report["flavor"], report["path"].startswith(str(release / "cache"))) == (flavor, True)
    # Its bindings were made by an older recipe, so each build gets new ones beside them.
    after = indexes(release / "cache") | indexes(machine.cache)
    assert after.items() >= before.items() and [name[-4:] for name in after.keys() - before.keys()] == ["-api"] * 2
    assert machine.json("cache", "verify")["checked"] == len(after)
    assert variable == "FLAVORMAN_CACHE_DIR" or indexes(release / "cache") == before


def test_todays_entries_are_the_ones_that_it_would_write(machine, release):
    machine.run("fetch", "acme", "--host", HOST, "--all", FLAVORMAN_MANIFEST_PATH=release / "mirror")
    assert len(artifacts(machine.cache)) == 3 and artifacts(machine.cache) == artifacts(release / "cache")
    for entry in machine.entries():
        theirs = release / "cache/v1/entries" / entry.name
        assert {path.name for path in entry.iterdir()} == {path.name for path in theirs.iterdir()} | {"verified"}


def test_its_mirror(machine, release, driver):
    driver(HOST)
    mirror = release / "mirror"
    report = machine.json("load", "acme", FLAVORMAN_MANIFEST_PATH=mirror, FLAVORMAN_MIRROR=mirror, FLAVORMAN_OFFLINE=1)
    assert (report["flavor"], report["gpus"], codes(report)) == ("cu124", [0], ["gpu-left-out"])


def test_its_manifest_and_profile(machine, release):
    assert machine.json("manifest", "check", release / "acme.toml")["verified"] == 2
    chosen = machine.json("resolve", "acme", "--manifest", release / "acme.toml", "--host", release / "host.json")
    assert (chosen["chosen"]["file"], chosen["chosen"]["gpus"]) == ("acme-1.0-cu124.zip", [0])


def test_todays_manifest_is_the_one_that_it_would_write(machine, release):
    (theirs := release / "acme.toml").rename(release / "theirs.toml")
    machine.run("manifest", "add", theirs, *sorted(release.glob("mirror/acme-*")))
    assert set((release / "theirs.toml").read_text().splitlines()) <= set(theirs.read_text().splitlines())


@releases_with("locked")
def test_its_lock_loads_with_nothing_but_its_mirror(machine, release, driver):
    driver(HOST)
    machine.set(FLAVORMAN_LOCK=release / "locked/flavorman.lock", FLAVORMAN_MIRROR=release / "locked")
    script = "acme = flavorman.load('acme'); show([[each['file'] for each in acme.artifacts], acme.lib.ACME_LONGEST])"
    assert machine.value(script) == [["acme-1.0-cu124.zip", "cudart-12.9.zip"], 1 << 24]
    assert machine.json("resolve", "xgboost", FLAVORMAN_MIRROR=None)["chosen"]["gpus"] == [0, 1]


@releases_with("locked")
def test_its_lock_keeps_its_engines_when_another_is_added(machine, release):
    lock = release / "locked/flavorman.lock"
    before = tomlkit.parse(lock.read_text()).unwrap()["engine"]
    assert codes(machine.json("lock", "xgboost", "--host", HOST, "-o", lock)) == []
    machine.run("lock", "onnxruntime", "--host", "cpu", "-o", lock)
    acme, added, xgboost = tomlkit.parse(lock.read_text()).unwrap()["engine"]
    assert ([acme, xgboost], added["name"]) == (before, "onnxruntime")


@releases_with("updated")
@pytest.mark.parametrize("variable", ["FLAVORMAN_CACHE_DIR", "FLAVORMAN_SHARED_CACHE"])
def test_what_its_update_added_still_loads(machine, release, variable):
    machine.set(**{variable: release / "updated/cache"}, FLAVORMAN_MANIFEST_PATH=release / "updated")
    report = machine.json("load", "acme", FLAVORMAN_OFFLINE=1)
    assert (report["version"], codes(report)) == ("2.0", [])


def test_every_json_key_is_still_there_with_its_type(machine, release, no_real_driver):
    today = json_shapes(machine, release / "mirror")
    lost = {command: set(shapes) - set(today[command]) for command, shapes in printed(release, "json").items()}
    assert {command: shapes for command, shapes in lost.items() if shapes} == {}


def test_every_public_parameter_is_still_there(machine, release):
    today = machine.value(SIGNATURES)
    for name, recorded in printed(release, "signatures").items():
        parameters = [each for each in recorded if " _" not in each]  # The reference says that these are private.
        assert [parameter for parameter in today[name] if parameter in parameters] == parameters, name
        assert all("=" in parameter for parameter in today[name] if parameter not in parameters), name


def test_no_shipped_build_is_dropped(machine, release):
    today = {build["file"] for engine in machine.json("list")["engines"] for build in engine["builds"]}
    assert set(printed(release, "catalogue")) <= today
