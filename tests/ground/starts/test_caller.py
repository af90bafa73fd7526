"""A cold start leaves the caller alone, whatever the caller is like."""

import json
import os
import random
import signal
import sys
import threading
import time

import pytest
from support.machine import wait_until
from support.shop import at_load
from support.terminal import on_a_terminal

STATE = """
    import logging, os, signal, sys, threading, warnings
    def state():
        return [
            len(os.listdir("/proc/self/task")), os.getpriority(os.PRIO_PROCESS, 0), list(warnings.filters),
            [signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []),
            dict(os.environ), os.getcwd(), logging.root.handlers[:], sys.getswitchinterval(), list(sys.path),
        ]
"""
UNWANTED = ("requests", "urllib3", "rich", "pycparser", "pcpp", "cffi", "isal", "pip", "ssl")


@pytest.fixture
def download(machine, shop, server, driver):
    shop.build("cpu")
    shop.build("cu124", sass=["sm_80"], more={"lib/libpadding.so": random.Random(1).randbytes(2_000_000)})
    driver("cu124/sm_80")
    machine.set(FLAVORMAN_MIRROR=server.url)


def children_of(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as listing:
        return [int(child) for child in listing.read().split()]


def stall_mid_download(server):
    arrived = threading.Event()
    server.script = [lambda handler: (handler.serve(most=1000), arrived.set(), handler.stall())]
    return arrived


@pytest.mark.parametrize(
    "call", ["load('acme')", "fetch('acme')", "load('acme', declarations='int abs(int);')"], ids=str
)
def test_a_first_download_leaves_no_trace(machine, server, download, call):
    script = f"""
        before = state()
        threading.Thread.start = None
        import flavorman; flavorman.{call}
        try: children = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError: children = None
        descriptors = [os.readlink(entry.path) for entry in os.scandir("/proc/self/fd") if int(entry.name) > 2]
        pipes = [target for target in descriptors if target.startswith(("pipe", "socket", "anon"))]
        print(state() == before, [name for name in {UNWANTED} if name in sys.modules], children, pipes)"""
    source = "\n".join(line.strip() if line.startswith(" " * 8) else "" for line in script.splitlines())
    screen = on_a_terminal(machine, sys.executable, "-c", f"if 1:{STATE}\n{source}")
    assert "━" in screen and screen.rstrip().endswith("True [] None []") and len(server.requests) == 1


def test_logs_reach_the_callers_logger_at_its_level(machine, download):
    script = """
        import logging, os
        records, logger = [], logging.getLogger("flavorman")
        logger.setLevel(os.environ["LEVEL"]); logger.addFilter(records.append)
        flavorman.load("acme", version=os.environ["WANTED"])
        show([record.getMessage() for record in records])"""
    assert any("fetching acme-1.0-cu124.zip" in line for line in machine.value(script, LEVEL="INFO", WANTED="1"))
    assert machine.value(script, LEVEL="WARNING", WANTED=">0") == []


@pytest.mark.parametrize(
    "stream",
    [
        "None",
        "object()",
        "io.BytesIO()",
        "(lambda closed: (closed.close(), closed)[1])(io.StringIO())",
        "type('ToLog', (), {'write': lambda self, text: None})()",
        "type('Angry', (), {'__getattr__': lambda self, name: 1 / 0})()",
        "type('Liar', (io.StringIO,), {'isatty': lambda self: True})()",
    ],
)
def test_any_object_as_standard_error(machine, download, driver, stream):
    driver("cu124/sm_61", "old")  # so that there is a warning to print too
    script = f"""
        import io, sys
        sys.stderr = {stream}
        try: acme = flavorman.load("acme")
        finally: sys.stderr = sys.__stderr__
        show([warning.code for warning in acme.warnings])"""
    assert machine.value(script) == ["cpu-fallback"]


def test_progress_goes_to_the_callers_own_stream(machine, download):
    script = "import io, sys; sys.stderr = log = io.StringIO(); flavorman.load('acme'); show(log.getvalue())"
    assert machine.value(script) == "flavorman: fetching acme 1.0 cu124 (2 MB)\n"


def test_a_warning_filter_of_error_still_raises(machine, download, driver):
    driver("cu124/sm_61", "old")
    script = """
        import warnings; warnings.simplefilter("error")
        try: flavorman.load("acme")
        except flavorman.FallbackWarning as warning: show(warning.code)"""
    assert machine.value(script) == "cpu-fallback"


@pytest.mark.parametrize(
    "setup",
    [
        "os.close(0); os.close(2)",
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.signal(signal.SIGPIPE, signal.SIG_DFL)",
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (1200, 1200)); kept = [os.dup(1) for _ in range(1100)]",
    ],
    ids=["closed streams", "children are reaped", "SIGPIPE kills", "a timer", "descriptors above 1024"],
)
def test_an_unusual_process(machine, download, setup):
    script = f"""
        import os, resource, signal
        {setup}
        show(flavorman.load("acme").gpus)
        signal.setitimer(signal.ITIMER_REAL, 0)"""
    assert machine.value(script) == [0]


