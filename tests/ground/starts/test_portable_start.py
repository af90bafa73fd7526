"""A new boot, node or container starts from an identical machine's portable receipt, and from no other."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from make import build_driver
from support.gpus import AmdMachine, posing_vulkan
from support.machine import COMMAND, wait_until
from support.shop import at_load
from support.starts import OWN_DEVICES, START, Start, kind_of, on_a_new_node

from flavorman._ground.base.probes import digest_of_answers
from flavorman._ground.starts.fingerprints import _is_same_file

LARGE = "char filler[1 << 20] = {1};"


class Cluster:
    """A first node has started, with two GPUs that the GPU build can use and one that it cannot."""

    def __init__(self, machine, shop, unshare, source=""):
        self.machine, self.shop, self.unshare, self.log = machine, shop, unshare, machine.folder / "probes"
        self.system = machine.folder / "system"
        self.driver("cu124/sm_80,sm_80,sm_70")
        self.dependency = Path(shutil.copy(shop.library("libdep.so.1", f"int n = 1; {source}"), self.system))
        shop.build("cpu")
        shop.build("cu124", sass=["sm_80"], links=[self.dependency])
        machine.set(LD_LIBRARY_PATH=f"{machine.folder}/first:{self.system}", CUDA_VISIBLE_DEVICES=0)
        assert (self.start().kind, self.probes()) == ("cold", 1)

    def driver(self, host, folder=None, **behaviour):
        return build_driver(folder or self.system, host, INIT_LOG=json.dumps(str(self.log)), **behaviour)

    def probes(self):
        """Returns how many times the driver has been probed since the last call."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.log.write_text("")
        return len(lines)

    def start(self, *steps, arguments=(), **variables):
        return Start(self.machine, *arguments, prefix=on_a_new_node(self.unshare, *steps), **variables)

    def own_copy(self, path):
        """Returns a step that gives a node its own copy of a file or folder, as an image would."""
        copy = self.shop.scratch() / "copy"
        return f"cp -a {path} {copy}; mount --bind {copy} {path}"

    def in_place_of(self, path, other):
        """Returns a step that gives a node a different file at that path, of the same size and age."""
        os.truncate(other, path.stat().st_size)
        return f"touch -r {path} {other}; mount --bind {other} {path}"


@pytest.fixture
def cluster(machine, shop, unshare, no_real_driver):
    return Cluster(machine, shop, unshare)


def test_a_new_node_asks_the_driver_once_and_starts_no_helper(cluster):
    start = cluster.start()
    assert (start.children, cluster.probes(), start.flavor, start.gpus) == (["worker"], 1, "cu124", [0])
    assert not {"typing", "re", "enum", "collections", "pickle", "json", "ctypes"} & set(start.modules)


def test_its_next_start_is_warm_whatever_the_jobs_temporary_folder(cluster, machine):
    twice = on_a_new_node(cluster.unshare, 'TMPDIR=$(mktemp -d) "$@"')
    lines = machine.execute(*twice, sys.executable, "-B", "-c", START).stdout.splitlines()
    assert [kind_of(*eval(line)[:2]) for line in lines] == ["portable", "warm"]


def test_with_no_driver_no_child_is_started(machine, shop, unshare, no_real_driver):
    shop.build("cpu"), shop.build("cu124")
    starts = [Start(machine, prefix=on_a_new_node(unshare)) for _ in range(2)]
    assert [(start.kind, start.children) for start in starts] == [("cold", ["helper"]), ("portable", [])]


def test_a_node_with_its_own_copy_of_each_file(cluster, machine, shop):
    copies = [cluster.own_copy(path) for path in (cluster.system, shop.folder, machine.cache)]
    # NVIDIA's runtime runs ldconfig in each container.
    written_anew = [cluster.own_copy("/etc/ld.so.cache"), "touch /etc/ld.so.cache", f"touch {cluster.dependency}"]
    assert cluster.start(*copies, *written_anew).kind == "portable"


def test_another_gpu_of_the_same_kind(cluster):
    starts = [cluster.start(CUDA_VISIBLE_DEVICES=gpu, NVIDIA_VISIBLE_DEVICES=f"GPU-{gpu}") for gpu in (0, 1)]
    assert [start.kind for start in starts] == ["cold", "portable"]


def test_so_too_for_an_engine_with_a_vulkan_build(cluster, shop):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    assert [cluster.start(CUDA_VISIBLE_DEVICES=gpu).kind for gpu in (0, 1)] == ["cold", "portable"]


