"""The real GPU builds, with NVIDIA's real libraries and the simulated driver. About 25 GB of disk."""

import re
import sys

import pytest
from support.machine import ROOT, codes

EXAMPLES = {
    "mxnet": "mxnet_matrix_product",
    "xgboost": "xgboost_train",
    "tensorflow": "tensorflow_eager",
    "onnxruntime": "onnxruntime_model",
}
ANSWERS = {"xgboost": "[1.0, 20.0, 33.0]", "onnxruntime": "[5.0, 0.0]"}


def run_example(machine, engine, **variables):
    """The example's line, and the CUDA libraries that were mapped at its end."""
    *lines, mapped = machine.python(
        f"""
        import runpy, sys
        sys.argv.append("--cpu")
        runpy.run_path({str(ROOT / "examples" / f"{EXAMPLES[engine]}.py")!r})
        lines = [line for line in open("/proc/self/maps") if any(n in line for n in ("/libcu", "/libnv", "/libnccl"))]
        print(*{{line.split()[-1] for line in lines}})
    """,
        **variables,
    ).stdout.split("\n")[:-1]
    return lines[-1], [path for path in mapped.split() if not re.search("libcuda.so|libnvidia-ml", path)]


@pytest.mark.parametrize(
    ("engine", "host", "build", "libraries"),
    [
        ("mxnet", "cu112/sm_61", "1.9.1 cu112", 10),
        ("mxnet", "cu114/sm_37", "1.9.1 cu102", 10),
        ("mxnet", "cu124/sm_86", "1.9.1 cu117", 11),
        ("xgboost", "cu129/sm_90", "3.4.1 cu129", 0),
        ("xgboost", "cu133/sm_90", "3.4.1 cu133", 0),
        ("xgboost", "cu130/sm_61", "3.2.0 cu129", 0),
        ("xgboost", "cu112/sm_61", "2.0.3 cu118", 0),
        ("onnxruntime", "cu124/sm_80", "1.26.0 cu128", 7),
        ("onnxruntime", "cu122/sm_52", "1.20.2 cu122", 14),
        ("onnxruntime", "cu130/sm_100", "1.28.0 cu130", 8),
        ("onnxruntime", "cu130/sm_120", "1.32.0 cu130", 8),
        ("tensorflow", "cu128/sm_90", "2.22.0 cu125", 11),
        ("tensorflow", "cu114/sm_37", "2.14.1 cu118", 8),
    ],
)
def test_a_machine_with_only_the_driver(stocked, driver, engine, host, build, libraries):
    driver(host)
    report = stocked.json("load", engine)
    assert (f"{report['version']} {report['flavor']}", report["gpus"]) == (build, [0])
    has_only_ptx = (engine, host) == ("tensorflow", "cu128/sm_90")
    assert set(codes(report)) - {"engine-setting"} == ({"ptx-jit"} if has_only_ptx else set())
    # TensorFlow would hand its work to the simulated GPU, which runs nothing.
    hidden = {"CUDA_VISIBLE_DEVICES": "-1", "FLAVORMAN_FLAVOR": report["flavor"]} if engine == "tensorflow" else {}
    line, mapped = run_example(stocked, engine, **hidden)
    assert line == f"{engine} {build}: {ANSWERS.get(engine, '[58.0, 64.0, 139.0, 154.0]')}"
    assert len(mapped) >= libraries and all(path.startswith(str(stocked.cache)) for path in mapped)


def test_fusion_is_off_only_where_nvrtc_is_newer_than_the_driver(stocked, driver):
    script = (
        "import os; mx = flavorman.load('mxnet'); show([os.environ.get('MXNET_USE_FUSION'), "
        "[w.code for w in mx.warnings]])"
    )
    driver("cu112/sm_61")
    assert stocked.value(script) == stocked.value(script) == ["0", ["engine-setting"]]
    assert stocked.value(script, MXNET_USE_FUSION=1) == ["1", []]
    driver("cu124/sm_61", "newer")
    assert stocked.value(script) == [None, []]


