import json
import os
import signal
import time

import pytest
from make import build_driver
from support.machine import COMMAND, wait_until
from support.shop import gpu_code


def problems(profile):
    return [problem["code"] for problem in profile["problems"]]


def test_the_short_form_leads(machine, driver):
    driver("cu112/sm_61", version="460.39")
    assert machine.run("detect").stdout.splitlines()[0] == "cu112/sm_61"
    profile = machine.json("detect")
    assert profile["driver"] == {"version": "460.39", "cuda": "11.2"}
    assert profile["gpus"] == [{"index": 0, "name": "Simulated GPU", "sm": "sm_61"}]
    assert profile["problems"] == []


def test_the_platform_is_as_other_tools_see_it(machine):
    profile = machine.json("detect")
    assert profile["arch"] == os.uname().machine
    assert "glibc " + profile["libc"]["version"] == machine.execute("getconf", "GNU_LIBC_VERSION").stdout.strip()
    library = machine.execute("cc", "-print-file-name=libstdc++.so.6").stdout.strip()
    with open(library, "rb") as file:
        data = file.read()
    major, _, last = profile["glibcxx"].rpartition(".")
    assert f"GLIBCXX_{major}.{last}\0".encode() in data
    assert f"GLIBCXX_{major}.{int(last) + 1}\0".encode() not in data
    assert {"sse2", "asimd"} & set(profile["cpu_features"])


def test_no_driver_is_no_problem(machine, no_real_driver):
    profile = machine.json("detect")
    assert (profile["driver"], profile["gpus"], profile["problems"]) == (None, [], [])
    assert machine.run("detect").stdout.splitlines()[0] == "cpu"


def test_gpus_come_in_cudas_order(machine, driver):
    driver("cu129/sm_61,sm_86,sm_120")
    gpus = machine.json("detect", CUDA_VISIBLE_DEVICES="2,0")["gpus"]
    assert [(gpu["index"], gpu["sm"]) for gpu in gpus] == [(0, "sm_120"), (1, "sm_61")]


@pytest.mark.parametrize(
    ("value", "code"), [("", "gpus-hidden"), ("-1", "gpus-hidden"), ("NoDevFiles", "gpus-hidden"), ("5", "no-device")]
)
def test_hidden_gpus(machine, driver, value, code):
    driver()
    profile = machine.json("detect", CUDA_VISIBLE_DEVICES=value)
    assert (problems(profile), profile["gpus"], profile["driver"]["cuda"]) == ([code], [], "11.2")
    assert "CUDA_VISIBLE_DEVICES" in profile["problems"][0]["message"]


@pytest.mark.parametrize(
    ("behaviour", "code", "words"),
    [
        ({"INIT_STATUS": 34}, "stub-driver", "stub for compiling"),
        ({"INIT_STATUS": 803}, "driver-mismatch", "reboot"),
        ({"INIT_STATUS": 804}, "driver-mismatch", "cuda-compat"),
        ({"INIT_STATUS": 100}, "no-device", "shows no GPU"),
        ({"INIT_STATUS": 802}, "driver-error", "Fabric Manager"),
        ({"INIT_STATUS": 555}, "driver-error", "555"),
        ({"CRASHES": 1}, "driver-error", "Segmentation fault"),
    ],
)
def test_a_bad_driver_is_named(machine, driver, no_real_driver, behaviour, code, words):
    driver(**behaviour)
    profile = machine.json("detect")
    assert (problems(profile), profile["gpus"]) == ([code], [])
    assert words in profile["problems"][0]["message"]


def test_a_hanging_driver_is_killed(machine, driver, tmp_path):
    driver(HANGS=1, INIT_LOG=json.dumps(str(tmp_path / "log")))
    assert problems(machine.json("detect", FLAVORMAN_PROBE_TIMEOUT=3, timeout=30)) == ["probe-timeout"]
    assert not os.path.exists(f"/proc/{int((tmp_path / 'log').read_text())}")