def test_a_variable_that_was_read_counts_whole(cluster):
    """The warning quotes the variable's value, so another value needs a cold start."""
    assert [cluster.start(CUDA_VISIBLE_DEVICES=absent).kind for absent in (7, 7, 8)] == ["cold", "portable", "cold"]


@pytest.mark.parametrize(("visible", "gpus"), [("2", []), ("0,1", [0, 1]), ("2,0", [1]), ("", [])])
def test_other_gpus_choose_afresh_and_the_driver_is_not_asked_twice(cluster, visible, gpus):
    start = cluster.start(CUDA_VISIBLE_DEVICES=visible)
    assert (start.kind, start.gpus, cluster.probes()) == ("cold", gpus, 1)
    again, first_kind = cluster.start(CUDA_VISIBLE_DEVICES=visible), cluster.start()
    assert [(each.kind, each.gpus) for each in (again, first_kind)] == [("portable", gpus), ("portable", [0])]


@pytest.mark.parametrize("field", ["flags|Features", "model name|CPU part"])
def test_another_processor(cluster, tmp_path, field):
    text = Path("/proc/cpuinfo").read_text()
    (tmp_path / "other").write_text(re.sub(rf"(?m)^(({field})\s*:.*) \S+$", r"\1", text))
    (tmp_path / "faster").write_text(re.sub(r"(?im)^((cpu MHz|bogomips)\s*:).*", r"\1 9999", text))
    kinds = [cluster.start(f"mount --bind {tmp_path / name} /proc/cpuinfo").kind for name in ("faster", "other")]
    assert kinds == ["portable", "cold"]


def test_another_driver_of_the_same_size_and_age(cluster, tmp_path):
    older = cluster.driver("cu118/sm_80,sm_80,sm_70", tmp_path / "older") / "libcuda.so.1"
    start = cluster.start(cluster.in_place_of((cluster.system / "libcuda.so.1").resolve(), older))
    assert (start.kind, start.flavor) == ("cold", "cpu")


def test_a_driver_that_makes_its_device_nodes_at_first_use(cluster):
    build_driver(cluster.system, "cu124/sm_80", INIT_LOG='"/dev/nvidia-uvm"')
    starts = [cluster.start(OWN_DEVICES, f"mv /dev/nvidia1 /dev/nvidia{number}") for number in (2, 3)]
    assert [start.kind for start in starts] == ["cold", "portable"]


@pytest.mark.parametrize("folder", ["/sys/module", "/proc/driver"])
def test_another_kernel_module(machine, shop, unshare, no_real_driver, folder):
    shop.build("cpu"), shop.build("cu124")
    loaded = f"mount -t tmpfs none {folder}; mkdir {folder}/nvidia; echo {{}} > {folder}/nvidia/version"
    starts = [Start(machine, prefix=on_a_new_node(unshare, step)) for step in (":", loaded.format("550.54.14"))]
    assert [(start.kind, start.warnings) for start in starts] == [("cold", []), ("cold", ["cpu-fallback"])]


@pytest.mark.parametrize("filler", ["", LARGE], ids=["small", "large"])
def test_another_system_library_of_the_same_size_and_age(machine, shop, unshare, no_real_driver, filler):
    cluster = Cluster(machine, shop, unshare, filler)
    assert cluster.start(cluster.own_copy(cluster.system)).kind == "portable"
    other = shop.library("libdep.so.1", f"int n = 2; {filler}")
    assert cluster.start(cluster.in_place_of(cluster.dependency, other)).kind == "cold"


def test_a_large_library_that_was_patched_in_the_middle(machine, shop, unshare, no_real_driver):
    cluster = Cluster(machine, shop, unshare, LARGE)
    patch = f"printf x | dd of={cluster.dependency} bs=1 seek=600000 conv=notrunc status=none"
    assert cluster.start(cluster.own_copy(cluster.system), patch).kind == "cold"


@pytest.mark.parametrize("place", ["first/libdep.so.1", "system/libdep.so.1"])
def test_a_node_whose_library_would_crash_the_caller(cluster, machine, shop, place):
    broken = shop.library("libdep.so.1", at_load("abort()"))
    (machine.folder / "first").mkdir()
    assert cluster.start().kind in ("portable", "cold")
    steps = [cluster.own_copy(machine.folder / place.partition("/")[0]), f"cp {broken} {machine.folder / place}"]
    start = cluster.start(*steps)
    assert (start.flavor, start.warnings[0], cluster.start().kind) == ("cpu", "build-skipped", "portable")


