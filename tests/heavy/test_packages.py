"""`check`, `install` and `preload` on real packages. The environments come from uv's cache, as hard links."""

import sys

import pytest
from support.machine import ROOT
from support.real_site import RealSite
from support.site import told

import flavorman
from flavorman._packages.facts.environment import environment_of
from flavorman._packages.facts.installed import read_environment
from flavorman._packages.facts.targets import machines_named, targets_for
from flavorman._packages.families.operations_child import OPERATIONS
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.running import failure_on

NEW_TORCH = ("torch==2.14.1", "torchvision==0.29.1", "torchaudio==2.11.1", "bitsandbytes==0.50.2")
OLD_TORCH = ("torch==2.7.1", "torchvision==0.22.1", "torchaudio==2.7.1", "bitsandbytes==0.50.2", "xformers==0.0.31")
CUDA_12 = (
    *("tensorflow[and-cuda]==2.22.0", "jax[cuda12]==0.10.2", "cupy-cuda12x==14.3.0", "ctranslate2==4.9.4"),
    *("xgboost==3.2.0", "faiss-gpu-cu12==1.14.1.post1", "catboost==1.2.10", "nvidia-cudnn-cu12==9.10.2.21"),
)
ONNX = ("onnxruntime-gpu[cuda,cudnn]==1.32.0",)
ADA = "cu130/sm_89"

# Pascal, Volta, Turing, Ada, Hopper and Blackwell: with driver 580, then with an old one.
HOSTS = [f"cu130/sm_{n}" for n in (61, 70, 75, 89, 90, 120)]
HOSTS += ["cu114/sm_61", "cu114/sm_70", "cu122/sm_75", "cu122/sm_89", "cu122/sm_90", "cu128/sm_120"]
# From each library's targets and toolkit. The letters are the verdict and the first reason.
LETTERS = {"g": ("gpu", None), "j": ("gpu", "ptx-jit"), "p": ("partly", "needs-preload")}
LETTERS |= {"A": ("broken", "gpu-architecture"), "D": ("broken", "driver-too-old"), "s": ("partly", "driver-too-old")}
VERDICTS = {
    NEW_TORCH: {"torch": "AAgggg DDDDDD", "torchvision": "AAgggg DDDDDD", "bitsandbytes": "AAgggg DDDDDD"},
    OLD_TORCH: {"torch": "gggggA DDgggA", "bitsandbytes": "gggggA DDgggA", "xformers": "AAggg? DDggg?"},
    ONNX: {"onnxruntime-gpu": "AApppp DDDDDD"},
    CUDA_12: {
        "tensorflow": "ggggjj DDggsj",
        "jax": "gggggg DDgggg",
        "cupy-cuda12x": "gggggg DDgggg",
        "xgboost": "gggggg DDgggg",
        "ctranslate2": "pppp?p DDppDp",
        "faiss-gpu-cu12": "AgggAA DDggAA",
        "catboost": "gjgggj gDgggj",
    },
}


@pytest.fixture
def real(machine, work):
    return lambda *requirements, **options: RealSite(machine, work, *requirements, **options)


def cure(site, name, code, host=ADA, **variables):
    report = site.check(host, status=1, **variables)[name]
    assert code in told(report)[1]
    site.paste(report, **variables)
    assert all(each["verdict"] in ("gpu", "partly") for each in site.check(host, **variables).values())


@pytest.mark.parametrize("requirements", VERDICTS, ids=lambda requirements: requirements[0])
def test_verdicts(real, requirements):
    site, wrong = real(*requirements), []
    on_every_host = flavorman.check_packages(host=HOSTS, python=site.python)
    for position, host in enumerate(HOSTS):
        reports = {report.name: report for report in on_every_host if report.host == host}
        for name, letters in VERDICTS[requirements].items():
            letter, report = letters.replace(" ", "")[position], reports[name]
            codes = [reason.code for reason in report.reasons]
            if letter == "?":  # its own PTX would run; ctranslate2 needs preloading too, and xformers needs torch
                holds = (report.verdict, codes[0]) in [("partly", "ptx-jit"), ("broken", "ptx-jit")]
            else:
                holds = (report.verdict, next(iter(codes), None)) == LETTERS[letter]
            wrong += [] if holds else [f"{name} on {host}: {report.verdict} {codes}"]
    assert wrong == []


@pytest.mark.parametrize("requirements", VERDICTS, ids=lambda requirements: requirements[0])
def test_each_operation_is_right_on_the_cpu_and_fails_with_no_gpu(real, requirements):
    environment = environment_of(real(*requirements).python)
    judgement = Judgement(read_environment(environment), targets_for(environment, machines_named([ADA]))[0])
    tested = {each.package.name: each for each in judgement.of_interest if each.package.project.name in OPERATIONS}
    on_the_cpu = {name: failure_on(None, each, environment) for name, each in tested.items() if "cupy" not in name}
    assert on_the_cpu == dict.fromkeys(on_the_cpu)
    assert tested and all(failure_on(0, each, environment) for each in tested.values())


def test_xgboost_replaces_torchs_nccl_and_is_then_uninstalled(real):
    site = real(*NEW_TORCH[:1])
    site.uv("install", "xgboost==3.2.0")
    cure(site, "torch", "files-contested")
    site.uv("install", "nvidia-nccl-cu12")
    site.uv("uninstall", "nvidia-nccl-cu12")
    assert not site.imports("import torch")
    cure(site, "torch", "files-missing")
    assert site.imports("import torch")