def test_the_probe_ends_with_its_parent(machine, driver, tmp_path):
    log = tmp_path / "log"
    driver(HANGS=1, INIT_LOG=json.dumps(str(log)))
    with machine.start(*COMMAND, "detect") as parent:
        while not (log.exists() and log.read_text()):
            time.sleep(0.05)
        parent.kill()

    def is_alive():
        try:
            with open(f"/proc/{int(log.read_text())}/stat") as status:
                return ") Z" not in status.read()
        except OSError:
            return False

    assert not all(is_alive() and not time.sleep(0.1) for _ in range(100))


def test_a_hanging_nvml_costs_only_the_version(machine, driver, no_real_driver):
    driver(NVML_HANGS=1)
    profile = machine.json("detect", timeout=25)
    assert (profile["driver"], len(profile["gpus"]), problems(profile)) == ({"version": None, "cuda": "11.2"}, 1, [])


def test_a_driver_that_prints_is_not_believed_or_echoed(machine, driver):
    driver(PRINTS=1)
    result = machine.run("detect", "--json")
    assert (len(json.loads(result.stdout)["gpus"]), result.stderr) == (1, "")


def test_one_broken_gpu_leaves_the_others(machine, driver):
    driver("cu124/sm_80,sm_86", BROKEN_GPU=0)
    profile = machine.json("detect")
    assert ([gpu["index"] for gpu in profile["gpus"]], problems(profile)) == ([1], ["driver-error"])


def test_an_empty_file_does_not_hide_the_driver(machine, driver, tmp_path):
    good = driver()
    (tmp_path / "libcuda.so.1").touch()
    profile = machine.json("detect", LD_LIBRARY_PATH=f"{tmp_path}:{good}")
    assert (len(profile["gpus"]), problems(profile)) == (1, [])


def test_an_empty_file_alone_is_named(machine, tmp_path, no_real_driver):
    (tmp_path / "libcuda.so.1").touch()
    profile = machine.json("detect", LD_LIBRARY_PATH=tmp_path)
    assert problems(profile) == ["driver-error"]
    assert f"{tmp_path}/libcuda.so.1: file too short" in profile["problems"][0]["message"]


def test_a_stub_does_not_hide_the_driver(machine, driver, tmp_path):
    good, stub = driver(), build_driver(tmp_path / "stubs", INIT_STATUS=34)
    profile = machine.json("detect", LD_LIBRARY_PATH=f"{stub}:{good}")
    assert (len(profile["gpus"]), problems(profile)) == (1, ["stub-driver"])


@pytest.mark.parametrize(
    "place",
    [
        "/usr/lib/wsl/lib",
        "/run/opengl-driver/lib",
        f"/usr/lib/{os.uname().machine}-linux-gnu/nvidia",
        "/usr/local/nvidia/lib64",
    ],
)
def test_places_that_the_loader_does_not_know(machine, tmp_path, unshare, no_real_driver, place):
    built, top = build_driver(tmp_path / "built"), "/" + place.split("/")[1]
    script = f"""
        mount -t tmpfs none /mnt && mkdir -p /mnt/upper{place[len(top) :]} && cp {built}/* /mnt/upper{place[len(top) :]}
        mount -t overlay none -o lowerdir=/mnt/upper:{top} {top} && exec "$@" """
    shown = machine.value("show(str(flavorman.detect()))", prefix=[*unshare, "sh", "-ec", script, "-"])
    assert shown == "cu112/sm_61"


def test_the_caller_never_loads_the_driver(machine, driver, tmp_path):
    driver(INIT_LOG=json.dumps(str(tmp_path / "log")))
    pid, is_mapped, sm = machine.value("""
        import os
        host = flavorman.detect()
        show([os.getpid(), "libcuda" in open("/proc/self/maps").read(), host.gpus[0].sm])""")
    assert (is_mapped, sm) == (False, "sm_61")
    assert int((tmp_path / "log").read_text()) != pid


def found_under(profile, folder):
    return {each["soname"]: each for each in profile["libraries"] if each["path"].startswith(str(folder))}


def install(shop, folder, soname, file=None, source="int something;"):
    folder.mkdir(parents=True, exist_ok=True)
    shop.library(soname, source).rename(folder / (file or soname))
    if file:
        (folder / soname).symlink_to(file)


