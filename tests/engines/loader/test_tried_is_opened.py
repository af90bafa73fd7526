"""What a start opens is what was verified and tried."""

import fcntl
import os
import shutil
import subprocess
import sys
import time

import pytest
from make import build_driver
from support.machine import COMMAND, codes, wait_until, warning
from support.shop import at_load
from support.starts import Start, on_a_new_node

# The answer lies in the middle of a file that is too large to compare whole.
ANSWER = "char data[1 << 21] = {[1 << 20] = 42, 7, 7, 7}; int answer(void) { return data[1 << 20]; }"
ASK = "show(flavorman.load('acme').lib.answer())"


@pytest.fixture
def cached(machine, shop):
    """Returns the cached library of an engine that has been loaded."""
    shop.document["api"] = {"declarations": "int answer(void);"}
    shop.build(source=ANSWER)
    assert machine.value(ASK) == 42
    return machine.entries()[0] / "files/lib/libacme.so"


def change_the_answer(library):
    """Puts the size and the time of modification back, as a restore from a backup would."""
    before = library.stat()
    with open(library, "r+b") as file:
        file.seek(library.read_bytes().index(bytes([42, 7, 7, 7])))
        file.write(b"\x29")
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))


def verifications(machine, **variables):
    return machine.run("-v", "fetch", "acme", **variables).stderr.count("verifying")


def test_a_cached_file_that_was_written_to_is_fetched_again(machine, cached):
    change_the_answer(cached)
    assert machine.value(ASK) == 42


def test_so_is_one_that_was_replaced_by_a_damaged_copy(machine, cached):
    change_the_answer(copy := shutil.copy2(cached, cached.with_name("copy")))
    copy.rename(cached)
    assert machine.value(ASK) == 42


def test_a_damaged_shared_cache_is_passed_over_or_is_an_error(machine, shop, cached, tmp_path):
    machine.set(FLAVORMAN_SHARED_CACHE=machine.cache, FLAVORMAN_CACHE_DIR=tmp_path / "own")
    assert machine.value(ASK) == 42
    change_the_answer(cached)
    machine.error("load", "acme", code="unavailable", FLAVORMAN_MIRROR=tmp_path / "empty")
    assert machine.value(ASK) == 42


def test_a_damaged_cached_file_that_the_user_names_is_refused(machine, cached):
    assert machine.value(ASK, ACME_LIBRARY_PATH=cached) == 42
    change_the_answer(cached)
    assert "has changed since" in machine.error("load", "acme", code="bad-override", ACME_LIBRARY_PATH=cached)


def test_files_are_read_again_only_after_a_write_or_a_copy(machine, cached, tmp_path):
    assert verifications(machine) == 0
    cached.touch()
    assert [verifications(machine), verifications(machine)] == [1, 0]
    shared = {"FLAVORMAN_SHARED_CACHE": shutil.copytree(machine.cache, tmp_path / "copy")}
    shutil.rmtree(machine.cache / "v1/entries")
    assert [verifications(machine, **shared), verifications(machine, **shared)] == [2, 0]  # the build and its bindings


def test_a_large_library_of_the_machine_that_was_patched_in_place(machine, shop):
    dependency = shop.library("libdep.so.1", ANSWER)
    shop.build(links=[dependency])
    machine.set(LD_LIBRARY_PATH=dependency.parent)
    assert [Start(machine).kind, Start(machine).kind] == ["cold", "warm"]
    change_the_answer(dependency)
    assert Start(machine).kind == "cold"


def test_a_locks_header_that_was_changed_in_the_cache_is_restored(machine, shop):
    (shop.folder / "beside.h").write_text("#define ANSWER 42\n")
    shop.document["api"] = {"headers": ["beside.h"]}
    shop.build()
    machine.run("lock", "acme"), machine.set(FLAVORMAN_LOCK="flavorman.lock").run("load", "acme")
    next(machine.cache.rglob("beside.h")).write_text("#define ANSWER 41\n")
    assert machine.value("show(flavorman.load('acme').lib.ANSWER)") == 42


def replacing(path, new, then=""):
    """Returns C that replaces a file during the trial, as a compiler that is still running would."""
    return at_load(f'rename("{new}", "{path}"); {then}')