def test_a_link_that_leads_elsewhere(machine, shop, unshare, tmp_path):
    good, broken = shop.library("libdep.so.1"), shop.library("libdep.so.1", at_load("abort()"))
    shop.build("cpu", "1.0"), shop.build("cpu", "2.0", links=[good])
    (link := tmp_path / "current").symlink_to(good.parent)
    machine.set(LD_LIBRARY_PATH=link)
    assert Start(machine, prefix=on_a_new_node(unshare)).version == "2.0"
    link.unlink(), link.symlink_to(broken.parent)
    assert Start(machine, prefix=on_a_new_node(unshare)).version == "1.0"


def test_packages_count_by_their_entry_points_and_not_their_times(cluster, machine, tmp_path):
    (info := tmp_path / "site/other-1.0.dist-info").mkdir(parents=True)
    machine.set(PYTHONPATH=info.parent)
    installed_here = f"mount -t tmpfs none {info.parent}; mkdir {info}"
    with_entry_points = f"{installed_here}; echo '[flavorman.engines]' > {info}/entry_points.txt"
    steps = [":", installed_here, with_entry_points] * 2
    starts = [cluster.start(step, f"touch -d @1 {info} {info.parent}") for step in steps]
    assert [start.kind for start in starts] == ["cold", "portable", "cold", "portable", "portable", "portable"]


def test_an_overlay_whose_lower_layer_has_the_driver(machine, shop, unshare, no_real_driver, tmp_path):
    shop.build("cpu"), shop.build("cu124")
    for folder in ("top/lib", "without/lib", "merged"):
        (tmp_path / folder).mkdir(parents=True)
    build_driver(tmp_path / "with/lib", "cu124/sm_80")
    machine.set(LD_LIBRARY_PATH=tmp_path / "merged/lib")
    mount = f"mount -t overlay none -o lowerdir={tmp_path}/top:{tmp_path}/{{}} {tmp_path}/merged"
    if subprocess.run([*unshare, "sh", "-c", mount.format("with")], capture_output=True).returncode:
        pytest.skip("overlays are not allowed here")
    starts = [Start(machine, prefix=on_a_new_node(unshare, mount.format(lower))) for lower in ["without", "with"] * 2]
    assert [(start.kind, start.gpus) for start in starts] == [
        ("cold", []),
        ("cold", [0]),
        ("portable", []),
        ("portable", [0]),
    ]


def test_stamps_that_a_file_system_makes_up_prove_nothing():
    shared, squashed = (1, 7, 99, 4096, 10**9, 10**9 + 5), (1, 7, 99, 4096, 10**9, 10**9)
    assert [_is_same_file(stamp, (1, 8, *stamp[2:])) for stamp in (shared, squashed)] == [True, False]


def test_a_failure_that_may_pass_leaves_no_portable_receipt(cluster, machine, shop):
    shop.build("cu124", "2.0", source=at_load('if (getenv("BUSY")) abort()'))
    assert [cluster.start(BUSY=1).version, cluster.start().version] == ["1.0", "2.0"]


def test_a_receipt_outside_the_cache_is_for_one_node_too(cluster, machine):
    shutil.rmtree(machine.cache / "v1/receipts")
    (machine.cache / "v1/receipts").touch()
    renamed = on_a_new_node(cluster.unshare, '"$@"', "hostname renamed")
    lines = machine.execute(*renamed, sys.executable, "-B", "-c", START).stdout.splitlines()
    assert [kind_of(*eval(line)[:2]) for line in lines] == ["cold", "portable"]


def test_a_start_that_was_interrupted_is_made_again(cluster, machine):
    cluster.driver("cu124/sm_80", INIT_MILLISECONDS=2000)
    cluster.start(), cluster.probes()
    script = f"""
        import os, signal, sys
        def interrupt(*details):
            if os.path.getsize({str(cluster.log)!r}):
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt), signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try: flavorman.load("acme")
        except KeyboardInterrupt: children = open(f"/proc/self/task/{{os.getpid()}}/children").read()
        show([children, flavorman.load("acme").gpus, "flavorman._engines.starts.cold" in sys.modules])"""
    assert machine.value(script, prefix=on_a_new_node(cluster.unshare)) == ["", [0], False]


