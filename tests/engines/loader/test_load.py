"""Tests `flavorman.load` from end to end."""

import json
import sys

import pytest
from support.machine import codes, warning
from support.shop import at_load

DOT = """
    acme = flavorman.load("acme")
    result = acme.ffi.new("double *")
    acme.check(acme.lib.acme_dot([1, 2, 3], [4, 5, 6], 3, acme.lib.ACME_CPU, result))
"""
FAILURE = """
    def failure(call):
        try:
            call()
        except flavorman.FlavormanError as error:
            return [type(error).__name__, error.code, str(error)]
"""


@pytest.fixture
def three_flavors(shop, driver):
    shop.build("cpu")
    shop.build("cu102", sass=["sm_60"])
    shop.build("cu112", sass=["sm_60", "sm_80"])
    driver("cu112/sm_61")


def test_the_main_job(machine, three_flavors):
    first = machine.run("load", "ACME", "--json")
    report = json.loads(first.stdout)
    assert [report[key] for key in ("engine", "version", "flavor", "source", "gpus", "warnings")] == [
        "acme",
        "1.0",
        "cu112",
        "cache",
        [0],
        [],
    ]
    assert len(first.stderr.splitlines()) == 1 and "fetching acme 1.0 cu112" in first.stderr
    assert machine.value(DOT + "    show([result[0], acme.ffi.string(acme.lib.acme_flavor()).decode()])") == [
        32,
        "cu112",
    ]
    assert machine.python("import flavorman; flavorman.load('acme')").stderr == ""


def test_the_version_is_the_engines_own(machine, shop):
    shop.build(archive=shop.pack("a.zip", {"lib/libacme.so": shop.engine(version="1.7")}), version="1.0")
    assert machine.json("load", "acme")["version"] == "1.7"
    assert "reports the version 1.7" in machine.error("load", "acme==1.0", code="load-failed")


def test_check_raises_the_engines_own_message(machine, shop):
    shop.build()
    shown = machine.value(
        DOT + FAILURE + "    show(failure(lambda: acme.check(acme.lib.acme_dot([1], [1], 1, 0, result))))"
    )
    assert shown == ["EngineError", "engine-error", "this flavor has no GPU code"]


def test_a_variable_beats_the_programs_flavor(machine, three_flavors):
    script = "show(flavorman.load('acme', flavor='cpu').flavor)"
    assert machine.value(script) == "cpu"
    assert machine.value(script, FLAVORMAN_FLAVOR="cu112", ACME_FLAVOR="") == "cu112"
    assert machine.value(script, FLAVORMAN_FLAVOR="cu112", ACME_FLAVOR="CU102mkl") == "cu102"
    assert machine.json("load", "acme", "--flavor", "cpu", ACME_FLAVOR="cu102")["flavor"] == "cpu"
    assert "Available for this machine: cpu, cu102, cu112" in machine.error(
        "load", "acme", code="no-build", ACME_FLAVOR="cu90"
    )
    assert "FLAVORMAN_ACME_VERSION" in machine.error("load", "acme>=1", code="no-build", FLAVORMAN_ACME_VERSION="<1")


def test_the_manifest_path_outranks_the_argument_and_the_flag_both(machine, shop, tmp_path):
    shop.build(version="1.0")
    other = shop.folder / "other.txt"
    other.write_text(shop.manifest.read_text())
    shop.build(version="2.0")
    assert machine.value(f"show(flavorman.load('acme', manifest={str(other)!r}).version)") == "2.0"
    assert machine.json("load", "acme", "--manifest", other)["version"] == "1.0"


def test_a_fallback_warns_at_every_start(machine, three_flavors, driver):
    driver("cu124/sm_90", "other")
    for _ in range(2):
        errors = machine.python("import flavorman; flavorman.load('acme')").stderr
        assert "<string>:1: FallbackWarning: acme 1.0 cpu will run on the CPU" in errors and "sm_90" in errors
    assert "FLAVORMAN_REQUIRE_GPU" in machine.error("load", "acme", code="gpu-required", FLAVORMAN_REQUIRE_GPU="Yes")