def test_a_dead_interpreter_does_not_kill_a_caller_that_dies_of_sigpipe(machine, download):
    script = """
        import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try: flavorman.load("acme", version=" " * 200_000 + "1")
        except flavorman.FlavormanError as error: show(error.code)"""
    assert machine.value(script, FLAVORMAN_PYTHON="/bin/false") == "bad-setting"


@pytest.mark.parametrize("flag", ["-I", "-E"])
def test_children_ignore_what_the_caller_does(machine, download, tmp_path, flag):
    (tmp_path / "pickle.py").write_text("raise SystemExit('stray')")
    script = "import flavorman; print(flavorman.load('acme').gpus)"
    assert (
        machine.execute(sys.executable, flag, "-c", script, PYTHONHOME="/no/such", PYTHONPATH=tmp_path).stdout
        == "[0]\n"
    )


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGUSR2", "SIGTERM", "SIGINT", "SIGHUP", "SIGRTMIN", "SIGTSTP"])
def test_a_signal_to_the_whole_job_that_the_caller_handles(machine, download, name):
    script = f"""
        import os, signal, threading, time
        os.setpgid(0, 0); signal.signal(signal.{name}, lambda *_: None)
        def pester():
            while True:
                os.killpg(0, signal.{name}); time.sleep(0.01)
        threading.Thread(target=pester, daemon=True).start()
        acme = flavorman.load("acme")
        show([acme.gpus, len(acme.warnings)]); os._exit(0)"""
    assert machine.value(script, FLAVORMAN_STALL_TIMEOUT=20, PYTHONUNBUFFERED=1) == [[0], 0]


def test_a_fork_at_any_moment(machine, download):
    """Each module's import is slowed, and a child is forked in the middle of every one."""
    script = """
        import faulthandler, os, queue, sys, threading, time
        moments, parent = queue.SimpleQueue(), os.getpid()
        def pause(event, details):
            if event == "exec" and os.getpid() == parent and threading.current_thread() is loader:
                moments.put(details); time.sleep(0.002)
        loader = threading.Thread(target=flavorman.load, args=["acme"])
        sys.addaudithook(pause); loader.start()
        children = []
        while loader.is_alive() and len(children) < 8:
            try: moments.get(timeout=0.1)
            except queue.Empty: pass
            if not (child := os.fork()):
                faulthandler.dump_traceback_later(60, exit=True)
                os._exit(flavorman.load("acme").gpus != [0])
            children.append(child)
            while not moments.empty(): moments.get()
        show([os.waitpid(child, 0)[1] for child in children])"""
    statuses = machine.value(script, PYTHONWARNINGS="ignore")
    assert len(statuses) >= 3 and set(statuses) == {0}


GEVENT = "from gevent import monkey; monkey.patch_all()\nimport flavorman, gevent, json\n"


