"""Manifests, profiles and variables: as people save them, and as they get them wrong."""

import json
import os

import platformdirs
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from packaging.utils import canonicalize_name, parse_wheel_filename
from support.machine import ROOT

import flavorman
from flavorman._ground.base import settings
from flavorman._ground.host.profile import host_from
from flavorman._ground.model import wheel_names

MANIFEST = (ROOT / "tests/cases/cudnn.toml").read_text()
GPU = {"index": 0, "name": "GeForce é", "sm": "sm_61"}
PROFILE = {
    "schema": 1,
    "os": "linux",
    "arch": "x86_64",
    "driver": {"version": "550.54.15", "cuda": "12.4"},
    "gpus": [GPU],
}


@pytest.fixture
def resolve(tmp_path):
    def resolve(manifest=MANIFEST, profile=PROFILE, encoding="utf-8", newline="\n"):
        text = profile if isinstance(profile, str) else json.dumps(profile, indent=1, ensure_ascii=False)
        (tmp_path / "host.json").write_text(text, encoding, newline=newline)
        (tmp_path / "acme.toml").write_text(manifest, encoding, newline=newline)
        return flavorman.resolve("acme", host=tmp_path / "host.json", manifest=tmp_path / "acme.toml")

    return resolve


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(resolve, encoding, newline):
    assert resolve(encoding=encoding, newline=newline) == resolve()
    assert resolve().chosen.runtimes == ["cublas-12.zip", "cudnn-9.10.zip"]


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ('"sm_60"', '"SM_60"'),
        ('"sm_60"', '"6.0"'),
        ('"sm_60"', "6.0"),
        ('"sm_60"', "60"),
        ('"12.4"', "12.4"),
        ('"12.4"', '"12.4.1"'),
        ("82d2331af", "82D2331AF"),
        ('"cu124"', '"CU124"'),
        ('name = "acme"', 'name = "Acme"'),
        (">=9.3", " >= 9.3"),
    ],
)
def test_spellings_in_a_manifest(resolve, clean, typed):
    assert clean in MANIFEST
    assert resolve(MANIFEST.replace(clean, typed)) == resolve()


@pytest.mark.parametrize("sm", ["SM_61", "6.1", 6.1, 61, " sm_61 "])
def test_spellings_in_a_profile(resolve, sm):
    assert resolve(profile=PROFILE | {"gpus": [GPU | {"sm": sm}], "arch": "AMD64", "os": "Linux"}) == resolve()


