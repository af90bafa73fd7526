"""llama.cpp and LightGBM: their CUDA builds under the simulated driver, a real model, and backends as plugins."""

import sys
import tarfile

import pytest
from support.gpus import posing_vulkan
from support.llama_builds import build_llama, llama_source
from support.machine import ROOT, codes
from support.models import smol_model

EXAMPLE = ROOT / "examples/llama_generate.py"


@pytest.fixture
def model(machine, venv, work):
    if not (path := work / "smol.gguf").exists():
        fetch = """if True:
            import huggingface_hub, sys
            files = ["config.json", "tokenizer.json", "model.safetensors"]
            model = "HuggingFaceTB/SmolLM2-135M-Instruct"
            huggingface_hub.snapshot_download(model, local_dir=sys.argv[1], allow_patterns=files)"""
        machine.execute(venv("hub", "huggingface_hub") / "python", "-c", fetch, work / "smol")
        smol_model(work / "smol", path)
    return path


def test_a_real_model_on_the_cpu_and_on_lavapipe(stocked, model, tmp_path):
    command = [sys.executable, EXAMPLE, model, "The capital of France is", 4]
    assert "is Paris" in stocked.execute(*command).stdout
    on_a_card = stocked.execute(*command, VK_DRIVER_FILES=posing_vulkan(tmp_path), GGML_VK_DISABLE_COOPMAT=1)
    assert "vulkan=[0]>: The capital of France is Paris" in on_a_card.stdout and "31/31 layers" in on_a_card.stderr
    words = ["--model", model, "--prompt", "The capital of France is?", "--n-predict", 12, "--temp", 0, "--single-turn"]
    assert "Paris" in stocked.run("run", "llama", "--", "llama-cli", *words).stdout


@pytest.mark.parametrize(
    ("engine", "host", "chosen", "warnings"),
    [
        ("llama", "cu129/sm_80", "7880 cu129", ["ptx-jit"]),
        ("llama==7700", "cu130/sm_89", "7700 cu130", []),
        ("lightgbm", "cu130/sm_80", "4.6.0 cu130", []),
    ],
)
def test_cuda_builds_load(stocked, driver, engine, host, chosen, warnings):
    driver(host)
    report = stocked.json("load", engine)
    assert (f"{report['version']} {report['flavor']}", report["gpus"], codes(report)) == (chosen, [0], warnings)
    tests = stocked.json("doctor", engine, status=1)["engines"][0]["tests"]
    assert tests == {"cpu": "passed", "gpu 0": "failed"}  # the simulated driver runs no kernel


def test_a_checkout_that_cmake_has_built(stocked, model, work):
    source, _ = llama_source(work)
    if not (source / "build/bin/libllama.so").exists():
        build_llama(work, source / "build", "-DCMAKE_BUILD_WITH_INSTALL_RPATH=OFF")
    result = stocked.execute(sys.executable, EXAMPLE, model, "The capital of France is", 1, LLAMA_LIBRARY_PATH=source)
    assert "is Paris" in result.stdout and "FallbackWarning" not in result.stderr
    assert codes(stocked.json("load", "llama>=7000", LLAMA_LIBRARY_PATH=source)) == ["version-unknown"]


def test_a_release_whose_backends_are_plugins(stocked, model, work, tmp_path):
    """Built here from the source in llama-cpp-python's, and packed as llama.cpp's own releases are."""
    (source, _), archive = llama_source(work), work / "llama-b9000-bin-ubuntu-x64.tar.gz"
    if not archive.exists():
        build_llama(work, work / "llama-build", "-DGGML_BACKEND_DL=ON")
        with tarfile.open(archive, "w:gz", compresslevel=1) as packed:
            packed.add(work / "llama-build/bin", "llama-b9000")

    report = stocked.json("load", "llama", LLAMA_LIBRARY_PATH=archive)
    assert (report["source"], codes(report)) == ("LLAMA_LIBRARY_PATH", ["not-bound"])
    devices = "e = flavorman.load('llama'); show(e.lib.ggml_backend_dev_count())"
    assert [stocked.value(devices, LLAMA_LIBRARY_PATH=archive) for _ in "ab"] == [1, 1]
    stocked.run("manifest", "add", "llama.toml", archive)
    assert stocked.json("load", "llama", "--manifest", "llama.toml")["version"] == "9000"

    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    (tmp_path / "llama-b9000/include").mkdir()
    for header in [*source.glob("include/*.h"), *source.glob("ggml/include/*.h")]:
        (tmp_path / "llama-b9000/include" / header.name).write_bytes(header.read_bytes())
    result = stocked.execute(
        sys.executable, EXAMPLE, model, "The capital of France is", 1, LLAMA_LIBRARY_PATH=tmp_path / "llama-b9000"
    )
    assert "is Paris" in result.stdout and "slow" not in result.stderr
