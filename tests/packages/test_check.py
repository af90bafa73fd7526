"""`check`: verdicts from packages' bytes."""

import json
import shutil
import sys

import pytest
from support.shop import fatbin
from support.site import NEW_GPUS, OLD_GPUS, told

import flavorman

ADA, PASCAL = "cu130/sm_89", "cu130/sm_61"


def kernels(wheels, name="kernels", requires=(), **code):
    library = wheels.library("_core.abi3.so", **code)
    return wheels.wheel(name, "1.0", {f"{name}/_core.abi3.so": library}, requires)


@pytest.mark.parametrize(
    ("host", "ptx", "verdict", "gpus"),
    [
        ("cu126/sm_89", (), ("gpu", []), [0]),
        ("cu122/sm_80", (), ("gpu", []), [0]),
        ("cu126/sm_61", (), ("broken", ["gpu-architecture"]), []),
        ("cu126/sm_61,sm_86", (), ("partly", ["gpu-architecture"]), [1]),
        ("cu114/sm_80", (), ("broken", ["driver-too-old"]), []),
        ("cu128/sm_120", (80,), ("gpu", ["ptx-jit"]), [0]),
        ("cu122/sm_90", (80,), ("broken", ["driver-too-old"]), []),
        ("cpu", (), ("cpu", ["no-gpu"]), []),
    ],
)
def test_a_package_that_no_table_knows(site, wheels, host, ptx, verdict, gpus):
    site.add(
        kernels(wheels, sass=(70, 80), ptx=ptx), wheels.wheel("plain", "1", {"plain/a.so": wheels.library("a.so")})
    )
    reports = site.check(host, status=int(verdict[0] == "broken"))
    assert list(reports) == ["kernels"]
    assert (told(reports["kernels"]), reports["kernels"]["gpus"], reports["kernels"]["fix"]) == (verdict, gpus, None)


def test_too_few_kernels_are_partly_and_no_error(site, wheels):
    data = ",".join(map(str, fatbin([80, 90], [90]) * 2 + fatbin([70, 80, 90], [90])))
    source = f'__attribute__((used, section(".nv_fatbin"))) static const unsigned char code[] = {{{data}}};'
    report = site.add(kernels(wheels, source=source)).check("cu126/sm_70")["kernels"]
    assert (told(report), report["gpus"]) == (("partly", ["gpu-architecture"]), [0])


def test_the_main_library_decides_and_a_vendored_one_does_not(site, wheels):
    files = {
        "k/main.so": wheels.library("main.so", NEW_GPUS),
        "k/linalg.so": wheels.library("linalg.so", (60,)),
        "k.libs/libcublas-0123abcd.so.12": wheels.library("libcublas-0123abcd.so.12", (*OLD_GPUS, 100, 120)),
    }
    assert site.add(wheels.wheel("k", "1", files)).check(PASCAL, status=1)["k"]["verdict"] == "broken"


def test_a_module_for_each_gpu_is_no_alarm(site, wheels):
    files = {f"k/sm{n}/ops.so": wheels.library("ops.so", sass) for n, sass in ((90, (80, 90)), (120, (120,)))}
    site.add(wheels.wheel("k", "1", files))
    assert [told(site.check(host)["k"]) for host in (ADA, "cu130/sm_120")] == [("gpu", [])] * 2


def test_a_compiler_adds_its_own_targets(site, wheels):
    library = wheels.library("warp.so", (80,), "12.8")
    site.add(wheels.wheel("warp-lang", "1", {"warp/bin/warp.so": library}))
    assert told(site.check(PASCAL)["warp-lang"]) == ("gpu", [])
    assert site.check("cu114/sm_37", status=1)["warp-lang"]["verdict"] == "broken"


def test_where_the_bytes_do_not_tell(site, wheels):
    opens = wheels.library("jit.so", source='const char *driver = "libcuda.so.1";')
    site.add(
        wheels.wheel("jit", "1", {"jit/jit.so": opens}),
        wheels.wheel("triton", "3", {"triton/_C.so": wheels.library("_C.so")}),
        wheels.wheel("pure", "1", {"pure.py": ""}),
        wheels.wheel("plain", "1", {"plain/a.so": wheels.library("a.so")}),
        wheels.nvidia("cublas", 12, "12.6.4", "libcublas.so.12"),
    )
    assert site.check(ADA) == {}
    reports = site.check(ADA, "jit", "triton", "pure", "nvidia-cublas-cu12", "plain")
    assert {name for name in reports if reports[name]["verdict"] != "unknown"} == {"plain"}
    assert told(reports["plain"]) == ("cpu", ["cpu-build"])