@pytest.mark.parametrize(
    ("clean", "wrong", "words"),
    [
        (
            'cuda = "12.4"',
            "cuda = 11.10",
            'build[1].cuda: as a number, 11.10 is the same as 11.1. Put it in quotes: "11.10"',
        ),
        ('flavor = "cpu"', 'flavour = "cpu"', "build[0].flavour: unknown key. Did you mean 'flavor'?"),
        ("[[runtime]]", "[[runtimes]]", "Did you mean 'runtime'?"),
        ("schema = 1", "schema = 2\nnovelty = 1", "Upgrade flavorman"),
        ("schema = 1", "", "schema: this key is required"),
        ("size = 1000", 'size = "big"', "build[0].size: expected a whole number"),
        ("a809b8", "a8", "build[0].sha256: expected 64 hexadecimal digits"),
        ('"sm_60"', '"pascal"', "build[1].sass[0]: 'pascal' is not a GPU target"),
        ('cuda = "12.4"', "", "build[1].cuda: a GPU build must say"),
        ("manylinux_2_17_x86_64", "ubuntu", "build[0].platform: 'ubuntu' is not a wheel platform tag"),
        ('version = "1.0"', 'version = "one"', "build[0].version"),
        (">=9.3", ">>9", "build[1].needs[0]"),
        ('library = "libacme.so"', 'library = "../libacme.so"', "build[0].library: '../libacme.so' leads outside"),
        ('library = "libacme.so"', 'library = "/lib/libc.so.6"', "leads outside"),
        ('library = "libacme.so"', "library = 'C:\\x.dll'", "leads outside"),
        ('file = "1.0-cpu.zip"', 'file = "a/b.zip"', "build[0].file"),
        ('file = "1.0-cpu.zip"', 'file = "1.0-cu124.zip"', "listed twice"),
        ('name = "acme"', 'name = "../acme"', "cannot name an engine"),
        ('url = "1.0-cpu.zip"', 'url = "ftp://me:secret@localhost/x"', "'ftp://localhost/x' is not"),
        ("[api]", "[api", "not valid TOML"),
        ("[api]", "x = " + "[" * 5000, "not valid TOML"),
        ("[api]", "#" * (17 << 20), "limit of 16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_manifest(resolve, tmp_path, clean, wrong, words):
    with pytest.raises(flavorman.FlavormanError) as error:
        resolve(MANIFEST.replace(clean, wrong))
    assert (error.value.code, error.value.message.startswith(str(tmp_path / "acme.toml"))) == ("bad-manifest", True)
    assert words in error.value.message


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        (PROFILE | {"gpu": []}, "gpu: unknown key. Did you mean 'gpus'?"),
        (PROFILE | {"schema": 9}, "Upgrade flavorman"),
        (PROFILE | {"os": "linx"}, "Did you mean 'linux'?"),
        (PROFILE | {"gpus": [{"name": "x"}]}, "gpus[0].sm: this key is required"),
        (PROFILE | {"gpus": [GPU, GPU]}, "same index"),
        (PROFILE | {"gpus": "sm_61"}, "gpus: expected a list"),
        ('{"os": "linux", "arch": "x86_64", "driver": {"version": 460.80}}', "driver.version: as a number"),
        ("[]", "expected a table"),
        ("cu112/sm_61\n  System", "not JSON"),
        ("", "not JSON"),
    ],
)
def test_a_bad_profile(resolve, profile, words):
    with pytest.raises(flavorman.FlavormanError) as error:
        resolve(profile=profile)
    assert (error.value.code, "host.json" in str(error.value), words in str(error.value)) == ("bad-profile", True, True)


@pytest.mark.parametrize("typed", ["cu112/sm_61", "CU112/SM_61", "cu11.2/6.1", " cu112 / sm61 "])
def test_the_short_form(typed):
    host = host_from(typed)
    assert (str(host), host.driver.version, host.libraries) == ("cu112/sm_61", "460.27.03", [])


@pytest.mark.parametrize("typed", ["cu112", "cu12/sm_61", "cu112/pascal", "cu112/sm_61,", "gpu", "missing.json"])
def test_a_bad_short_form(machine, typed):
    assert typed in machine.error("resolve", "xgboost", "--host", typed, code="bad-profile")


def test_a_misspelt_engine(machine):
    assert "Did you mean 'xgboost'?" in machine.error("resolve", "xgbost", code="unknown-engine")


@pytest.mark.parametrize("typed", ["~/my caché", '"~/my caché/"', " '{home}/my caché' ", "{home}//my caché/"])
def test_a_path_variable(monkeypatch, tmp_path, typed):
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in ("FLAVORMAN_CACHE_DIR", "FLAVORMAN_SHARED_CACHE", "FLAVORMAN_MIRROR"):
        monkeypatch.setenv(variable, typed.format(home=tmp_path))
    assert [[settings.cache_dir()], settings.shared_caches(), settings.mirrors()] == [[str(tmp_path / "my caché")]] * 3


@pytest.mark.parametrize(
    "setting", ["FLAVORMAN_REQUIRE_GPU=maybe", "FLAVORMAN_PROBE_TIMEOUT=soon", "FLAVORMAN_PROBE_TIMEOUT=nan",
                "FLAVORMAN_XGBOOST_VERSION=>>1", "FLAVORMAN_OFFLINE=2", "FLAVORMAN_MIRROR=ftp://localhost"],
)  # fmt: skip
def test_a_bad_variable(machine, setting):
    variable, _, value = setting.partition("=")
    assert variable in machine.error("load", "xgboost", code="bad-setting", **{variable: value})


@pytest.mark.parametrize("xdg", [None, "/somewhere/else"])
def test_the_default_cache_is_that_of_platformdirs(monkeypatch, xdg):
    monkeypatch.delenv("FLAVORMAN_CACHE_DIR")
    if xdg:
        monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert settings.cache_dir() == os.fspath(platformdirs.user_cache_dir("flavorman", appauthor=False))


def test_platformdirs_decides_and_a_cache_that_a_release_made_elsewhere_is_found(machine, shop, tmp_path):
    """As on macOS with XDG_CACHE_HOME, which platformdirs follows and 0.1.0 did not."""
    shop.build(version="1.0")
    machine.set(FLAVORMAN_CACHE_DIR=None, HOME=tmp_path / "home").run("fetch", "acme")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        f"import platformdirs\nplatformdirs.user_cache_dir = lambda name, appauthor: '{tmp_path}/moved/' + name"
    )
    machine.set(PYTHONPATH=tmp_path / "site")
    shop.build(version="2.0")
    assert machine.json("load", "acme==1", FLAVORMAN_MIRROR="/none")["path"].startswith(str(tmp_path / "home"))
    assert machine.json("load", "acme==2")["path"].startswith(str(tmp_path / "moved/flavorman"))
    assert machine.json("cache", "list")["path"] == str(tmp_path / "moved/flavorman")


@given(st.from_regex(r"[aB_.]{1,4}-[01.rcab!x]{1,5}(-[1p.-]{1,3})?(-[a_.3]{1,3}){2,3}\.whl", fullmatch=True))
@example("acme-1.0-py3-none-any.whl")
@example("acme-1.0-any.whl")
def test_wheels_names_are_read_as_packaging_reads_them(file):
    def is_refused(read):
        try:
            read(file)
        except ValueError:
            return True
        return False

    assert is_refused(wheel_names.check_file_name) == is_refused(parse_wheel_filename)
    assert wheel_names.project_name(file) == canonicalize_name(file)
