"""Whatever stops an install, and whenever, every byte of the environment comes back."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support.machine import COMMAND, codes, squeezed, wait_until
from support.server import Handler, Server
from support.site import files_under, told

HOST = "cu130/sm_61"
BUILD = "import xgboost, helper; print(xgboost.BUILD, helper.VERSION)"

# Runs the command, and sends itself a signal just before its Nth change to the environment.
STOPPED = """
import os, sys
from flavorman._cli.main import main

prefix, number, moment, *sys.argv[1:] = sys.argv[1:]
seen = []

def watch(event, details):
    changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
    if (changes or (event == "open" and details[2] & os.O_CREAT)) and str(details[0]).startswith(prefix):
        seen.append(f"{event} {details[0]}")
        if moment == str(len(seen)) or (not moment.isdigit() and seen[-1].endswith(moment)):
            os.kill(os.getpid(), int(number))

sys.addaudithook(watch)
status = main()
print(len(seen))
sys.exit(status)
"""


def stopped(site, number, moment, *words, status):
    """`moment` is the number of a change, or the end of the path that it is made to."""
    words = words or ("xgboost", "--host", HOST)
    command = [site.prefix, int(number), moment, "install", *words, "--yes", "--python", site.python]
    return site.machine.execute(sys.executable, "-c", STOPPED, *command, status=status)


def start(site):
    command = [*COMMAND, "install", "xgboost", "--host", HOST, "--yes", "--python", str(site.python)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=site.machine.env, start_new_session=True, **pipes)


def undo_if_asked_to(site):
    if any((site.folder / ".flavorman").glob("[0-9]*")):
        assert site.undo()["undone"]
    return {path: facts for path, facts in site.files().items() if ".flavorman" not in path}


@pytest.fixture
def index(site, wheels):
    """Serves the wheels as an index does, each with its metadata beside it."""

    def answer(request):
        name = request.path.strip("/").rpartition("/")[2]
        if name.endswith(".whl"):
            return server.for_a_wheel(request)
        links = [f'<a href="/{each.name}">a</a>' for each in wheels.folder.glob(f"{name.replace('-', '_')}-*.whl")]
        request.reply(body=f"<!DOCTYPE html>{''.join(links)}".encode(), Content_Type="text/html")

    with Server(wheels.folder) as server:
        server.always, server.for_a_wheel = answer, Handler.serve
        site.machine.set(PIP_NO_INDEX=None, PIP_FIND_LINKS=None, PIP_INDEX_URL=f"{server.url}/simple")
        site.machine.set(PIP_EXTRA_INDEX_URL=None, PIP_NO_CACHE_DIR=1, PIP_RETRIES=0)
        yield server


@pytest.mark.parametrize("has_uv", [False, True])
def test_an_install_and_its_undo_with_no_index(on_the_cpu, wheels, has_uv):
    site = on_the_cpu.with_uv() if has_uv else on_the_cpu
    before = site.files()
    site.install(HOST, "xgboost", "--yes")
    assert site.output(BUILD) == "xgboost 2"
    assert site.machine.execute(site.prefix / "bin/xgb", status=1).stderr == "XGBOOST\n"
    assert not (site.folder / "xgboost/cpu").exists() and not (site.folder / "shared/old.py").exists()
    assert (site.folder / "shared/__init__.py").exists() and (site.folder / "xgboost/my notes.txt").exists()
    site.machine.run("cache", "prune", "--all")
    shutil.rmtree(wheels.folder)
    assert site.undo()["restored"] == ["helper 1", "xgboost-cpu 3.2.0"]
    assert site.files() == before
    assert site.undo(status=1)["error"]["code"] == "nothing-to-undo"


@pytest.mark.parametrize("seed", range(3))
def test_killed_at_random_moments_and_so_is_the_undo(on_the_cpu, seed):
    site, before, chance = on_the_cpu.with_uv(), on_the_cpu.files(), random.Random(seed)
    changes = int(stopped(site, 0, 0, status=0).stdout.splitlines()[-1])
    changes_to_undo = int(stopped(site, 0, 0, "--undo", status=0).stdout.splitlines()[-1])
    moments = range(1, changes) if os.environ.get("EVERY_MOMENT") else chance.sample(range(1, changes), 5)
    for moment in moments:
        stopped(site, signal.SIGKILL, moment, status=-signal.SIGKILL)
        if any(site.folder.glob(".flavorman/*/placed")):
            stopped(site, signal.SIGKILL, chance.randrange(1, changes_to_undo // 2), "--undo", status=-signal.SIGKILL)
        assert undo_if_asked_to(site) == before, f"killed before change {moment}"


def test_killed_with_its_installer_at_random_times(on_the_cpu):
    site, before, chance = on_the_cpu, on_the_cpu.files(), random.Random(25)
    for _ in range(3):
        with start(site) as child:
            wait_until((site.folder / ".flavorman/1").exists)
            time.sleep(chance.uniform(0, 1.5))
            os.killpg(child.pid, signal.SIGKILL)
        assert undo_if_asked_to(site) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_puts_everything_back_at_once(on_the_cpu, number):
    site, before = on_the_cpu.with_uv(), on_the_cpu.files()
    said = stopped(site, number, "/helper.py", status=1).stderr  # The rollback touches this path again.
    assert "interrupted. Everything has been put back" in said and site.files() == before


def test_every_command_tells_of_an_install_that_was_cut_off(on_the_cpu):
    site = on_the_cpu.with_uv()
    stopped(site, signal.SIGKILL, "placed", status=-signal.SIGKILL)
    assert site.installed() == {"bystander": "1"}
    assert codes(site.machine.json("check", "--python", site.python, status=1)) == ["install-unfinished"]
    findings = site.machine.json("doctor", "--python", site.python, status=1)["findings"]
    assert "install-unfinished" in [each["code"] for each in findings]
    assert site.fix(HOST, status=1)["error"]["code"] == "install-unfinished"
    message = site.install(HOST, "xgboost", "--yes", status=1)["error"]["message"]
    site.machine.execute("sh", "-c", message.split("`")[1])
    assert site.output(BUILD) == "xgboost-cpu 1"


def test_undo_after_a_kill_during_the_download_leaves_the_install_before_it(on_the_cpu, wheels):
    site = on_the_cpu.with_uv()
    site.install(HOST, "xgboost", "--yes")
    wheels.torch("2.7.1", None)
    stopped(site, signal.SIGKILL, "new", "torch==2.7.1", "--host", HOST, status=-signal.SIGKILL)
    assert site.undo()["restored"] == [] and site.output(BUILD) == "xgboost 2"
    assert site.undo()["undone"] and site.output(BUILD) == "xgboost-cpu 1"


def test_an_install_is_kept_until_a_later_one_replaces_a_package(on_the_cpu, wheels):
    site, before = on_the_cpu.with_uv(), on_the_cpu.files()
    wheels.onnxruntime("1.25.0"), wheels.onnxruntime("1.26.0")
    site.install(HOST, "xgboost", "--yes")
    site.install("cpu", "onnxruntime==1.25.0", "--yes")
    assert site.undo()["undone"] and site.undo()["undone"] and site.files() == before

    site.install(HOST, "xgboost", "--yes")
    site.install("cpu", "onnxruntime==1.25.0", "--yes")
    site.install("cpu", "onnxruntime==1.26.0", "--yes")
    assert os.listdir(site.folder / ".flavorman") == ["3"]


def test_undo_refuses_to_remove_another_build_of_the_same_version(on_the_cpu, wheels, tmp_path):
    site = on_the_cpu.with_uv()
    site.install(HOST, "xgboost", "--yes")
    after = site.add(
        wheels.wheel("xgboost", "3.2.0", {"xgboost/__init__.py": "BUILD = 'mine'"}, folder=tmp_path)
    ).files()
    assert "xgboost 3.2.0 has been installed over it" in site.undo(status=1)["error"]["message"]
    assert site.files() == after


def test_undo_keeps_a_file_that_was_changed_by_hand(on_the_cpu):
    site, library = on_the_cpu.with_uv(), on_the_cpu.folder / "xgboost/lib/libxgboost.so"
    site.install(HOST, "xgboost", "--yes")
    library.write_text("my own build")
    assert (
        site.machine.run("install", "--undo", "--python", site.python, status=1)
        and library.read_text() == "my own build"
    )
    assert codes(site.undo()) == ["files-differ"] and site.output(BUILD) == "xgboost-cpu 1"
    assert library.with_name("libxgboost.so.before-undo").read_text() == "my own build"


@pytest.mark.parametrize("has_uv", [False, True])
def test_a_dependency_stays_in_the_range_that_another_package_requires(on_the_cpu, wheels, has_uv):
    site = on_the_cpu.with_uv() if has_uv else on_the_cpu
    wheels.wheel("helper", "3", {"helper.py": "VERSION = 3"})
    before = site.add(wheels.wheel("legacy", "1", requires=["helper<2"])).files()
    assert "legacy requires helper<2" in site.fix(HOST, status=1)["error"]["message"] and site.files() == before

    site.add(wheels.wheel("legacy", "1", requires=["helper<3; python_version > '3'", "xgboost-cpu"]))
    result = site.machine.run("check", site.prefix, "--fix", "--yes", "--host", HOST)
    assert site.output(BUILD) == "xgboost 2" and "legacy 1 requires xgboost-cpu by name" in squeezed(result.stderr)
    assert "move helper from 1 to 2" in result.stdout and f"--undo --python '{site.python}'" in result.stdout


def test_the_fixs_command_can_be_run_twice(on_the_cpu):
    report = on_the_cpu.with_uv().check(HOST, status=1)["xgboost-cpu"]
    on_the_cpu.paste(report, then=report["fix"]["command"])
    assert on_the_cpu.output(BUILD) == "xgboost 2"


def test_a_copy_that_hides_an_installed_package(on_the_cpu, tmp_path):
    on_the_cpu.with_uv().install(HOST, "xgboost", "--yes")
    (tmp_path / "first/xgboost").mkdir(parents=True)
    (tmp_path / "first/xgboost/__init__.py").touch()
    on_the_cpu.machine.set(PYTHONPATH=tmp_path / "first")
    assert told(on_the_cpu.check(HOST)["xgboost"]) == ("unknown", ["library-shadowed"])
    assert "first/xgboost" in on_the_cpu.install(HOST, "xgboost", "--yes", status=1)["error"]["message"]


def test_undo_clears_the_downloads_of_an_install_that_was_killed(on_the_cpu, index, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    on_the_cpu.machine.set(TMPDIR=temporary)
    killed = []
    index.for_a_wheel = lambda request: wait_until(lambda: killed)
    with start(on_the_cpu) as install:
        wait_until(lambda: any(each.path.endswith(".whl") for each in index.requests))
        killed.append(os.killpg(install.pid, signal.SIGKILL))
    assert os.listdir(temporary) and on_the_cpu.undo()["undone"] and not os.listdir(temporary)


def test_each_wheel_comes_once(on_the_cpu, index):
    on_the_cpu.install(HOST, "xgboost", "--yes")
    got = sorted(each.path.partition("-")[0] for each in index.requests if each.path.endswith(".whl"))
    assert got == ["/helper", "/nvidia_nccl_cu12", "/xgboost"]


def test_a_download_that_fails_changes_nothing_and_blames_no_release(on_the_cpu, index):
    before = on_the_cpu.files()
    index.for_a_wheel = lambda request: request.reply(403) if "nccl" in request.path else request.serve()
    document = on_the_cpu.install(HOST, "xgboost", "--yes", status=1)
    assert (document["error"]["code"], codes(document)) == ("unavailable", [])
    assert "403" in document["error"]["message"] and on_the_cpu.files() == before


def test_two_installs_take_turns(on_the_cpu, index):
    waited = []
    index.for_a_wheel = lambda request: (wait_until(lambda: waited), request.serve())
    with start(on_the_cpu) as first:
        wait_until(lambda: any(each.path.endswith(".whl") for each in index.requests))
        with start(on_the_cpu) as second:
            waited.append(next(line for line in second.stdout if "Waiting" in line))
            said = [each.communicate()[0] for each in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), said
    assert on_the_cpu.undo()["undone"] and on_the_cpu.output(BUILD) == "xgboost-cpu 1"


def test_a_full_disk(on_the_cpu, wheels, unshare, tmp_path):
    site = on_the_cpu
    wheels.wheel("helper", "3", {"large": "x" * (3 << 20)})
    script = 'mount -t tmpfs -o size=2m x "$1" && cp -a "$2/." "$1"; "${@:3}"; diff -r "$1" "$2" >&2'
    site.machine.prefix = [
        *unshare,
        "bash",
        "-c",
        script,
        "-",
        site.folder,
        shutil.copytree(site.folder, tmp_path / "c"),
    ]
    document = site.install(HOST, "xgboost", "--yes")
    assert "not enough disk space" in document["error"]["message"] and codes(document) == ["disk-space"]


def test_in_a_containers_layers_where_no_folder_can_be_renamed(on_the_cpu, unshare, tmp_path):
    site, before = on_the_cpu.with_uv(), files_under(on_the_cpu.folder)
    script = """
        mkdir layers; mount -t tmpfs x layers; mkdir layers/upper layers/work; mv "$1" layers/lower; mkdir "$1"
        mount -t overlay x -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work,redirect_dir=nofollow "$1"
        "${@:3}" xgboost --host cu130/sm_61 >&2; test -e "$1/xgboost/include/4.h"; "${@:3}" --undo >&2; cp -a "$1" "$2"
    """
    command = [*COMMAND, "install", "--yes", "--python", site.python]
    site.machine.execute(*unshare, "bash", "-ec", script, "-", site.folder, tmp_path / "after", *command)
    assert files_under(tmp_path / "after") == before and not (site.prefix / "bin/xgb").exists()


def test_a_file_of_the_users_that_is_in_the_way(on_the_cpu):
    (on_the_cpu.folder / "nvidia").write_text("mine")
    before = on_the_cpu.with_uv().files()
    assert "nvidia is in the way" in on_the_cpu.install(HOST, "xgboost", "--yes", status=1)["error"]["message"]
    assert on_the_cpu.files() == before


def test_a_record_cannot_reach_outside_the_environment(on_the_cpu, tmp_path):
    (precious := tmp_path / "precious").write_text("mine")
    with (on_the_cpu.folder / "helper-1.dist-info/RECORD").open("a") as record:
        record.write(f"{precious},,\n../../../../precious,,\n../../../bin,,\n")
    on_the_cpu.with_uv().install(HOST, "xgboost", "--yes")
    assert precious.exists() and on_the_cpu.output(BUILD) == "xgboost 2"


def test_undo_keeps_what_has_come_since_and_refuses_to_mix_installs(on_the_cpu, wheels):
    site = on_the_cpu.with_uv()
    site.install(HOST, "xgboost", "--yes")
    site.add(
        wheels.nvidia("cudnn", 12, "9.1", "libcudnn.so.9"),
        wheels.wheel("user", "1", requires=["xgboost; sys_platform == 'linux'"]),
    )
    (site.folder / "xgboost/include/mine.h").write_text("mine")
    after = site.add(wheels.wheel("rival", "1", {"helper.py": "VERSION = 9"})).files()
    assert "rival 1 has been installed over it" in site.undo(status=1)["error"]["message"] and site.files() == after
    shutil.rmtree(site.folder / "rival-1.dist-info")
    assert "user 1 has been installed since, and requires xgboost" in site.undo()["warnings"][0]["message"]
    assert (site.folder / "nvidia/cudnn/lib/libcudnn.so.9").exists() and not (site.folder / "nvidia/nccl").exists()
    assert os.listdir(site.folder / "xgboost/include") == ["mine.h"]


def test_a_journal_of_schema_1_in_an_environment_that_has_moved(on_the_cpu, tmp_path):
    site, before = on_the_cpu.with_uv(), on_the_cpu.files()
    site.install(HOST, "xgboost", "--yes")
    path = site.folder / ".flavorman/1/journal.json"
    journal = json.loads(path.read_text())
    keys = "removed installed untouched preloaded set_aside added new_folders edited records time schema"
    assert (list(journal), journal["schema"]) == (keys.split(), 1)
    for text, said in (("{", "Cannot read"), (json.dumps(journal | {"schema": 2}), "newer flavorman")):
        path.write_text(text)
        assert said in site.undo(status=1)["error"]["message"]
    path.write_text(json.dumps(journal))
    site.python = site.prefix = site.prefix.rename(tmp_path / "moved")
    assert site.undo()["undone"] and site.files() == before