def test_a_healthy_torch_environment_is_clean(site, wheels):
    site.add(
        *wheels.torch("2.14.1", "13.0", NEW_GPUS),
        wheels.extension("torchvision", "0.29.1", "13.0", NEW_GPUS),
        wheels.extension("torchaudio", "2.11.1", "13.2", NEW_GPUS),
        wheels.extension("attention", "1", "13.0", NEW_GPUS),
        wheels.extension("codec", "1", None),
    )
    reports = site.check(ADA)
    assert {name: told(each) for name, each in reports.items()} == dict.fromkeys(
        ["attention", "torch", "torchaudio", "torchvision"], ("gpu", [])
    )
    assert list(site.check(ADA, "nvidia_nccl_CU13")) == ["torch"]
    screen = site.machine.run("check", "--python", site.prefix, "--host", ADA).stdout
    assert screen.count("\n") == 6 and "nothing is wrong" in screen


def test_what_works_through_torch_shares_its_fate_and_its_fix(site, wheels):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS), wheels.extension("attention", "1", "13.0", OLD_GPUS))
    reports = site.check(PASCAL, status=1)
    assert told(reports["attention"]) == told(reports["torch"]) == ("broken", ["gpu-architecture"])
    assert reports["attention"]["fix"] == reports["torch"]["fix"]
    assert reports["torch"]["fix"]["install"] == ["torch==2.14.1+cu126"]
    assert reports["torch"]["fix"]["uninstall"] == ["nvidia-nccl-cu13"]
    screen = site.machine.run("check", "--python", site.prefix, "--host", PASCAL, status=1).stdout
    short = f"    {sys.executable} -m flavorman check --fix --python '{site.prefix}' --host {PASCAL}"
    assert screen.splitlines().count(short) == 1


@pytest.mark.parametrize(
    ("torch_cuda", "variable", "verdict"),
    [
        ("12.6", None, "gpu"),
        ("12.9", None, "broken"),
        ("12.9", "124", "gpu"),
        ("12.6", "130", "broken"),
        (None, None, "cpu"),
    ],
)
def test_bitsandbytes_is_judged_by_the_library_that_it_takes(site, wheels, torch_cuda, variable, verdict):
    builds = {"124": OLD_GPUS, "128": (70, 80), "130": (*NEW_GPUS, 103, 110, 121)}
    files = {f"bitsandbytes/libbitsandbytes_cuda{n}.so": wheels.library("b.so", sass) for n, sass in builds.items()}
    site.add(*wheels.torch("2.7.1", torch_cuda, OLD_GPUS), wheels.wheel("bitsandbytes", "0.50", files, ["torch"]))
    report = site.check(PASCAL, "bitsandbytes", status=int(verdict != "gpu"), BNB_CUDA_VERSION=variable)["bitsandbytes"]
    assert report["verdict"] == verdict
    assert variable != "130" or report["fix"]["command"] == "unset BNB_CUDA_VERSION"