def test_an_entry_that_is_pruned_while_the_driver_is_asked(cluster, machine, shop):
    """The pruned file is read only later, so opening the engine does not reveal that it is gone."""
    shop.enter("runtime", shop.pack("nvvm.zip", {"libdevice.10.bc": b"code"}), provides=["libdevice.10.bc"])
    shop.build("cu124", "2.0", needs=["libdevice.10.bc"])
    cluster.driver("cu124/sm_80", INIT_MILLISECONDS=2000)
    cluster.start(), cluster.probes()
    with machine.start(*on_a_new_node(cluster.unshare), sys.executable, "-B", "-c", START) as node:
        wait_until(cluster.log.read_text)
        shutil.rmtree(next(machine.cache.rglob("libdevice.10.bc")).parents[1])
        assert (kind_of(*eval(node.communicate()[0])[:2]), len(list(machine.cache.rglob("*.bc")))) == ("cold", 1)


@pytest.mark.parametrize(
    "variables",
    [
        {"ACME_FLAVOR": "cpu"},
        {"FLAVORMAN_OFFLINE": 1},
        {"LD_BIND_NOW": 1},
        {"CUDA_DISABLE_PTX_JIT": 1},
        {"NVIDIA_TF32_OVERRIDE": 0},
    ],
    ids=str,
)
def test_other_settings(cluster, variables):
    assert cluster.start(**variables).kind == "cold"


def test_a_pruned_entry_is_fetched_again_and_a_used_one_is_leased(cluster, machine):
    machine.run("cache", "prune", "acme")
    assert (cluster.start().kind, len(machine.entries())) == ("cold", 1)
    holding = f"""{START}
import os, fcntl
try: fcntl.flock(os.open(acme.path.partition("/files/")[0] + "/used", 0), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError: print("leased")"""
    first, last = machine.python(
        holding, prefix=on_a_new_node(cluster.unshare), PYTHONDONTWRITEBYTECODE=1
    ).stdout.splitlines()
    assert (kind_of(*eval(first)[:2]), last) == ("portable", "leased")


@pytest.mark.parametrize("statement", ["for (;;) sleep(1)", "abort()"])
def test_a_driver_that_fails_only_on_the_new_node_is_told_and_asked_once(cluster, machine, shop, statement):
    log = f'FILE *log = fopen("{cluster.log}", "a"); fputs("asked\\n", log); fclose(log)'
    failing = at_load(f'if (getenv("BROKEN_NODE")) {{ {log}; {statement}; }}')
    front = shop.library("libcuda.so.1", failing, links=[shutil.copy(real_driver(cluster, shop), cluster.system)])
    (machine.folder / "first").mkdir()
    shutil.copy(front, machine.folder / "first")
    machine.set(FLAVORMAN_PROBE_TIMEOUT=2)
    assert [cluster.start().kind for _ in range(2)] == ["cold", "portable"]
    cluster.probes()
    start = cluster.start(BROKEN_NODE=1)
    assert (start.flavor, start.warnings, cluster.probes()) == ("cpu", ["cpu-fallback"], 1)
    assert cluster.start().gpus == [0]


def real_driver(cluster, shop):
    """Provides the simulated driver under another soname, so that another library can wrap it."""
    data = (cluster.system / "libcuda.so.1").read_bytes().replace(b"libcuda.so.1", b"libreal.so.1")
    (path := shop.scratch() / "libreal.so.1").write_bytes(data)
    return path


def test_an_answer_is_not_handed_over_once_the_program_has_changed_its_gpus(cluster, machine, shop, tmp_path):
    (site := tmp_path / "site/hooks-1.0.dist-info").mkdir(parents=True)
    (site / "entry_points.txt").write_text("[flavorman.engines]\nacme = hooks\n")
    change = "if 'CHANGE' in os.environ: os.environ['CUDA_VISIBLE_DEVICES'] = '0,1'"
    (site.parent / "hooks.py").write_text(f"import os\nmanifest = {str(shop.manifest)!r}\n{change}")
    machine.set(PYTHONPATH=site.parent)
    assert [cluster.start().kind for _ in range(2)] == ["cold", "portable"]
    assert cluster.start(CUDA_VISIBLE_DEVICES=2, CHANGE=1).gpus == [0, 1]


