"""Tests loading on a cluster's nodes, which may have no network or no writable folder."""

import os
import shlex

import pytest
from support.machine import Machine, codes, warning
from support.server import Server


@pytest.fixture
def releases(shop):
    shop.build("cpu", "2.0")
    shop.build("cu124", "2.0", sass=["sm_80"])
    shop.build("cu124", "1.0", sass=["sm_60", "sm_80"])


def test_login_node_then_offline_nodes(machine, shop, server, releases, driver, tmp_path):
    nodes = {sm: driver(f"cu124/{sm}", sm) for sm in ("sm_61", "sm_80")}
    for sm, folder in nodes.items():
        (tmp_path / f"{sm}.json").write_text(machine.run("detect", "--json", LD_LIBRARY_PATH=folder).stdout)
    machine.set(LD_LIBRARY_PATH=None, FLAVORMAN_MIRROR=server.url)
    report = machine.json("fetch", "acme", "--host", tmp_path / "sm_61.json", "--host", tmp_path / "sm_80.json")
    assert "Version 1.0 suits them all" in warning(report, "versions-differ")

    loaded = [machine.json("load", "acme", LD_LIBRARY_PATH=folder, FLAVORMAN_OFFLINE="on") for folder in nodes.values()]
    assert [(each["version"], each["gpus"], each["warnings"]) for each in loaded] == [
        ("1.0", [0], []),
        ("2.0", [0], []),
    ]
    assert len(server.requests) == 2


def test_the_offline_error_gives_a_command_that_cures_it(machine, server, releases, driver):
    driver("cu124/sm_61")
    machine.set(FLAVORMAN_MIRROR=server.url)
    message = machine.error("load", "acme", code="unavailable", FLAVORMAN_OFFLINE=1)
    command = message.rpartition("run: flavorman ")[2]
    assert (command, server.requests) == ("fetch acme==1.0 --host cu124/sm_61", [])
    assert command in machine.value("""
        try: flavorman.load("acme", download=False)
        except flavorman.FlavormanError as error: show(error.message)""")
    machine.run(*shlex.split(command), LD_LIBRARY_PATH=None)
    assert machine.json("load", "acme", FLAVORMAN_OFFLINE=1)["gpus"] == [0]


def test_offline_with_only_the_cpu_build_is_not_silent(machine, server, releases, driver):
    machine.set(FLAVORMAN_MIRROR=server.url)
    machine.run("fetch", "acme", "--host", "cpu")
    driver("cu124/sm_80")
    report = machine.json("load", "acme", FLAVORMAN_OFFLINE=1)
    assert codes(report) == ["cpu-fallback"]
    assert "flavorman fetch acme==2.0 --host cu124/sm_80" in warning(report, "cpu-fallback")


def test_a_mirror(machine, releases, driver, tmp_path):
    mirror = tmp_path / "my mirror"
    machine.run("fetch", "acme", "--host", "cu124/sm_80", "--all", "--to", mirror)
    assert sorted(os.listdir(mirror)) == [
        "acme-2.0-cpu.zip",
        "acme-2.0-cu124.zip",
        "acme.toml",
        "flavorman-mirror.json",
    ]
    assert machine.entries() == []
    (mirror / "acme-2.0-cpu.zip").write_bytes(b"damaged")
    assert [each["present"] for each in machine.json("fetch", "acme", "--host", "cpu", "--to", mirror)["files"]] == [
        False
    ]

    elsewhere = Machine(tmp_path / "elsewhere").set(
        FLAVORMAN_MANIFEST_PATH=mirror, LD_LIBRARY_PATH=driver("cu124/sm_80")
    )
    assert elsewhere.json("load", "acme", "--flavor", "cpu", FLAVORMAN_OFFLINE=1)["version"] == "2.0"
    with Server(mirror) as server:
        assert elsewhere.json("load", "acme", FLAVORMAN_MIRROR=server.url)["flavor"] == "cu124"
        assert len(server.requests) == 1


NO_COMPILING = """
    import logging
    steps = []
    logger = logging.getLogger("flavorman"); logger.setLevel("INFO"); logger.addFilter(steps.append)
    path = flavorman.load("acme", download=False).path
    show([path, any("binding the C API" in step.getMessage() for step in steps)])"""


def test_a_moved_cache(machine, shop, tmp_path):
    shop.build()
    machine.run("load", "acme")
    moved = machine.cache.rename(tmp_path / "moved")
    path, compiled = machine.value(NO_COMPILING, FLAVORMAN_CACHE_DIR=moved)
    assert path.startswith(str(moved)) and not compiled


def test_a_shared_cache_is_read_and_never_written(machine, shop, tmp_path):
    shop.build()
    machine.run("fetch", "acme")
    os.utime(machine.entries()[0] / "used", (0, 0))

    def state():
        return {path: path.stat().st_mtime_ns for path in machine.cache.rglob("*")}

    before = state()
    machine.set(FLAVORMAN_SHARED_CACHE=f"/no/such:{machine.cache}", FLAVORMAN_CACHE_DIR=tmp_path / "own")
    for _ in range(2):
        path, compiled = machine.value(NO_COMPILING)
        assert path.startswith(str(machine.cache)) and not compiled
    machine.run("cache", "prune", "--all")
    assert state() == before


@pytest.mark.parametrize("variable", ["FLAVORMAN_CACHE_DIR", "FLAVORMAN_SHARED_CACHE"])
def test_no_writable_folder_no_home_and_no_passwd_entry(machine, shop, unshare, variable):
    shop.build()
    machine.run("fetch", "acme")
    script = """
        mount --bind /dev/null /etc/passwd
        for place in $(awk '$3 !~ /proc|sysfs|cgroup|devpts/ {print $2}' /proc/mounts); do
            mount -o remount,bind,ro $place 2>/dev/null || true
        done
        if touch $TMPDIR/x 2>/dev/null; then exit 9; fi
        exec "$@" """
    variables = {"HOME": None, "FLAVORMAN_CACHE_DIR": None} | {variable: machine.cache}
    path, compiled = machine.value(NO_COMPILING, prefix=[*unshare, "sh", "-ec", script, "-"], **variables)
    assert path.startswith(str(machine.cache)) and not compiled
