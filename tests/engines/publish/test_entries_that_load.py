"""`manifest add` writes no entry that cannot load, and drops no other."""

import shutil

import pytest
import tomlkit
from make import ACME
from support.machine import squeezed
from support.shop import gpu_code


@pytest.fixture
def release(machine, shop):
    """Packs a build under a path in the working folder."""
    shop.save()
    shutil.move(shop.manifest, machine.work)
    machine.set(FLAVORMAN_MANIFEST_PATH=machine.work)

    def release(path, version="1.0", source="", library=None):
        members = {"lib/libacme.so": library or shop.engine(version=version, source=source)}
        (machine.work / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(shop.pack("made.zip", members | {"include/acme.h": ACME / "acme.h"}), machine.work / path)
        return path

    return release


def add(machine, *words):
    return machine.run("manifest", "add", "acme.toml", *words).stdout


def builds(machine):
    return tomlkit.parse((machine.work / "acme.toml").read_text()).unwrap()["build"]


def test_releases_with_one_file_name(machine, release, tmp_path):
    for version in ("1.0", "2.0"):
        assert "added" in add(machine, release(f"{version}/acme-linux.zip", version), "--version", version)
    assert "unchanged" in add(machine, "2.0/acme-linux.zip") and "unchanged" in add(machine, "1.0/acme-linux.zip")
    assert "updated" in add(machine, release("2.0/acme-linux.zip", "2.0", "int rebuilt;"))
    nameless = release("3.0/acme-linux.zip", "3.0")
    assert "--version" in machine.error("manifest", "add", "acme.toml", nameless, code="bad-binary")
    assert machine.json("manifest", "check", "acme.toml")["verified"] == 2
    machine.run("fetch", "acme==1.0", "--to", "mirror"), machine.run("fetch", "acme==2.0", "--to", "mirror")
    for mirror in (None, "mirror"):
        machine.set(FLAVORMAN_MIRROR=mirror, FLAVORMAN_CACHE_DIR=tmp_path / f"cache of {mirror}")
        assert [machine.json("load", f"acme=={each}")["version"] for each in ("1.0", "2.0")] == ["1.0", "2.0"]


def test_flavors_with_one_file_name(machine, release):
    add(machine, release("cpu/acme-1.0.zip"), release("gpu/acme-1.0.zip", source=gpu_code(sass=[80], ptx=[80])))
    assert [(each["flavor"], each["url"]) for each in builds(machine)] == [
        ("cpu", "cpu/acme-1.0.zip"),
        ("cu124", "gpu/acme-1.0.zip"),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_builds_for_two_processors_with_one_file_name(machine, release, order):
    plain, fast = [release("a/acme-1.0.zip")], [release("b/acme-1.0.zip", source="int b;"), "--cpu-feature", "avx2"]
    for words in [plain, fast][::order]:
        add(machine, *words)
    assert {each["flavor"]: each["url"] for each in builds(machine)} == {"cpu": plain[0], "avx2": fast[0]}


def test_a_library_that_was_left_out_of_the_archive_is_named(machine, shop, release):
    library = shop.engine(links=[shop.library("libhelp.so")])
    assert "only where the system has libhelp.so" in squeezed(add(machine, release("acme-1.0.zip", library=library)))


def test_releases_at_other_urls(machine, release):
    for version in ("1.0", "2.0"):
        add(machine, release("acme.zip", version), "--version", version, "--url", f"https://example.org/{version}/")
    assert [each["url"] for each in builds(machine)] == [f"https://example.org/{v}/acme.zip" for v in ("1.0", "2.0")]


@pytest.mark.parametrize("how", ["moved", "rebuilt elsewhere"])
def test_an_entry_follows_its_file(machine, release, how):
    add(machine, release("old/acme-1.0.zip"))
    if how == "moved":
        shutil.move(machine.work / "old", machine.work / "new #1")
    else:
        release("new #1/acme-1.0.zip", source="int rebuilt;")
    assert "updated" in add(machine, "new #1/acme-1.0.zip") and len(builds(machine)) == 1
    assert machine.json("load", "acme")["version"] == "1.0"


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--from-index"], "bad-manifest", "only a wheel"),
        (["--more-library", "lib/libacme2.so"], "bad-binary", "holds no lib/libacme2.so"),
        (["--url", "acme-1.0.zip"], "bad-manifest", "which is another file"),
        (["--url", "dist/"], "bad-manifest", "where there is no file"),
        (["--runtime", "--provides", "lib/libz.so.1"], "bad-binary", "holds no lib/libz.so.1"),
    ],
)
def test_an_entry_that_could_not_load_is_refused(machine, release, flags, code, cause):
    add(machine, release("acme-1.0.zip"))
    before = (machine.work / "acme.toml").read_bytes()
    assert cause in machine.error("manifest", "add", "acme.toml", release("acme-2.0.zip", "2.0"), *flags, code=code)
    assert (machine.work / "acme.toml").read_bytes() == before


def test_a_library_that_lacks_a_declared_function(machine, shop, release):
    hidden = shop.engine(flags=["-fvisibility=hidden"])
    message = machine.error("manifest", "add", "acme.toml", release("acme-1.0.zip", library=hidden), code="bad-binary")
    assert "lacks acme_check, acme_error and acme_version" in message

    shop.document["api"] = {"declarations": "void free(void *); int acme_check(void); int acme_new(void);"}
    shop.build()
    assert "lacks acme_new, which" in machine.error("manifest", "check", shop.manifest, code="bad-manifest")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_endings_stay_when_headers_are_named(machine, release, encoding):
    manifest = machine.work / "acme.toml"
    manifest.write_bytes('# Ours\r\nschema = 1\r\nname = "acme"'.encode(encoding))
    add(machine, release("acme-1.0.zip"))
    text = manifest.read_bytes().decode(encoding)
    assert text.startswith("# Ours\r\n") and "[api]\r\n" in text and text.count("\n") == text.count("\r\n")
    assert machine.value("show(flavorman.load('acme').lib.acme_check())") == 0
