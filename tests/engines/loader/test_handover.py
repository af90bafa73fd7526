"""`env` and `run`."""

import json
import signal
import sys

import pytest
from support.machine import COMMAND

from flavorman._cli.commands.env import _powershell

OWN_LOADER = [
    sys.executable,
    "-c",
    "import ctypes, os; print(ctypes.CDLL(os.environ['ACME_LIBRARY_PATH']).acme_check())",
]


@pytest.fixture
def releases(shop, driver):
    runtime = shop.library("libcudart.so.12")
    shop.runtime("cudart.zip", runtime, cuda="12.9")
    for version in ("1.0", "2.0"):
        shop.build("cpu", version)
        shop.build("cu124", version, links=[runtime], needs=["libcudart.so.12"], sass=["sm_80"], env={"ACME_GPU": "1"})
    return driver("cu124/sm_80")


def test_run_hands_over_the_library_and_its_runtimes(machine, releases):
    assert machine.run("run", "acme", "--", *OWN_LOADER).stdout == "0\n"


def test_env_is_quoted_for_any_path(machine, releases):
    machine.set(FLAVORMAN_CACHE_DIR=machine.folder / 'it\'s "a" `caché` $(x) \\ *\n!')
    script = machine.run("env", "acme").stdout
    assert machine.execute("sh", "-c", script + 'exec "$@"', "-", *OWN_LOADER).stdout == "0\n"


def test_powershell_quoting():
    assert _powershell("A", "it's $x `y") == "$env:A = 'it''s $x `y'"
    assert _powershell("A", "\u2019a\U0001f600") == "$env:A = '' + [char]0x2019 + 'a' + [char]0xd83d + [char]0xde00"


def test_env_twice_is_env_once(machine, releases):
    once = machine.json("env", "acme")["variables"]
    assert machine.json("env", "acme", **once)["variables"] == once


def test_a_job_repeats_the_request_on_its_own_node(machine, releases, driver):
    exported = machine.json("env", "acme<2", CUDA_VISIBLE_DEVICES="")["variables"]
    report = machine.json("load", "acme", **exported)
    assert (report["version"], report["flavor"], report["source"]) == ("1.0", "cu124", "cache")
    forced = machine.json("env", "acme", "--flavor", "cpu")["variables"]
    assert machine.json("load", "acme", ACME_FLAVOR="cu124", **forced)["flavor"] == "cpu"


def test_what_was_set_for_the_parents_build_is_not_the_machines_or_the_users(machine, releases):
    machine.set(**machine.json("env", "acme")["variables"])
    assert not any(str(machine.cache) in library["path"] for library in machine.json("detect")["libraries"])
    assert machine.json("env", "acme", CUDA_VISIBLE_DEVICES="")["variables"]["ACME_GPU"] is None


def test_the_users_own_override_is_repeated(machine, shop, releases):
    custom, later = shop.engine(version="7"), shop.engine(version="8")
    exported = machine.json("env", "acme", ACME_LIBRARY_PATH=custom.parent)["variables"]
    assert exported["ACME_LIBRARY_PATH"] == str(custom)
    assert machine.json("load", "acme", **exported)["source"] == "ACME_LIBRARY_PATH"
    assert machine.json("load", "acme", **exported | {"ACME_LIBRARY_PATH": later})["version"] == "8"


def test_run_passes_on_arguments_status_and_signals(machine, shop):
    shop.build()
    echo = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"]
    assert json.loads(machine.run("run", "acme", "--", *echo, "--", "--flavor", "a b", status=7).stdout) == [
        "--",
        "--flavor",
        "a b",
    ]
    machine.run("run", "acme", "--", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "no-such-program" in machine.run("run", "acme", "--", "no-such-program", status=127).stderr
    machine.run("run", "acme", status=2)
    with machine.start(
        *COMMAND, "run", "acme", "--", "sh", "-c", "trap 'exit 9' TERM; echo; while sleep 0.1; do :; done"
    ) as job:
        job.stdout.readline()
        assert len(machine.json("cache", "prune", "--all")["in_use"]) >= 1
        job.terminate()
        assert job.wait(10) == 9