@pytest.mark.parametrize(("tag", "verdict"), [("RPATH", ("gpu", [])), ("RUNPATH", ("broken", ["library-shadowed"]))])
def test_the_loader_path_beats_a_runpath_but_not_an_rpath(site, wheels, driver, tag, verdict):
    source = "void cublasNew(void); void call(void) { cublasNew(); }"
    old, rpath = wheels.library("libcublas.so.12"), "$ORIGIN/../nvidia/cublas/lib"
    site.add(kernels(wheels, sass=OLD_GPUS, source=source, links=(old,), rpath=rpath, tag=tag))
    site.add(wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12", "void cublasNew(void) {}"))
    driver(ADA)
    site.machine.set(LD_LIBRARY_PATH=f"{old.parent}:{site.machine.env['LD_LIBRARY_PATH']}")
    report = site.check(None, status=int(tag == "RUNPATH"))["kernels"]
    assert told(report) == verdict
    assert told(site.check(ADA)["kernels"]) == ("gpu", [])  # another machine has its own loader path

    opening = f"'{site.python}' -c \"import ctypes, kernels; ctypes.CDLL('{site.folder}/kernels/_core.abi3.so')\" 2>&1"
    site.machine.execute("sh", "-c", opening, status=int(tag == "RUNPATH"))
    if report["fix"]:
        site.paste(report, opening)


def test_another_copy_that_will_do_is_no_alarm(site, wheels, driver):
    other, rpath = wheels.library("libcublas.so.12"), "$ORIGIN/../nvidia/cublas/lib"
    site.add(kernels(wheels, sass=OLD_GPUS, links=(other,), rpath=rpath, tag="RUNPATH"))
    site.add(wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12"))
    driver(ADA)
    site.machine.set(LD_LIBRARY_PATH=f"{other.parent}:{site.machine.env['LD_LIBRARY_PATH']}")
    assert told(site.check(None)["kernels"]) == ("gpu", [])


@pytest.mark.parametrize(
    ("requires", "verdict"), [(["nvidia-cublas-cu12"], ("gpu", [])), ([], ("partly", ["needs-preload"]))]
)
def test_a_package_that_asks_for_a_wheel_is_taken_to_find_it(site, wheels, requires, verdict):
    site.add(kernels(wheels, requires=requires, sass=OLD_GPUS, links=(wheels.library("libcublas.so.12"),)))
    assert told(site.add(wheels.nvidia("cublas", 12, "12.9.1", "libcublas.so.12")).check(ADA)["kernels"]) == verdict


def test_a_function_that_a_bundled_library_defines_is_not_missed_in_one_of_a_like_name(site, wheels):
    bundled = wheels.library("libcusparseLt-f80c68d1.so.0", source="void cusparseLtInit(void) {}")
    source = "void cusparseLtInit(void); void call(void) { cusparseLtInit(); }"
    main = wheels.library("k.so", OLD_GPUS, source=source, links=(wheels.library("libcusparse.so.12"), bundled))
    site.add(wheels.wheel("k", "1", {"k/k.so": main, f"k/{bundled.name}": bundled}, ["nvidia-cusparse-cu12"]))
    assert told(site.add(wheels.nvidia("cusparse", 12, "12.3", "libcusparse.so.12")).check(ADA)["k"]) == ("gpu", [])


def test_a_library_of_the_system_that_is_missing(site, wheels, driver):
    driver(ADA)
    report = site.add(kernels(wheels, sass=OLD_GPUS, links=(wheels.library("libverbs.so.7"),))).check(None, status=1)
    assert told(report["kernels"]) == ("broken", ["missing-library"])
    assert told(site.check(ADA)["kernels"]) == ("unknown", ["not-tested"])  # another machine may have it


def test_an_older_c_library(site, wheels, tmp_path):
    source = "#include <sys/random.h>\nint seed(void *out) { return getentropy(out, 4); }"
    profile = {"os": "linux", "arch": "x86_64", "libc": {"name": "glibc", "version": "2.17"}}
    (tmp_path / "old.json").write_text(json.dumps(profile))
    reports = site.add(kernels(wheels, sass=OLD_GPUS, source=source)).check(tmp_path / "old.json", status=1)
    assert told(reports["kernels"]) == ("broken", ["libc", "no-gpu"])


def test_wheels_folders_and_libraries(site, wheels, tmp_path):
    torch, _ = wheels.torch("2.14.1", "13.0", NEW_GPUS)
    assert told(site.check(ADA, torch)["torch"]) == ("gpu", [])
    assert site.check(PASCAL, torch, status=1)["torch"]["fix"] is None
    assert not list((tmp_path / "tmp").iterdir())

    site.add(kernels(wheels, sass=NEW_GPUS))
    loose = shutil.copytree(site.folder / "kernels", tmp_path / "build")
    for path, name in [(site.folder, "kernels"), (site.folder / "kernels", "kernels"), (loose, "build")]:
        assert site.check(PASCAL, path, status=1)[name]["verdict"] == "broken"
    assert site.check(ADA, loose / "_core.abi3.so")["_core.abi3.so"]["verdict"] == "gpu"


def test_editable_installs_and_those_with_no_record(site, wheels, tmp_path):
    site.add(kernels(wheels, sass=NEW_GPUS), wheels.wheel("mine", "1"))
    (site.folder / "kernels-1.0.dist-info/RECORD").unlink()
    shutil.copytree(site.folder / "kernels", tmp_path / "project/src/mine")
    origin = {"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}}
    (site.folder / "mine-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    assert [each["verdict"] for each in site.check(ADA).values()] == ["gpu", "gpu"]


def test_damaged_metadata_spoils_nothing(site, wheels):
    site.add(kernels(wheels, requires=["not a requirement!", 'a; os_name ~= "x"'], sass=NEW_GPUS))
    for name, data in [
        ("a-1.dist-info", b"\xff\xfe\0"),
        ("b.dist-info", b'"x.so,\0,\n,,,,.so\n' + b"y" * 200000 + b".so"),
    ]:
        (site.folder / name).mkdir()
        for file in ("METADATA", "RECORD", "direct_url.json"):
            (site.folder / name / file).write_bytes(data)
    assert told(site.check(ADA)["kernels"]) == ("gpu", [])


def test_bad_input(site, wheels, machine):
    site.add(kernels(wheels, sass=NEW_GPUS))
    assert "Did you mean 'kernels'?" in machine.error(
        "check", "kernel", "--python", site.python, code="unknown-package"
    )
    assert "does not exist" in machine.error("check", "./absent.whl", code="unknown-package")
    (machine.work / "text.whl").write_text("text")
    machine.error("check", "text.whl", code="bad-binary")
    assert "not a working Python" in machine.error("check", "--python", "/bin/true", code="bad-setting")
    machine.error("check", "--python", "absent", code="bad-setting")
    machine.run("check", "--run", "--host", ADA, status=2)


def test_from_python(site, wheels, monkeypatch):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS))
    monkeypatch.syspath_prepend(site.folder)
    (report,) = flavorman.check_packages("torch", host="cu128/sm_120")
    assert (report.name, report.version, report.verdict, report.gpus) == ("torch", "2.14.1", "broken", [])
    assert (report.reasons[0].code, report.fix.install, report.fix.preload) == (
        "driver-too-old",
        ["torch==2.11.0+cu128"],
        False,
    )
    assert flavorman.check_packages(host=ADA, python=site.python)[0].verdict == "gpu"


@pytest.mark.parametrize(
    ("body", "result"), [("1", "passed"), ("1 / 0", "failed"), ("__import__('os').abort()", "failed")]
)
def test_an_operation_is_run_on_each_gpu(site, wheels, driver, body, result):
    """The simulated driver runs no kernel, so this package only answers as CatBoost would."""
    driver("cu130/sm_89,sm_86")
    module = f"""
class CatBoostRegressor:
    def __init__(self, devices, **rest):
        self.tree_count_ = ({body}) if devices == "1" else 1
    def fit(self, *data):
        return self
"""
    site.add(
        wheels.wheel(
            "catboost", "1", {"catboost/__init__.py": module, "catboost/c.so": wheels.library("c.so", NEW_GPUS)}
        )
    )
    report = site.check(None, "--run", status=int(result == "failed"))["catboost"]
    assert report["tests"] == {"gpu 0": "passed", "gpu 1": result}
    assert told(report) == (("gpu", []) if result == "passed" else ("partly", ["gpu-test-failed"]))


def test_the_doctor_leads_with_packages_and_blames_no_unused_engine(site, wheels, driver, machine):
    driver("cu130/sm_120")
    site.add(wheels.onnxruntime("1.26.0", "12.8", NEW_GPUS))
    report = machine.json("doctor", "--python", site.python, status=1, PYTHONPATH=site.folder)
    assert next(iter(report)) == "packages" and told(report["packages"][0]) == ("broken", ["missing-library"])
    assert (report["findings"], report["error"]["code"]) == ([], "missing-library")
    assert "nothing is wrong" in machine.run("doctor").stdout
    assert "from source" in machine.run("doctor", status=1, FLAVORMAN_MXNET_VERSION="1.9.1").stdout


def test_optional_modules_are_no_alarm(site, wheels):
    for_torch = wheels.library("ops.so", links=(wheels.library("libtorch_cpu.so"),))
    site.add(wheels.wheel("scenes", "1", {"s/main.so": wheels.library("main.so", NEW_GPUS), "s/ops.so": for_torch}))
    reports = site.add(kernels(wheels, sass=("90a",))).check(ADA)
    assert {name: each["verdict"] for name, each in reports.items()} == {"scenes": "gpu", "kernels": "unknown"}


def test_a_wrapper_leads_to_the_package_behind_it(site, wheels):
    site.add(kernels(wheels, sass=NEW_GPUS), wheels.wheel("wrapper", "1", requires=["kernels"]))
    assert site.check(PASCAL, "wrapper", status=1)["kernels"]["verdict"] == "broken"


@pytest.mark.parametrize("command", [["check"], ["doctor"], ["install", "xgboost"]])
def test_another_active_environment_is_pointed_out(site, machine, command):
    result = machine.run(*command, VIRTUAL_ENV=site.prefix, PATH=site.python.parent)
    assert f"--python '{site.python}'" in result.stderr