@pytest.mark.parametrize("command", [["load", "acme"], ["run", "acme", "--", "true"]], ids=["load", "run"])
@pytest.mark.parametrize("which", ["the library", "a dependency", "a plugin"])
def test_a_custom_build_that_changes_during_its_trial_is_tried_again(machine, shop, tmp_path, which, command):
    (tree := tmp_path / "tree").mkdir()
    library, part, crash = tree / "libacme.so", tree / "libpart.so", at_load("abort()")
    if which == "the library":
        shutil.copy(shop.engine(source=replacing(library, shop.engine(source=crash))), library)
    else:
        shutil.copy(shop.library(part.name, replacing(part, shop.library(part.name, crash))), part)
        opens_it = "#include <dlfcn.h>" + at_load(f'dlopen("{part}", RTLD_NOW)')
        shutil.copy(shop.engine(source=opens_it) if which == "a plugin" else shop.engine(links=[part]), library)
    shop.build()
    assert "In a test process it crashed" in machine.run(*command, status=1, ACME_LIBRARY_PATH=library).stderr


def test_a_build_that_is_mended_during_a_trial_that_fails_is_used(machine, shop, tmp_path):
    library = tmp_path / "libacme.so"
    shutil.copy(shop.engine(source=replacing(library, shop.engine(version="2"), "abort()")), library)
    shop.build()
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=library)["version"] == "2"


def test_a_build_that_never_stops_changing_is_an_error(machine, shop, tmp_path):
    library = tmp_path / "libacme.so"
    shutil.copy(shop.engine(source="#include <utime.h>" + at_load(f'utime("{library}", 0)')), library)
    shop.build()
    assert "changes each time" in machine.error("load", "acme", code="load-failed", ACME_LIBRARY_PATH=library)


def test_a_build_that_changes_after_its_trial_is_not_opened(machine, shop):
    library, broken = shop.engine(), shop.engine(source=at_load("abort()"))
    shop.build()
    script = f"""
        import os, sys
        def before_the_receipt_is_saved(event, details):
            if event == "os.rename" and "receipts" in str(details[0]) and os.path.exists({str(broken)!r}):
                os.rename({str(broken)!r}, {str(library)!r})
        sys.addaudithook(before_the_receipt_is_saved)
        try: flavorman.load("acme")
        except flavorman.FlavormanError as error: show(error.code)"""
    assert machine.value(script, ACME_LIBRARY_PATH=library) == "bad-override"


def test_a_library_that_changes_while_a_new_node_asks_its_driver(machine, shop, unshare, no_real_driver, tmp_path):
    asked = tmp_path / "asked"
    driver = build_driver(tmp_path / "driver", "cu124/sm_80", INIT_MILLISECONDS=1500, INIT_LOG=f'"{asked}"')
    shop.build("cu124")
    machine.set(LD_LIBRARY_PATH=driver, ACME_LIBRARY_PATH=(library := shop.engine()))
    machine.run("load", "acme"), asked.unlink()
    broken = shop.engine(source=at_load("abort()"))
    with machine.start(*on_a_new_node(unshare), *COMMAND, "load", "acme") as node:
        wait_until(asked.exists)
        time.sleep(0.5)  # the files have been looked at by then
        broken.rename(library)
        assert "bad-override" in node.communicate()[1]