def test_one_engine_a_process(machine, three_flavors):
    shown = machine.value(
        FAILURE
        + """
    acme = flavorman.load("acme")
    met = {}, {"version": "<2"}, {"flavor": "cu11"}, {"require_gpu": True}
    unmet = {"version": "2"}, {"flavor": "cpu"}
    same = [flavorman.load("Acme", **wish) is acme for wish in met]
    show([same, [failure(lambda: flavorman.load("acme", **wish))[1] for wish in unmet]])"""
    )
    assert shown == [[True] * 4, ["already-loaded"] * 2]


def test_threads_share_one_load(machine, shop, server):
    shop.build()
    shown = machine.value(
        """
        from concurrent.futures import ThreadPoolExecutor
        show(len(set(ThreadPoolExecutor(16).map(flavorman.load, ["acme"] * 16))))""",
        FLAVORMAN_MIRROR=server.url,
    )
    assert (shown, len(server.requests)) == (1, 1)


def test_a_fork_during_another_threads_load(machine, three_flavors, driver):
    driver(folder="slow", INIT_MILLISECONDS=1500, INIT_LOG='"probing"')
    script = """
        import os, threading, time
        threading.Thread(target=flavorman.load, args=["acme"]).start()
        while not os.path.exists("probing"):
            time.sleep(0.01)
        if not (child := os.fork()):
            os._exit(flavorman.load("acme").gpus != [0])
        show(os.waitpid(child, 0)[1])"""
    assert machine.value(script, timeout=60) == 0


def test_spawned_workers(machine, shop):
    shop.build()
    (machine.work / "job.py").write_text(
        "import flavorman, multiprocessing\nacme = flavorman.load('acme')\n"
        "def work(_):\n    flavorman.load('acme', version='9')\n"
        "if __name__ == '__main__':\n    with multiprocessing.get_context('spawn').Pool(2) as pool:\n"
        "        try: pool.map(work, [1, 2])\n        except flavorman.FlavormanError as error: print(error.code)\n"
    )
    assert machine.execute(sys.executable, "job.py").stdout == "already-loaded\n"


def test_an_engine_keeps_its_symbols_to_itself_and_is_never_unloaded(machine, shop):
    helper = shop.library("libhelper.so.1", "int helper(void) { return 1; }")
    shop.build(links=[helper], more={"elsewhere/libhelper.so.1": helper})
    script = """
        import ctypes
        acme = flavorman.load("acme")
        leaked = [name for name in ("acme_check", "helper") if hasattr(ctypes.CDLL(None), name)]
        handle = ctypes.c_void_p(ctypes.CDLL(acme.path)._handle)
        for _ in range(3):
            ctypes.CDLL(None).dlclose(handle)
        show([leaked, "libacme" in open("/proc/self/maps").read()])"""
    assert machine.value(script) == machine.value(script) == [[], True]


def test_a_missing_symbol_is_found_before_its_first_call(machine, shop):
    shop.build(source="int vanished(void); int seldom(void) { return vanished(); }", links=["-Wl,-z,lazy"])
    assert "undefined symbol: vanished" in machine.error("load", "acme", code="load-failed")


def test_require_gpus(machine, three_flavors, driver):
    driver("cu124/sm_90,sm_86", "two")
    gpus, usable, no_code, absent = machine.value(
        FAILURE
        + """
    acme = flavorman.load("acme")
    show([acme.gpus, *(failure(lambda: acme.require_gpus([n])) for n in (1, 0, 2))])"""
    )
    assert (gpus, usable, no_code[1]) == ([1], None, "gpu-required")
    assert "none of which runs on this machine's sm_90" in no_code[2]
    assert "no such GPU" in absent[2]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("raise(SIGSEGV)", "Segmentation fault"),
        ("raise(SIGILL)", "Illegal instruction"),
        ('fputs("no licence", stderr); abort()', "no licence"),
        ("_exit(0)", "exited with status 0"),
        ("for (;;) sleep(1)", "hung"),
        ("extern int vanished(void); vanished()", "undefined symbol: vanished"),
    ],
)
def test_a_build_that_fails_its_trial_is_passed_over(machine, shop, driver, statement, words):
    shop.build("cpu")
    shop.build("cu112", source=at_load(statement))
    driver()
    report = machine.json("load", "acme", FLAVORMAN_TRIAL_TIMEOUT=5)
    assert (report["flavor"], codes(report)) == ("cpu", ["build-skipped", "cpu-fallback"])
    assert words in warning(report, "build-skipped")
    assert [reason["code"] for each in report["rejected"] for reason in each["reasons"]] == ["load-failed"]


