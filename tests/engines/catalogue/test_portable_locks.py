"""A lock is self-contained, and works on a machine other than the one that made it."""

import os
import shutil
import sys

import pytest
import tomlkit
from make import ACME
from support.starts import Start

TWICE = "show(flavorman.load('acme', lock='flavorman.lock').lib.TWICE)"


def engine_in(lock):
    return tomlkit.parse(lock.read_text()).unwrap()["engine"][0]


@pytest.fixture
def beside(shop):
    """Publishes a build whose header is beside the manifest and includes others, one of them only on Windows."""
    shop.build(archive=shop.pack("acme.zip", {"lib/libacme.so": shop.engine()}))
    includes = '#include "parts/twice.h"\n#ifdef _WIN32\n#include "windows_only.h"\n#endif\n'
    files = {
        "include/acme.h": includes.encode() + (ACME / "acme.h").read_bytes(),
        "include/parts/twice.h": b"/* \xa9 1998 */\r\n#define TWICE 2\r\n",
        "include/windows_only.h": b"",
        "include/private.h": b"#define NOT_FOR_OTHERS 1",
        ".venv/include/torch.h": b"\xff" * 1000,
    }
    for inner, content in files.items():
        (shop.folder / inner).parent.mkdir(parents=True, exist_ok=True)
        (shop.folder / inner).write_bytes(content)


@pytest.fixture
def lock(machine, shop, beside):
    machine.run("lock", "acme", "--host", "cpu")
    machine.run("fetch", "--lock", "flavorman.lock")
    shutil.rmtree(shop.folder)
    machine.set(FLAVORMAN_MANIFEST_PATH=None)
    return machine.work / "flavorman.lock"


def test_it_carries_the_headers_that_the_api_includes_and_no_others(machine, lock):
    assert list(engine_in(lock)["headers"]) == ["include/acme.h", "include/parts/twice.h", "include/windows_only.h"]
    assert machine.value(TWICE) == 2


def test_an_include_that_cannot_be_carried(machine, shop, beside):
    (shop.folder.parent / "above.h").touch()
    (shop.folder / "include/windows_only.h").write_text('#include "../../above.h"\n')
    assert "above.h, which lies outside" in machine.error("lock", "acme", code="bad-manifest")


def test_a_lock_that_could_not_be_read_replaces_none(machine, shop, beside):
    machine.run("lock", "acme")
    before = (machine.work / "flavorman.lock").read_bytes()
    (shop.folder / "include/acme.h").write_text("int acme_check(void);\n/*" + " " * (17 << 20) + "*/")
    assert "is not changed" in machine.error("lock", "acme", code="bad-lock")
    assert (machine.work / "flavorman.lock").read_bytes() == before


@pytest.mark.parametrize("harm", [os.remove, lambda path: path.write_bytes(path.read_bytes().replace(b"E 2", b"E 3"))])
def test_its_headers_are_verified_and_repaired(machine, lock, harm):
    assert machine.value(TWICE) == 2
    harm(next(machine.cache.rglob("twice.h")))
    assert machine.value(TWICE) == 2
    harm(next(machine.cache.rglob("twice.h")))
    assert "twice.h" in machine.run("cache", "verify", status=1).stderr


def test_prune_leaves_the_headers_of_a_running_program(machine, lock):
    script = f"""
    import subprocess
    flavorman.load("acme", lock="flavorman.lock")
    subprocess.run([{sys.executable!r}, "-m", "flavorman", "cache", "prune", "--all"], check=True)
    import glob; show(len(glob.glob({str(machine.cache)!r} + "/**/twice.h", recursive=True)))"""
    assert machine.value(script) == 1


def test_from_a_cache_that_cannot_be_written(machine, lock, unshare):
    shutil.rmtree(next(machine.cache.rglob("twice.h")).parents[3])
    script = f'mount --bind {machine.cache} {machine.cache} && mount -o remount,ro,bind {machine.cache} && exec "$@"'
    assert machine.value(TWICE, prefix=[*unshare, "sh", "-c", script, "-"]) == 2


def test_a_build_inside_a_package_is_named_by_that_package(machine, shop, install, tmp_path):
    shop.build()
    hooks = "import os\nmanifest = os.path.dirname(__file__) + '/shop/acme.toml'"
    install("frame", {"frame/__init__.py": "", "frame/hooks.py": hooks}, "acme = frame.hooks")
    shutil.move(shop.folder, tmp_path / "site/frame")
    machine.run("lock", "acme")
    machine.run("fetch", "--lock", "flavorman.lock", "--to", "mirror")
    lock = machine.work / "flavorman.lock"
    assert engine_in(lock)["build"][0]["in_package"] == "frame/shop/acme-1.0-cpu.zip"
    assert str(tmp_path) not in lock.read_text()

    machine.set(PYTHONPATH=shutil.move(tmp_path / "site", tmp_path / "another"), FLAVORMAN_LOCK=lock)
    assert [(start.kind, start.warnings) for start in (Start(machine), Start(machine))] == [("cold", []), ("warm", [])]
    machine.set(PYTHONPATH=None, FLAVORMAN_CACHE_DIR=tmp_path / "empty")
    assert "the package frame, which brings it, is not installed" in machine.error("load", "acme", code="unavailable")
    assert machine.value("show(flavorman.load('acme').lib.ACME_LONGEST)", FLAVORMAN_MIRROR="mirror") == 1 << 24


def test_a_namespace_package_that_is_installed_as_editable(machine, shop, install, tmp_path):
    shop.build()
    (package := tmp_path / "src/space/frame").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "hooks.py").write_text("import os\nmanifest = os.path.dirname(__file__) + '/shop/acme.toml'")
    shutil.move(shop.folder, package)
    install("frame", {}, "acme = space.frame.hooks")
    machine.run("lock", "acme", PYTHONPATH=f"{tmp_path}/site:{tmp_path}/src")
    assert engine_in(machine.work / "flavorman.lock")["build"][0]["in_package"].startswith("space/frame/shop/")


def test_flavor_and_require_gpu(machine, shop):
    shop.build("cpu"), shop.build("cu118", sass=["sm_80"]), shop.build("cu124", sass=["sm_80"])
    machine.run("lock", "acme", "--host", "a100", "--flavor", "cu11")
    assert [each["flavor"] for each in engine_in(machine.work / "flavorman.lock")["build"]] == ["cpu", "cu118"]
    message = machine.error("lock", "acme", "--host", "a100", "--host", "v100", "--require-gpu", code="gpu-required")
    assert message.startswith("On v100")
