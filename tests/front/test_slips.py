"""Secrets stay off the screen, names that are nearly right are pointed out, and bad input gets plain words."""

import gzip
import shutil
import struct
import sys
import tarfile
import zipfile

import pytest
from support.machine import COMMAND, codes, warning


def test_the_doctor_shows_only_harmless_values(machine, shop):
    shop.build()
    secrets = dict.fromkeys(("NVIDIA_API_KEY", "CUDA_LICENSE", "FLAVORMAN_TOKEN", "LD_SDK_KEY"), "s3cret")
    shown = machine.json("doctor", CUDA_VISIBLE_DEVICES="0,7", ACME_FLAVOR="cpu", **secrets)["variables"]
    assert shown.items() >= (dict.fromkeys(secrets, "(not shown)") | {"CUDA_VISIBLE_DEVICES": "0,7"}).items()
    assert shown["ACME_FLAVOR"] == "cpu" and "s3cret" not in machine.run("doctor", **secrets).stdout


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("FLAVORMAN_OFLINE", "FLAVORMAN_OFFLINE"),
        ("FLAVOURMAN_MIRROR", "FLAVORMAN_MIRROR"),
        ("flavorman_require_gpu", "FLAVORMAN_REQUIRE_GPU"),
        ("FLAVORMAN_ACME_FLAVOR", "ACME_FLAVOR"),
        ("ACME_FLAVOUR", "ACME_FLAVOR"),
        ("ACME_LIB_PATH", "ACME_LIBRARY_PATH"),
        ("FLAVORMAN_MXNET_VERSION", None),
        ("FLAVORMAN_OF_A_LATER_RELEASE", None),
        ("ACME_LIBERAL", None),
    ],
)
def test_a_variable_that_is_nearly_right(machine, shop, name, meant):
    shop.build()
    assert machine.json("load", "acme")["warnings"] == []
    messages = [each["message"] for each in machine.json("load", "acme", **{name: 1})["warnings"]]
    assert messages == [f"{name} is set, but flavorman does not read it. Did you mean {meant}?"] * bool(meant)


def test_prune_takes_a_specifier_and_points_out_a_misspelt_engine(machine, shop):
    for version in ("1.0", "2.0"):
        shop.build(version=version)
        machine.run("fetch", f"acme=={version}")
    assert "nothing for the engine 'acmee'. Did you mean 'acme'?" in machine.run("cache", "prune", "acmee").stderr
    assert [each["version"] for each in machine.json("cache", "prune", "acme<2")["removed"]] == ["1.0"]


def test_a_header_that_is_not_there(machine, shop):
    shop.build(api={"headers": ["include/optional.h"]})
    assert (
        "only the functions in `declarations` can be called" in machine.run("manifest", "check", shop.manifest).stderr
    )
    shop.build(version="2.0", api={"headers": ["include/acm.h"]})
    assert "Did you mean 'include/acme.h'?" in machine.error("manifest", "check", shop.manifest, code="bad-manifest")


@pytest.mark.parametrize("folder", ["11:30", "a;b"])
def test_a_folder_that_the_loader_path_cannot_hold(machine, shop, tmp_path, folder):
    helper = shop.library("libhelper.so.1")
    shop.runtime("helper.zip", helper)
    shop.build(links=[helper], needs=[helper.name])
    machine.set(FLAVORMAN_CACHE_DIR=tmp_path / folder)
    assert "LD_LIBRARY_PATH cannot hold" in machine.error("env", "acme", code="bad-setting")


def test_an_engine_whose_variable_sh_cannot_set(machine, shop):
    shop.build()
    (shop.folder / "3d.toml").write_text(shop.manifest.read_text().replace('name = "acme"', 'name = "3d"'))
    result = machine.run("env", "3d", status=1)
    assert result.stdout == "" and "starts with a digit" in result.stderr
    assert machine.run("run", "3d", "--", "printenv", "3D_LIBRARY_PATH").stdout.endswith("libacme.so\n")


def test_a_cache_whose_path_is_not_utf8(machine, shop, tmp_path):
    helper = shop.library("libhelper.so.1")
    shop.runtime("helper.zip", helper)
    shop.build(links=[helper], needs=[helper.name])
    shop.build(version="2.0", links=[shop.library("libabsent.so.1")])
    machine.set(FLAVORMAN_CACHE_DIR=tmp_path / "caf\udce9")
    assert [machine.value("show(flavorman.load('acme', version='1.0').lib.acme_check())") for _ in range(2)] == [0, 0]
    report = machine.json("load", "acme")
    assert codes(report) == ["build-skipped"] and "libabsent.so.1: cannot open" in warning(report, "build-skipped")


@pytest.mark.parametrize(
    ("text", "words"),
    [("a" + ".a" * 30_000 + " = 1", "more than 100 dots"), ("schema = " + "9" * 400, "too large")],
    ids=["key", "number"],
)
def test_a_manifest_that_is_small_and_absurd(machine, tmp_path, text, words):
    (tmp_path / "m.toml").write_text(text)
    assert words in machine.error("list", "acme", "--manifest", tmp_path / "m.toml", code="bad-manifest", timeout=20)


def long_name(path):
    (info := tarfile.TarInfo("././@LongLink")).type, info.size = tarfile.GNUTYPE_LONGNAME, 4 << 30
    path.write_bytes(gzip.compress(info.tobuf(tarfile.GNU_FORMAT)))


def huge_dictionary(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("libacme.so", "x")
    path.write_bytes((data := path.read_bytes())[:45] + b"\xff" * 4 + data[49:])


def endless_directory(path):
    records = (struct.pack("<4s24xH16x", b"PK\1\2", 1) + b"a") * 2_000_000
    path.write_bytes(b"PK\3\4" + records + struct.pack("<4s4xHHLLH", b"PK\5\6", 1, 1, len(records), 4, 0))


@pytest.mark.parametrize(
    ("make", "words"),
    [(long_name, "a header claims"), (huge_dictionary, "more memory"), (endless_directory, "more entries")],
)
def test_an_archive_that_asks_for_too_much(machine, tmp_path, make, words):
    make(path := tmp_path / "archive")
    limited = ["sh", "-c", 'ulimit -v 1000000; ulimit -t 5; exec "$@"', "sh"]
    assert words in machine.execute(*limited, *COMMAND, "inspect", path, status=1).stderr
    path.unlink()


@pytest.mark.skipif(sys.getfilesystemencoding() != "utf-8", reason="the name would be decoded")
def test_a_path_that_a_manifest_cannot_hold(machine, shop):
    (folder := machine.work / "caf\udce9").mkdir()
    archive = shutil.copy(shop.build(), folder)
    assert "is UTF-8" in machine.error("manifest", "add", "acme.toml", archive, code="bad-manifest")
    assert list(machine.work.iterdir()) == [folder]