@pytest.mark.parametrize(
    ("flavor", "version", "build"),
    [("cu102mkl", "1.9.1", "1.9.1 cu102"), ("cu100", "1.4.1", "1.4.1 cu100"), ("cu110", "1.9.1", "1.9.1 cu110")],
)
def test_old_toolkits_come_from_conda_forge(stocked, driver, flavor, version, build):
    driver("cu112/sm_61")
    line, mapped = run_example(stocked, "mxnet", MXNET_FLAVOR=flavor, FLAVORMAN_MXNET_VERSION=version)
    assert line == f"mxnet {build}: [58.0, 64.0, 139.0, 154.0]"
    assert len(mapped) >= 6 and all(path.startswith(str(stocked.cache)) for path in mapped)


def test_a_real_wheel_as_the_override(stocked, driver, tmp_path):
    driver("cu112/sm_61")
    stocked.run("fetch", "xgboost", "--host", "cu130/sm_61", "--to", tmp_path / "wheels")
    report = stocked.json("load", "xgboost", XGBOOST_LIBRARY_PATH=next((tmp_path / "wheels").glob("*.whl")))
    assert (report["version"], report["gpus"], codes(report)) == ("3.2.0", [], ["cpu-fallback"])


@pytest.mark.parametrize(
    ("engine", "host"), [("mxnet", "cu112/sm_61"), ("onnxruntime", "cu124/sm_80"), ("tensorflow", "cu128/sm_90")]
)
def test_a_real_gpu_library_as_the_override_is_supplied(stocked, driver, engine, host):
    driver(host)
    custom = {f"{engine.upper()}_LIBRARY_PATH": stocked.json("load", engine)["path"]}
    assert stocked.json("load", engine, **custom)["gpus"] == [0]
    assert "libcudnn" in stocked.value(f"flavorman.load({engine!r}); show(open('/proc/self/maps').read())", **custom)


@pytest.mark.parametrize(
    ("engine", "host"),
    [
        ("mxnet", "cu112/sm_61"),
        ("xgboost", "cu129/sm_90"),
        ("onnxruntime", "cu124/sm_80"),
        ("tensorflow", "cu128/sm_90"),
    ],
)
def test_the_doctor_is_not_fooled_by_a_gpu_that_runs_nothing(stocked, driver, engine, host):
    driver(host)
    assert stocked.json("doctor", engine, status=1)["engines"][0]["tests"] == {"cpu": "passed", "gpu 0": "failed"}


def test_an_installed_toolkit_of_wheels_saves_the_downloads(stocked, driver):
    wheels = [
        "nvidia-cuda-runtime-cu12==12.9.79",
        "nvidia-cublas-cu12==12.9.1.4",
        "nvidia-cufft-cu12==11.4.1.4",
        "nvidia-curand-cu12==10.3.10.19",
        "nvidia-nvjitlink-cu12==12.9.86",
        "nvidia-cuda-nvrtc-cu12==12.9.86",
        "nvidia-cudnn-cu12==9.29.0.40",
    ]
    site = stocked.folder / "site"
    stocked.execute(sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target", site, *wheels)
    driver("cu124/sm_80,sm_61")
    stocked.set(PYTHONPATH=site)
    _, mapped = run_example(stocked, "onnxruntime", CUDA_VISIBLE_DEVICES=0)
    assert len(mapped) >= 5 and all(path.startswith(str(site)) for path in mapped)
    (runtime,) = stocked.json("resolve", "onnxruntime")["chosen"]["runtimes"]
    assert "cudnn_cu12-9.10" in runtime


def test_real_cudnn_answers_with_another_on_the_loader_path(stocked, driver):
    driver("cu130/sm_120", "newer")
    stocked.run("fetch", "onnxruntime")
    (other,) = stocked.cache.glob("v1/entries/*/files/nvidia/cudnn/lib/libcudnn_ext.so.9")  # 9.29, for CUDA 13
    folder = driver("cu124/sm_80")
    script = """
        import ctypes
        flavorman.load("onnxruntime")
        cudnn = ctypes.CDLL("libcudnn.so.9")
        numbers = [cudnn.cudnnGetVersion(), cudnn.cudnnOpsVersionCheck(), cudnn.cudnnCnnVersionCheck()]
        show([numbers, list({line.split()[-1] for line in open("/proc/self/maps") if "libcudnn" in line})])"""
    numbers, mapped = stocked.value(script, LD_LIBRARY_PATH=f"{folder}:{other.parent}")
    assert numbers == [91002, 0, 0] and len(mapped) == 8 and str(other.parent) not in str(mapped)