def test_a_failure_is_not_remembered(machine, shop, driver, tmp_path):
    shop.build("cpu")
    shop.build("cu112", source=at_load(f'if (access("{tmp_path}/tmp/cured", F_OK)) abort()'))
    driver()
    assert machine.json("load", "acme")["flavor"] == "cpu"
    assert "Aborted" in machine.error("load", "acme", "--require-gpu", code="load-failed")
    (tmp_path / "tmp" / "cured").touch()
    assert machine.json("load", "acme")["flavor"] == "cu112"


def test_the_trial_hides_the_gpus(machine, shop, driver, tmp_path):
    log = tmp_path / "seen"
    shop.build(
        "cu112",
        source=at_load(f'FILE *f = fopen("{log}", "a"); fprintf(f, "%s ", getenv("CUDA_VISIBLE_DEVICES")); fclose(f)'),
    )
    driver()
    machine.run("load", "acme", CUDA_VISIBLE_DEVICES="0")
    assert log.read_text().split() == ["-1", "0"]


def test_a_failing_check_and_a_missing_function(machine, shop):
    shop.build(source="int unwell(void) { return 7; }", api={"check": "unwell"})
    shop.build(version="2.0", api={"headers": [], "declarations": "int acme_absent(void);"})
    assert "unwell: it returned 7" in machine.error("load", "acme==1", code="load-failed")
    assert "lacks acme_absent" in machine.error("load", "acme==2", code="load-failed")


def test_all_missing_libraries_are_named_at_once(machine, shop):
    shop.build(links=[shop.library("libone.so.1"), shop.library("libtwo.so.2")])
    message = machine.error("load", "acme", code="load-failed")
    assert "cannot open shared object file" in message and "Missing: libone.so.1 and libtwo.so.2" in message


def test_a_missing_system_library_is_named_before_any_download(machine, no_libgomp_of_pythons_own, tmp_path):
    (tmp_path / "libgomp.so.1").touch()
    message = machine.error("load", "mxnet", code="no-build", LD_LIBRARY_PATH=tmp_path)
    assert "libgomp.so.1" in message and "libgomp1" in message
    assert not machine.cache.exists()


def test_a_bundled_library_with_no_search_path(machine, shop):
    helper = shop.library("libhelper.so.1")
    shop.build(links=[helper], more={"elsewhere/libhelper.so.1": helper})
    assert machine.json("load", "acme")["source"] == "cache"


def test_a_hidden_driver_is_the_one_that_the_engine_gets(machine, shop, driver, tmp_path):
    good = driver()
    shop.build("cu112", links=[good / "libcuda.so.1"], needs=["libcuda.so.1"])
    (tmp_path / "libcuda.so.1").touch()
    assert machine.json("load", "acme", LD_LIBRARY_PATH=f"{tmp_path}:{good}")["gpus"] == [0]


def test_a_builds_variables_and_data(machine, shop):
    shop.build(more={"share/a.bc": b"data"}, keep=["share/*.bc"], env={"ACME_DATA": "{root}/share"})
    script = "import os; flavorman.load('acme'); folder = os.environ['ACME_DATA']; show(os.listdir(folder))"
    assert machine.value(script) == machine.value(script) == ["a.bc"]
    assert machine.value(script, ACME_DATA=machine.work) == []


def test_resolve_and_fetch_load_nothing(machine, three_flavors):
    assert machine.value("""
        import os
        chosen, cached = flavorman.resolve("acme").chosen, os.path.exists(os.environ["FLAVORMAN_CACHE_DIR"])
        path = flavorman.fetch("acme")
        show([chosen.flavor, cached, os.path.isfile(path), "libacme" in open("/proc/self/maps").read()])
    """) == ["cu112", False, True, False]