def test_both_onnx_runtimes(real):
    site = real(*ONNX)
    site.uv("install", "onnxruntime==1.32.0")
    has_cuda = "import onnxruntime as o; assert 'CUDAExecutionProvider' in o.get_available_providers()"
    assert not site.imports(has_cuda)
    cure(site, "onnxruntime-gpu", "files-contested")
    assert site.imports(has_cuda)


def test_a_driver_that_is_too_old_and_the_users_index_alone(real, driver):
    site = real(*NEW_TORCH[:2])
    driver("cu122/sm_75")
    assert told(site.check(None, status=1)["torch"]) == ("broken", ["driver-too-old"])
    document = site.machine.json("install", "torch", "--python", site.python, "--yes")
    assert [(each["version"], each["flavor"]) for each in document["packages"]] == [
        ("2.10.0", "cu128"),
        ("0.25.0", "cu128"),
    ]
    assert site.imports("import torch, torchvision; assert torch.version.cuda == '12.8'")
    assert [told(each) for each in site.check(None).values()] == [("gpu", [])] * 2


def test_a_cpu_build(real):
    site = real("xgboost-cpu==3.2.0", installer="pip")
    cure(site, "xgboost-cpu", "cpu-build", "cu130/sm_61")
    assert site.imports("import xgboost; assert xgboost.build_info()['USE_CUDA']")


@pytest.mark.parametrize(
    ("intruder", "name"), [("torchvision==0.22.1", "torchvision"), ("torchaudio==2.10.0", "torchaudio")]
)
def test_a_companion_for_another_torch(real, intruder, name):
    site = real(*NEW_TORCH[:1], "numpy", "pillow")
    site.uv("install", "--no-deps", intruder)
    assert not site.imports(f"import {name}")
    cure(site, name, "companion-mismatch")
    assert site.imports(f"import {name}")


def test_an_extension_for_another_torch(real):
    site = real("torch==2.10.0", "numpy")
    site.uv("install", "--no-deps", "xformers==0.0.31")
    opens = "import xformers._cpp_lib as library; assert library._cpp_library_load_exception is None"
    assert not site.imports(opens)
    cure(site, "xformers", "companion-mismatch")
    assert site.imports(opens)


@pytest.mark.parametrize(("release", "is_shadowed"), [("2.5.1", True), ("2.7.1", None), ("2.14.1", False)])
def test_an_older_nvjitlink_on_the_loader_path(real, shop, driver, release, is_shadowed):
    site = real(f"torch=={release}")
    decoy = shop.library(f"libnvJitLink.so.{13 if release == '2.14.1' else 12}").parent
    driver(ADA)
    site.machine.set(LD_LIBRARY_PATH=f"{decoy}:{site.machine.env['LD_LIBRARY_PATH']}")
    fails = not site.imports("import torch")
    assert is_shadowed in (None, fails)
    report = site.check(None, status=int(fails))["torch"]
    assert told(report) == (("broken", ["library-shadowed"]) if fails else ("gpu", []))
    if fails:
        site.paste(report, f"'{site.python}' -c 'import torch'")


@pytest.mark.parametrize("has_wheels", [True, False])
def test_preload_brings_onnx_runtimes_provider_to_the_driver(real, driver, has_wheels):
    site = real("onnxruntime-gpu[cuda,cudnn]==1.26.0" if has_wheels else "onnxruntime-gpu==1.26.0")
    driver("cu128/sm_89")
    script = """
        import onnxruntime
        from flavorman._ground.base.onnx_model import small_model
        onnxruntime.InferenceSession(small_model(), providers=["CUDAExecutionProvider"])
    """
    machine = site.machine.set(PYTHONPATH=site.folder)
    lacks_a_library = "cannot open shared object file"
    assert lacks_a_library in machine.python(script).stderr
    for result in (
        machine.python(f"\n        import flavorman; assert flavorman.preload('onnxruntime'){script}"),
        machine.run("run", "--package", "onnxruntime", "--", sys.executable, "-c", f"if True:{script}"),
    ):
        said = result.stdout + result.stderr
        assert lacks_a_library not in said and "CUDA failure" in said and "warning [" not in said
    assert not any(
        "onnxruntime" in each["file"] for each in machine.json("cache", "list")["entries"] if each["kind"] == "runtime"
    )


def test_tensorflow_finds_its_wheels_as_check_says(real, driver):
    site = real("tensorflow[and-cuda]==2.22.0")
    driver(ADA)
    script = "import tensorflow as tf; tf.config.list_physical_devices()"
    complains = "Cannot dlopen some GPU libraries" in site.machine.execute(site.python, "-c", script).stderr
    assert (site.check(None)["tensorflow"]["verdict"] != "gpu") == complains


def test_the_readmes_first_screen(real, driver):
    site = real("xgboost-cpu==3.2.0", installer="pip")
    driver("cu130/sm_61")
    _, checked, _, loaded, *_ = (ROOT / "README.md").read_text().split("```")
    printed = site.machine.run("check", "--python", site.python, status=1).stdout
    shown = printed.replace(f" --python {site.python}", "").replace(str(site.prefix), "/srv/env")
    assert checked == f"console\n$ flavorman check\n{shown}"
    (site.machine.work / "example.txt").write_text(loaded)
    assert "3 passed" in site.machine.execute(sys.executable, "-m", "doctest", "-v", "example.txt").stdout