def test_a_warm_start_sees_a_driver_in_an_overlays_lower_layer(machine, shop, unshare, no_real_driver, tmp_path):
    """Two containers in turn can get one namespace's number. To make sure of that, they enter one namespace."""
    shop.build("cpu"), shop.build("cu124")
    for folder in ("top", "lower", "merged"):
        (tmp_path / folder).mkdir()
    machine.set(LD_LIBRARY_PATH=tmp_path / "merged")
    mount = f"mount -t overlay none -o lowerdir={tmp_path}/top:{tmp_path}/lower {tmp_path}/merged"
    if os.geteuid() or subprocess.run([*unshare, "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("overlays are not allowed here")
    start = """if True:
        import flavorman, sys
        listed = []
        sys.addaudithook(lambda event, details: event == "os.listdir" and listed.append(str(details[0])))
        flavor = flavorman.load("acme").flavor
        print(flavor, "flavorman._ground.starts" not in sys.modules, any(path.endswith("merged") for path in listed))"""

    with machine.start(*unshare, "sh", "-c", "echo; exec sleep 60") as namespace:
        namespace.stdout.readline()

        def container():
            script = f'{mount}; "$@"; "$@"; umount {tmp_path}/merged'
            enter = ["nsenter", "--mount", "--target", namespace.pid, "sh", "-ec", script, "-"]
            return machine.execute(*enter, sys.executable, "-c", start).stdout.splitlines()

        try:
            assert container()[1] == "cpu True False"  # within one container, it is warm and lists nothing
            assert container()[0] == "cpu True True"
            build_driver(tmp_path / "lower", "cu124/sm_80")
            assert container()[0].startswith("cu124")
        finally:
            namespace.kill()


def test_a_prune_between_a_download_and_its_lease_takes_nothing(machine, shop, driver, tmp_path):
    """The helper itself runs the prune, at the moment when it first opens the new entry."""
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, subprocess, sys
def prune_first(event, details):
    path = str(details[0]) if event == "open" else ""
    if "/entries/" in path and path.endswith("/used") and "-api" not in path and os.path.exists(path) and not done:
        done.append(subprocess.run({[*COMMAND, "cache", "prune", "--all"]!r}, capture_output=True, env={machine.env!r}))
        open({str(tmp_path / "pruned")!r}, "wb").write(done[0].stdout)
done = []
sys.addaudithook(prune_first)
""")
    shop.build("cpu"), shop.build("cu124"), driver("cu124/sm_80")
    report = machine.json("load", "acme", PYTHONPATH=tmp_path)
    assert (report["flavor"], codes(report)) == ("cu124", [])
    assert "These are in use, so they were kept: acme 1.0 cu124" in (tmp_path / "pruned").read_text()


def test_a_start_waits_for_its_lease_while_a_prune_looks_at_the_entry(machine, cached):
    script = "import flavorman, time; flavorman.load('acme'); print(flush=True); time.sleep(60)"
    with open(cached.parents[2] / "used") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        with machine.start(sys.executable, "-c", script) as job:
            try:
                wait_until(lambda: os.path.realpath(marker.name) in open_files_of(job))
                fcntl.flock(marker, fcntl.LOCK_UN)
                job.stdout.readline()
                with pytest.raises(BlockingIOError):
                    fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            finally:
                job.kill()


def open_files_of(process):
    return [os.path.realpath(entry) for entry in os.scandir(f"/proc/{process.pid}/fd")]


def test_an_entry_point_that_setuptools_adds_in_place_is_seen(machine, shop, tmp_path):
    shop.build()
    (site := tmp_path / "site/acme.egg-info").mkdir(parents=True)
    (site / "entry_points.txt").write_text("")
    machine.set(PYTHONPATH=site.parent).value("show(flavorman.load('acme').version)")
    (site / "entry_points.txt").write_text("[flavorman.engines]\nacme = absent_hooks\n")
    script = "try: flavorman.load('acme')\nexcept flavorman.FlavormanError as error: show(str(error))"
    assert "absent_hooks" in machine.value(script)


@pytest.mark.parametrize(
    ("record", "version"),
    [
        ("acme-2.5.dist-info/RECORD", "2.5"),
        ("conda-meta/acme-2.6-h0_0.json", "2.6"),
        ("acme_tools-2.5.dist-info/RECORD", None),
    ],
)
def test_a_version_that_the_engine_cannot_tell_comes_from_its_package(machine, shop, record, version):
    shop.document["api"] = {"declarations": "int acme_check(void);"}
    shop.build()
    library = shop.engine("lib/libacme.so")
    (listing := library.parents[1] / record).parent.mkdir()
    listing.write_text("lib/libacme.so\n")
    machine.set(ACME_LIBRARY_PATH=library)
    assert codes(machine.json("load", "acme")) == []
    if version:
        assert machine.json("load", "acme>2")["version"] == version
        machine.error("load", "acme<2", code="bad-override")
    else:
        assert "<2" in warning(machine.json("load", "acme<2"), "version-unknown")


def test_or_from_the_name_of_its_archive(machine, shop):
    shop.document["api"] = {"declarations": "int acme_check(void);"}
    shop.build()
    archive = shop.pack("acme-b7880-bin-ubuntu-x64.zip", {"libacme.so": shop.engine()})
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=archive)["version"] == "7880"