@pytest.mark.parametrize("variable", ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH"])
def test_an_installed_toolkit(machine, shop, tmp_path, variable):
    lib = tmp_path / "cuda" / "lib64"
    install(shop, lib, "libcudart.so.11.0", "libcudart.so.11.2.152")
    install(shop, lib, "libcurand.so.10", "libcurand.so.10.2.3.152")
    install(shop, lib, "libcudnn.so.8", "libcudnn.so.8.1.0")
    install(shop, lib, "libcudnn_ops_infer.so.8", source=gpu_code(sass=[61, 70], ptx=[70], isa=(7, 2)))
    (lib / "libcublas.so.11").touch()
    found = found_under(machine.json("detect", **{variable: lib if variable.startswith("LD") else lib.parent}), lib)
    assert set(found) == {"libcudart.so.11.0", "libcurand.so.10", "libcudnn.so.8", "libcudnn_ops_infer.so.8"}
    assert (found["libcurand.so.10"]["version"], found["libcurand.so.10"]["cuda"]) == ("10.2.3.152", "11.2")
    cudnn = found["libcudnn.so.8"]
    assert [cudnn[key] for key in ("version", "cuda", "sass", "ptx")] == [
        "8.1.0",
        "11.2",
        ["sm_61", "sm_70"],
        ["compute_70"],
    ]


def test_nvidias_wheels(machine, shop, tmp_path):
    site = tmp_path / "site"
    install(shop, site / "nvidia/cuda_runtime/lib", "libcudart.so.12")
    install(shop, site / "nvidia/cufft/lib", "libcufft.so.11")
    install(shop, site / "nvidia/cudnn/lib", "libcudnn.so.9", source=gpu_code(sass=[61, 75, 90]))
    for name in ("cuda_runtime_cu12-12.4.127", "cufft_cu12-11.2.1.3", "cudnn_cu12-9.29.0.40"):
        (site / f"nvidia_{name}.dist-info").mkdir()
    found = found_under(machine.json("detect", PYTHONPATH=site), site)
    assert {soname: (each["version"], each["cuda"]) for soname, each in found.items()} == {
        "libcudart.so.12": ("12.4.127", "12.4"),
        "libcufft.so.11": ("11.2.1.3", "12.4"),
        "libcudnn.so.9": ("9.29.0.40", "12"),
    }
    assert found["libcudnn.so.9"]["sass"] == ["sm_75", "sm_90"], "9.11 dropped Pascal, whatever its bytes hold"


def test_a_system_library_out_of_reach(machine, tmp_path, no_libgomp_of_pythons_own):
    (tmp_path / "libgomp.so.1").touch()
    assert "libgomp.so.1" in machine.json("detect", LD_LIBRARY_PATH=tmp_path)["missing_libraries"]


def test_a_saved_profile_reads_back_whole(machine, driver, tmp_path):
    driver("cu124/sm_61,sm_86")
    (tmp_path / "node.json").write_text(machine.run("detect", "--json").stdout)
    assert machine.value(f"""
        from flavorman._ground.host.profile import host_from
        show(host_from({str(tmp_path / "node.json")!r}) == flavorman.detect())""")


def test_stray_modules_in_the_working_folder_are_not_run(machine, driver):
    driver()
    for name in ("json", "ctypes", "pip"):
        (machine.work / f"{name}.py").write_text("raise SystemExit('stray')")
    assert len(machine.json("detect")["gpus"]) == 1


def test_a_job_that_is_suspended_while_the_driver_answers(machine, driver, tmp_path):
    log = tmp_path / "log"
    driver(INIT_MILLISECONDS=1000, INIT_LOG=json.dumps(str(log)))
    with machine.start("setsid", *COMMAND, "detect", FLAVORMAN_PROBE_TIMEOUT=8) as job:
        wait_until(log.exists)
        os.killpg(job.pid, signal.SIGSTOP)
        time.sleep(9)
        os.killpg(job.pid, signal.SIGCONT)
        assert job.communicate()[0].splitlines()[0] == "cu112/sm_61"


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/false"])
def test_a_bad_interpreter_is_named(machine, python):
    assert "FLAVORMAN_PYTHON" in machine.error("detect", code="bad-setting", FLAVORMAN_PYTHON=python)
