"""No command loses or changes a user's file in silence."""

import os
import stat
import sys
import threading

import pytest
import tomlkit
from support.machine import COMMAND, codes, warning
from support.server import Server

from flavorman._ground.base import saving
from flavorman._ground.base.saving import save_file

LOCK = ["lock", "acme", "--host", "cpu"]


def all_at_once(machine, commands):
    processes = [machine.start(*COMMAND, *command) for command in commands]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * len(commands)


def test_engines_that_are_locked_at_the_same_time_are_all_in_the_lock(machine, shop):
    shop.build()
    names = [f"engine{number}" for number in range(6)]
    for name in names:
        (shop.folder / f"{name}.toml").write_text(tomlkit.dumps(shop.document | {"name": name}))
    all_at_once(machine, [["lock", name, "--host", "cpu"] for name in names])
    lock = tomlkit.parse((machine.work / "flavorman.lock").read_text())
    assert [engine["name"] for engine in lock["engine"]] == names
    assert os.listdir(machine.work) == ["flavorman.lock"]


def test_builds_that_are_added_at_the_same_time_are_all_in_the_manifest(machine, shop):
    archives = [shop.build(version=f"{number}.0") for number in range(6)]
    all_at_once(machine, [["manifest", "add", "acme.toml", archive] for archive in archives])
    assert machine.json("manifest", "check", "acme.toml")["verified"] == 6


def test_no_increment_of_many_threads_is_lost(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def count():
        for _ in range(20):
            save_file(str(path), lambda: str(int(path.read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(8)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert path.read_text() == "160"


def test_a_turn_that_a_killed_process_left_behind_is_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_SECONDS_UNTIL_ABANDONED", 0.1)
    (folder := tmp_path / "folder").joinpath(".file.saving").mkdir(parents=True)
    save_file(str(folder / "file"), "new")
    assert [path.read_text() for path in folder.iterdir()] == ["new"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_keeps_its_encoding_line_endings_mode_and_link(machine, shop, encoding):
    real, link = machine.work / "real.toml", machine.work / "acme.toml"
    real.write_bytes(start := 'schema = 1\r\nname = "acme" # é\r\n'.encode(encoding))
    real.chmod(0o640), link.symlink_to(real)
    machine.run("manifest", "add", link, shop.build())
    text = real.read_bytes().decode(encoding)
    assert real.read_bytes().startswith(start) and "[[build]]" in text and text.count("\n") == text.count("\r\n")
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640


@pytest.mark.parametrize("command", [LOCK, ["stubs", "acme"]], ids=["lock", "stubs"])
def test_a_pipe_is_written_to_and_not_replaced(machine, shop, command):
    shop.build()
    machine.run(*command, "-o", "file"), os.mkfifo(pipe := machine.work / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        machine.run(*command, "-o", pipe)
        assert reader.read() == (machine.work / "file").read_text() and pipe.is_fifo()


def test_standard_output_gets_the_lock_alone_after_what_it_has(machine, shop):
    shop.build()
    machine.run(*LOCK)
    machine.execute("sh", "-ec", 'echo earlier > log; "$@" >> log', "-", *COMMAND, *LOCK, "-o", "/dev/stdout")
    assert (machine.work / "log").read_text() == "earlier\n" + (machine.work / "flavorman.lock").read_text()


def test_stubs_replace_only_stubs(machine, shop):
    shop.build()
    (own := machine.work / "__init__.py").write_text("answer = 42\n")
    assert "left as it is" in machine.run("stubs", "acme", "-o", own, status=1).stderr
    assert own.read_text() == "answer = 42\n"
    (old := machine.work / "typed.py").write_text(machine.run("stubs", "acme").stdout + "# out of date\n")
    machine.run("stubs", "acme", "-o", old)
    assert "out of date" not in old.read_text()


def test_a_read_only_file_is_not_replaced(machine, shop, unshare):
    shop.build()
    (lock := machine.work / "flavorman.lock").touch(0o444)
    as_a_user = ["unshare", "--user"] if os.geteuid() == 0 else []  # in which root has no rights over files
    result = machine.execute(*as_a_user, sys.executable, "-m", "flavorman", *LOCK, status=1)
    assert "read-only" in result.stderr and lock.read_text() == ""


def test_a_lock_keeps_its_comments(machine, shop):
    shop.document["api"]["declarations"] = "#define ANSWER 42\n#define OTHER 7\n"
    shop.build()
    machine.run(*LOCK)
    text = (lock := machine.work / "flavorman.lock").read_text().replace('"cpu"', '"cpu" # Reviewed.')
    lock.write_text(text), machine.run(*LOCK)
    assert lock.read_text() == text
    machine.run("lock", "xgboost", "--host", "cpu")
    assert lock.read_text().splitlines()[1:3] == ["# Reviewed.", "schema = 1"]


@pytest.mark.parametrize("source", ["int rebuilt;", "char larger[9999] = {1, 2, 3};"])
def test_a_mirror_keeps_the_bytes_that_a_lock_names(machine, shop, source):
    shop.build()
    machine.run(*LOCK), machine.run("fetch", "acme", "--to", "mirror")
    locked = shop.document["build"].pop()["sha256"]
    shop.build(source=source)
    machine.run("fetch", "acme", "--to", "mirror")
    with Server(machine.work / "mirror") as server:
        server.always = lambda request: request.reply(body=(server.folder / request.path[1:]).read_bytes())
        for mirror in (machine.work / "mirror", server.url):
            machine.set(FLAVORMAN_MIRROR=mirror, FLAVORMAN_CACHE_DIR=shop.scratch())
            reports = [machine.json("load", "acme", *lock) for lock in (["--lock", "flavorman.lock"], [])]
            assert [each["artifacts"][0]["sha256"] for each in reports] == [locked, shop.document["build"][0]["sha256"]]


@pytest.mark.parametrize("kind", ["build", "runtime"])
def test_a_lock_keeps_the_bytes_that_a_publisher_has_swapped_until_it_is_told(machine, shop, kind):
    shop.runtime("dep.zip", shop.library("libdep.so.1")), shop.build(needs=["libdep.so.1"])
    machine.run(*LOCK)
    before = (lock := machine.work / "flavorman.lock").read_text()
    shop.document[kind][0]["sha256"], file = "f" * 64, shop.document[kind][0]["file"]
    shop.save()
    assert file in warning(machine.json(*LOCK), "files-differ") and lock.read_text() == before
    assert f"{file} has changed" in warning(machine.json("lock", "acme==1.0", "--host", "cpu"), "files-differ")
    assert "f" * 64 in lock.read_text() and codes(machine.json(*LOCK)) == []


def test_a_change_of_a_locks_api_is_told(machine, shop):
    shop.build()
    machine.run(*LOCK)
    shop.document["api"]["declarations"] = "int acme_dot(void);"
    shop.save()
    assert "its C API has changed" in warning(machine.json(*LOCK), "files-differ")