def test_greenlets_run_on_and_share_one_build(machine, shop, server, download):
    shop.build("cu124", "2.0")
    result = machine.python(
        GEVENT + "ticks = []\n"
        "def tick():\n    while True: ticks.append(gevent.sleep(0.01))\n"
        "def load(version):\n"
        "    try: return flavorman.load('acme', version=version).version\n"
        "    except flavorman.FlavormanError as error: return error.code\n"
        "gevent.spawn(tick); jobs = gevent.joinall([gevent.spawn(load, v) for v in (None, '<2', '>1')])\n"
        "print(json.dumps([sorted(job.value for job in jobs), len(ticks) > 5]))"
    )
    assert (json.loads(result.stdout), len(server.requests)) == ([["2.0", "2.0", "already-loaded"], True], 1)


def test_a_fork_that_copies_a_loading_greenlet(machine, server, download):
    server.script = [lambda handler: ((machine.work / "asked").touch(), time.sleep(1), handler.serve())]
    result = machine.python(
        GEVENT + "import os\n"
        "job = gevent.spawn(flavorman.load, 'acme')\n"
        "while not os.path.exists('asked'): gevent.sleep(0.01)\n"
        "child = os.fork(); print(job.get().gpus, flush=True)\n"
        "os.waitpid(child, 0) if child else os._exit(0)"
    )
    assert (result.stdout, len(server.requests)) == ("[0]\n[0]\n", 1)


def test_the_helper_holds_none_of_the_callers_descriptors(machine, server, download):
    server.script = [lambda handler: ((machine.work / "asked").touch(), handler.stall())]
    script = """
        import os, select, threading, time
        reader, writer = os.pipe(); os.set_inheritable(writer, True)
        threading.Thread(target=flavorman.load, args=["acme"], daemon=True).start()
        while not os.path.exists("asked"): time.sleep(0.01)
        os.close(writer); show(select.select([reader], [], [], 3)[0] == [reader])"""
    assert machine.value(script) is True


@pytest.mark.parametrize("path", ["/dev/stdin", "/dev/fd/0"])
def test_documents_that_only_the_caller_can_read(machine, shop, path):
    script = f"""
        import os
        def piped(text):
            reader, writer = os.pipe(); os.write(writer, text.encode()); os.close(writer); os.dup2(reader, 0)
            return {path!r}
        path = flavorman.fetch("acme", manifest={str(shop.manifest)!r}, host=piped(os.environ["PROFILE"]))
        show([os.path.isfile(path), flavorman.load("acme", manifest=piped(os.environ["MANIFEST"])).version])"""
    machine.set(FLAVORMAN_MANIFEST_PATH=None, FLAVORMAN_MIRROR=shop.folder, PROFILE=json.dumps(machine.json("detect")))
    manifests = {version: shop.build(version=version) and shop.manifest.read_text() for version in ("1.0", "2.0")}
    for version, manifest in manifests.items():
        assert machine.value(script, MANIFEST=manifest) == [True, version]


def test_a_cold_start_loads_no_library_that_a_warm_one_would_not(machine, download):
    script = """
        flavorman.load("acme")
        paths = {line.split()[-1] for line in open("/proc/self/maps") if " r-xp " in line}
        show(sorted(path for path in paths if "/lib" in path[path.rfind("/") :]))"""
    assert machine.value(script) == machine.value(script)


def test_gevents_thread_pool(machine, download):
    script = GEVENT + "print(gevent.get_hub().threadpool.apply(flavorman.load, ['acme']).gpus)"
    assert machine.python(script).stdout == "[0]\n"


def test_a_download_does_not_hold_up_another_engine(machine, shop, server, download):
    shop.build("cpu", "3.0", file="twin.zip")
    (shop.folder / "twin.toml").write_text(shop.manifest.read_text().replace('name = "acme"', 'name = "twin"'))
    machine.python("import flavorman; flavorman.load('twin', flavor='cpu')")
    server.script = [lambda handler: ((machine.work / "asked").touch(), handler.stall())]
    script = """
        import os, threading, time
        (slow := threading.Thread(target=flavorman.load, args=["acme"], daemon=True)).start()
        while not os.path.exists("asked"): time.sleep(0.01)
        show([flavorman.load("twin", flavor="cpu").version, slow.is_alive()])"""
    assert machine.value(script, timeout=12) == ["3.0", True]


