import json
import os
import random
import signal
import sys
import threading
import time

import pytest
from support.machine import COMMAND, wait_until


@pytest.fixture
def archive(machine, shop, server):
    machine.set(FLAVORMAN_MIRROR=server.url)
    return shop.build(more={"lib/libpadding.so": random.Random(1).randbytes(2_000_000)})


def finish(processes):
    results = [process.communicate(timeout=120) for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), results


def held_mid_download(machine, server):
    """A fetch that has half its file, and the event that lets it go on."""
    arrived, go_on = threading.Event(), threading.Event()

    def half(handler):
        handler.serve(most=1_000_000)
        arrived.set()
        go_on.wait(60)
        handler.wfile.write(handler.data[1_000_000:])

    server.script = [half]
    process = machine.start(*COMMAND, "fetch", "acme")
    assert arrived.wait(60)
    return process, go_on


def test_a_large_library_is_inflated_while_it_arrives(machine, server, archive):
    def largest_library():
        written = [path for path in machine.cache.glob("v1/tmp/**/*") if path.is_file() and path.suffix != ".zip"]
        return max((path.stat().st_size for path in written), default=0)

    process, go_on = held_mid_download(machine, server)
    try:
        wait_until(lambda: largest_library() > 500_000)
    finally:
        go_on.set()
    finish([process])
    machine.run("cache", "verify")


def test_many_processes_download_once(machine, server, archive):
    server.always = lambda handler: (time.sleep(1), handler.serve())
    finish([machine.start(*COMMAND, "load", "acme") for _ in range(6)])
    assert len(server.requests) == 1


@pytest.mark.parametrize("flock", ["return 0", "errno = ENOLCK; return -1"], ids=["do nothing", "fail"])
def test_locks_that_do_not_work(machine, shop, server, archive, flock):
    shim = shop.library("libnolocks.so", f"#include <errno.h>\nint flock(int file, int how) {{ {flock}; }}")
    together = threading.Barrier(4)
    server.always = lambda handler: (together.wait(60), handler.serve())
    finish([machine.start(*COMMAND, "load", "acme", LD_PRELOAD=shim, FLAVORMAN_NETWORK_TIMEOUT=60) for _ in range(4)])
    assert (len(server.requests), len(machine.entries())) == (4, 1)
    machine.run("cache", "verify")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_stalled_holder_does_not_block_the_rest(machine, server, archive, fate):
    holder, _ = held_mid_download(machine, server)
    with holder:
        holder.send_signal(fate)
        if fate == signal.SIGKILL:
            holder.wait()
        machine.run("load", "acme", FLAVORMAN_NETWORK_TIMEOUT=1, timeout=60)
        assert len(list(machine.cache.glob("v1/tmp/*"))) == (fate == signal.SIGSTOP)
        holder.kill()


def test_ctrl_c_ends_a_download_quietly(machine, server, archive):
    process, _ = held_mid_download(machine, server)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=10)
    assert (process.returncode, len(errors.splitlines())) == (130, 1)


@pytest.mark.parametrize(
    "victim", ["files/lib/libacme.so", "files/lib/libpadding.so", "files/include/acme.h", "entry.json"]
)
@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 100)], ids=["deleted", "truncated"])
def test_damage_is_noticed_at_load_and_repaired(machine, server, archive, victim, harm):
    machine.run("load", "acme")
    harm(machine.entries()[0] / victim)
    machine.run("load", "acme")
    assert len(server.requests) == 2
    machine.run("cache", "verify")


def flip(path, offset):
    before, data = path.stat(), bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "victim", ["*/files/lib/libpadding.so", "*/files/include/acme.h", "*/entry.json", "*/files/tables.txt"]
)
def test_verify_finds_a_changed_byte_and_the_next_load_mends_it(machine, archive, victim):
    machine.run("load", "acme")
    flip(next((machine.cache / "v1/entries").glob(victim)), 150)
    assert len(machine.json("cache", "verify", status=1)["damaged"]) == 1
    machine.run("load", "acme", ACME_FLAVOR="cpu" if "tables" in victim or "json" in victim else None)
    machine.run("cache", "verify")


def test_a_changed_byte_that_fails_the_trial_is_repaired(machine, server, archive):
    machine.run("fetch", "acme")
    flip(machine.entries()[0] / "files/lib/libacme.so", 1)
    assert (machine.json("load", "acme")["warnings"], len(server.requests)) == ([], 2)


def on_a_mount(unshare, machine, options):
    machine.cache.mkdir()
    return [*unshare, "sh", "-ec", f'mount -t tmpfs -o {options} none {machine.cache}; exec "$@"', "-", *COMMAND]


def test_a_full_disk_is_seen_before_the_download(machine, server, archive, unshare):
    errors = machine.execute(*on_a_mount(unshare, machine, "size=1m"), "load", "acme", status=1).stderr
    assert all(words in errors for words in ("cache-error", "disk space", "FLAVORMAN_CACHE_DIR"))
    assert server.requests == []