@pytest.mark.parametrize("visible", [0, 2], ids=["alike", "unlike"])
def test_threads_ask_once(cluster, machine, visible):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        show(len(set(ThreadPoolExecutor(8).map(flavorman.load, ["acme"] * 8))))"""
    prefix = on_a_new_node(cluster.unshare)
    assert machine.value(script, prefix=prefix, CUDA_VISIBLE_DEVICES=visible, PYTHONDONTWRITEBYTECODE=1) == 1
    assert cluster.probes() == 1


def test_a_thread_that_hides_the_gpus_while_the_driver_is_asked(cluster, machine):
    cluster.driver("cu124/sm_80", INIT_MILLISECONDS=500)
    script = f"""
        import os, threading, time
        def hide():
            while not os.path.getsize({str(cluster.log)!r}): time.sleep(0.01)
            os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["LATER"]
        threading.Thread(target=hide).start()
        show(flavorman.load("acme").gpus)"""
    for later, gpus in (("0", [0]), ("", [])):
        assert machine.value(script, prefix=on_a_new_node(cluster.unshare), LATER=later) == gpus
        cluster.probes()


def test_more_declarations(cluster):
    assert [cluster.start(arguments=["int abs(int);"]).kind for _ in range(2)] == ["cold", "portable"]


@pytest.mark.parametrize("harm", [lambda data: b"", lambda data: data[:-9], bytes.swapcase])
def test_a_damaged_portable_receipt_is_ignored(cluster, machine, harm):
    paths = list(machine.cache.glob("v1/receipts/*-_any/*"))
    assert len(paths) == 2
    for path in paths:
        path.write_bytes(harm(path.read_bytes()))
        assert [(start.kind, start.gpus) for start in (cluster.start(), cluster.start())] == [
            ("cold", [0]),
            ("portable", [0]),
        ]


def test_one_that_others_could_have_written_is_ignored(cluster, machine):
    next(machine.cache.glob("v1/receipts/*-_any")).chmod(0o777)
    assert cluster.start().kind == "cold"


def test_vulkan(machine, shop, unshare, tmp_path):
    shop.build("vulkan", vulkan="1.2", cpu=True)
    machine.set(VK_DRIVER_FILES=posing_vulkan(tmp_path / "icd"))
    starts = [Start(machine, prefix=on_a_new_node(unshare)) for _ in range(2)]
    assert [(start.children, start.devices) for start in starts] == [(["helper"], [0]), (["worker"], [0])]


def test_rocm(machine, shop, unshare, tmp_path):
    shop.build("cpu"), shop.build("rocm63", rocm="6.3", gfx=["gfx1100"])
    amd = AmdMachine(tmp_path / "amd", unshare, 110000)
    properties = amd.topology / "nodes/1/properties"
    first = properties.read_text()

    def start(old="", new="", **variables):
        properties.write_text(first.replace(old, new))
        started = Start(machine, prefix=[*on_a_new_node(unshare), *amd.prefix], **variables)
        return started.kind, started.devices

    another_card = "unique_id 161", "unique_id 999"
    assert [start(), start(*another_card), start("110000", "90010")] == [("cold", [0]), ("portable", [0]), ("cold", [])]
    machine.set(ROCR_VISIBLE_DEVICES="GPU-00000000000000a1")
    assert [start(), start(*another_card)] == [("cold", [0]), ("cold", [])]


def test_cards_count_by_which_apis_share_them():
    def gist_of(of_cuda, of_vulkan):
        return digest_of_answers(
            {("cuda", ()): {"cards": [(of_cuda, None)]}, ("vulkan", ()): {"cards": [(of_vulkan, None)]}}
        )

    assert gist_of("a", "a") == gist_of("b", "b") != gist_of("a", "b") == gist_of("c", "a")


@pytest.mark.parametrize("command", ["load", "resolve"])
def test_the_driver_is_asked_before_the_manifest_has_been_read(cluster, machine, shop, tmp_path, command):
    os.mkfifo(slow := shop.folder / "slow.pipe")
    writer = os.open(slow, os.O_RDWR)
    with machine.start(*COMMAND, command, "acme", "--manifest", slow, "--json") as process:
        try:
            wait_until(cluster.log.read_text)
            os.write(writer, shop.manifest.read_bytes())
            wait_until(lambda: not unread_bytes(writer))
        finally:
            os.close(writer)
        assert "cu124" in process.communicate()[0]
    assert (process.returncode, cluster.probes()) == (0, 1)


def unread_bytes(descriptor):
    import fcntl
    import termios

    return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