def test_ctrl_c_ends_the_helper_and_leaves_nothing(machine, server, download):
    arrived = stall_mid_download(server)
    script = (
        "import flavorman, time\ntry: flavorman.load('acme')\n"
        "except KeyboardInterrupt: print('stopped', flush=True); time.sleep(60)"
    )
    with machine.start(sys.executable, "-c", script) as caller:
        assert arrived.wait(60)
        caller.send_signal(signal.SIGINT)
        assert (caller.stdout.readline(), children_of(caller.pid)) == ("stopped\n", [])
        caller.kill()
    assert list(machine.cache.glob("v1/tmp/*")) == []


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return ") Z" not in status.read()
    except OSError:
        return False


@pytest.mark.parametrize("killed", ["caller", "helper"])
def test_a_trial_that_hangs_in_native_code_ends_with_its_parents(machine, shop, killed):
    hang = 'FILE *f = fopen("pid.tmp", "w"); fprintf(f, "%d", getpid()); fclose(f); rename("pid.tmp", "pid"); for (;;);'
    shop.build(source=at_load(hang))
    with machine.start(sys.executable, "-c", "import flavorman; flavorman.load('acme')") as caller:
        wait_until((machine.work / "pid").exists)
        (helper,) = children_of(caller.pid)
        os.kill(caller.pid if killed == "caller" else helper, signal.SIGKILL)
    trial = int((machine.work / "pid").read_text())
    try:
        wait_until(lambda: not is_running(helper) and not is_running(trial), 10)
    finally:
        if is_running(trial):
            os.kill(trial, signal.SIGKILL)


FAILURE = "import flavorman\ntry: flavorman.load('acme')\nexcept flavorman.FlavormanError as e: print(e.code, e)"


@pytest.mark.parametrize(
    ("fate", "words"), [(signal.SIGKILL, "crashed (Killed)"), (signal.SIGSTOP, "no progress for 3 s")]
)
def test_a_helper_that_is_killed_or_stalls(machine, server, download, fate, words):
    arrived = stall_mid_download(server)
    with machine.start(sys.executable, "-c", FAILURE, FLAVORMAN_STALL_TIMEOUT=3) as caller:
        assert arrived.wait(60)
        os.kill(*children_of(caller.pid), fate)
        output, _ = caller.communicate(timeout=30)
    assert output.startswith("system ") and words in output


def test_slow_work_that_moves_on_is_no_stall(machine, server, download, driver):
    def slowly(handler):
        handler.reply(length=len(handler.data))
        for start in range(0, len(handler.data), 200_000):
            handler.wfile.write(handler.data[start : start + 200_000])
            server.closing.wait(0.5)

    driver("cu124/sm_80", "slow", INIT_MILLISECONDS=4000)
    server.always = slowly
    assert machine.json("load", "acme", FLAVORMAN_STALL_TIMEOUT=3)["gpus"] == [0]


def test_pip_that_makes_no_progress(machine, shop, server):
    shop.build(file="acme-1.0-py3-none-any.whl", url=None)
    server.always = lambda handler: handler.stall()
    pip = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": f"{server.url}/", "PIP_CONFIG_FILE": os.devnull, "PIP_TIMEOUT": 100}
    message = machine.error("fetch", "acme", code="unavailable", FLAVORMAN_STALL_TIMEOUT=4, timeout=40, **pip)
    assert "pip made no progress for 4 s" in message


@pytest.mark.parametrize(("call", "words"), [("posix_spawnp", "limits on processes"), ("pthread_create", "a thread")])
def test_at_the_limit_on_processes_or_threads(machine, shop, download, call, words):
    shim = shop.library("liblimit.so", f"int {call}(void) {{ return 11; }}")
    output = machine.python(FAILURE, LD_PRELOAD=shim).stdout
    assert output.startswith("system ") and words in output


def test_a_program_that_loads_as_python_starts_does_not_breed(machine, download, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "open('starts', 'a').write('.')\nimport flavorman\nengine = flavorman.load('acme')"
    )
    assert machine.value("import sitecustomize; show(sitecustomize.engine.gpus)", PYTHONPATH=tmp_path / "site") == [0]
    assert len((machine.work / "starts").read_text()) < 10