def test_a_disk_that_fills_while_unpacking(machine, shop, unshare):
    shop.build(more={"lib/libzeros.so": bytes(5_000_000)})
    script = (
        '"$@" load acme || true; ls -A $FLAVORMAN_CACHE_DIR/v1/tmp; '
        'mount -o remount,size=20m $FLAVORMAN_CACHE_DIR; "$@" load acme'
    )
    prefix = on_a_mount(unshare, machine, "size=1m")[: -len(COMMAND)]
    result = machine.execute(*prefix, "sh", "-c", script, "-", *COMMAND)
    assert "No space left on device" in result.stderr and result.stdout.startswith("acme 1.0 cpu")


def test_a_noexec_mount_is_named(machine, archive, unshare):
    errors = machine.execute(*on_a_mount(unshare, machine, "noexec"), "load", "acme", status=1).stderr
    assert "noexec" in errors and "FLAVORMAN_CACHE_DIR" in errors


def test_a_cache_that_is_a_file(machine, archive):
    machine.cache.touch()
    assert "FLAVORMAN_CACHE_DIR" in machine.error("load", "acme", code="cache-error")


def test_permissions_follow_the_umask(machine, archive):
    machine.execute("sh", "-c", 'umask 002; exec "$@"', "-", *COMMAND, "fetch", "acme")
    assert {path.stat().st_mode & 0o666 for path in machine.cache.rglob("*")} == {0o664}


def builds(document, key):
    return sorted(entry["version"] for entry in document[key] if entry["kind"] == "build")


def test_list_and_prune_by_age(machine, shop):
    for version in ("1.0", "2.0", "3.0"):
        shop.build(version=version)
    for command, engine in (("fetch", "acme==1"), ("load", "acme==2"), ("load", "acme==3")):
        machine.run(command, engine)
    for entry in machine.entries():
        os.utime(entry / "used", (0, 0))
    machine.run("load", "acme==3")
    listed = [entry for entry in machine.json("cache", "list")["entries"] if entry["kind"] == "build"]
    assert [entry["last_used"].startswith("1970") for entry in listed] == [True, True, False]
    assert all(entry["size"] > 10_000 for entry in listed)

    assert builds(machine.json("cache", "prune", "--older-than", "30d", "--dry-run"), "removed") == ["2.0"]
    assert (
        builds(machine.json("cache", "prune"), "removed")
        == builds(machine.json("cache", "prune", "other"), "removed")
        == []
    )
    assert len(machine.entries()) == 3
    assert builds(machine.json("cache", "prune", "--older-than", "30d"), "removed") == ["2.0"]
    assert builds(machine.json("cache", "prune", "ACME"), "removed") == ["1.0", "3.0"]


def test_prune_deletes_nothing_that_flavorman_did_not_make(machine, archive, tmp_path):
    machine.run("load", "acme")
    theirs = [
        machine.cache / place / "mine" / "thesis.tex"
        for place in ("", "v1", "v1/entries", "v1/tmp", "v1/locks", "v1/receipts")
    ]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.touch()
    (machine.cache / "v1/entries" / ("a" * 32)).symlink_to(theirs[0].parent)
    assert builds(machine.json("cache", "prune", "--all"), "removed") == ["1.0"]
    assert all(path.exists() for path in theirs)


@pytest.mark.parametrize("is_warm", [False, True])
def test_prune_spares_what_a_running_process_may_yet_open(machine, shop, is_warm):
    shop.build(needs=["libdevice.10.bc"])
    shop.enter("runtime", shop.pack("data.zip", {"libdevice.10.bc": b"x"}), provides=["libdevice.10.bc"])
    script = "import flavorman, os, time; flavorman.load('acme'); print(flush=True); time.sleep(int(os.environ['NAP']))"
    if is_warm:
        machine.python(script, NAP=0)
    with machine.start(sys.executable, "-c", script, NAP=60) as user:
        user.stdout.readline()
        assert sorted(
            entry["kind"] for entry in machine.json("cache", "prune", "--all")["in_use"] if entry["kind"] != "bindings"
        ) == ["build", "runtime"]
        user.kill()
    machine.run("cache", "prune", "--all")
    assert machine.entries() == []


def test_prune_spares_a_download_and_clears_an_abandoned_one(machine, server, archive):
    victim, _ = held_mid_download(machine, server)
    victim.kill(), victim.communicate()
    assert len(machine.json("cache", "prune")["abandoned"]) == 1
    process, go_on = held_mid_download(machine, server)
    assert machine.json("cache", "prune", "--all")["abandoned"] == []
    go_on.set()
    finish([process])


def test_another_nodes_folder_is_abandoned_only_once_it_is_idle(machine):
    (folder := machine.cache / "v1/tmp/flavorman-00000000-1-00000000").mkdir(parents=True)
    assert machine.json("cache", "prune")["abandoned"] == []
    os.utime(folder, (0, 0))
    assert json.loads(machine.run("cache", "prune", "--json").stdout)["abandoned"] == [str(folder)]
    assert not folder.exists()
