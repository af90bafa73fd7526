"""`check --fix` and `install --undo` on real packages, with the installers and Pythons that people have."""

import re
import shutil
import subprocess
import sys

import pytest
from support.real_site import UV, RealSite
from support.site import files_under, told

ADA = "cu130/sm_89"
ONNX = "onnxruntime-gpu[cuda,cudnn]==1.26.0"
HAS_CUDA = "import onnxruntime as o; assert 'CUDAExecutionProvider' in o.get_available_providers()"
FINDS_ITS_LIBRARIES = """
import ctypes, onnxruntime
for soname in ("libcudnn.so.9", "libcublasLt.so.12", "libcudart.so.12"):
    ctypes.CDLL(soname)
"""
USES_CUDA = "import xgboost; assert xgboost.build_info()['USE_CUDA']"

with_each_installer = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def real(machine, work):
    yield lambda *requirements, **options: RealSite(machine, work, *requirements, **options)
    shutil.rmtree(machine.folder / "env", ignore_errors=True)


def cure_and_undo(site, name, code, works, host=ADA):
    site.machine.set(PYTHONDONTWRITEBYTECODE=1)
    assert code in told(site.check(host, status=1)[name])[1] and not site.imports(works)
    before = site.files()
    document = site.fix(host)
    assert {told(each)[0] for each in document["packages"]} == {"gpu"}
    assert site.imports(works, PYTHONDONTWRITEBYTECODE=None)
    site.machine.set(UV_OFFLINE=1, PIP_NO_INDEX=1)
    assert site.undo()["undone"]
    # The import has compiled some modules that the fix never touched. Bytecode of any other module must be gone.
    after = site.files()
    assert {path: after[path] for path in after if path in before or source_of(path) not in before} == before
    return document


def source_of(path):
    """Returns the module that a file of bytecode was made from, or the package of a folder of them."""
    return re.sub(r"/__pycache__$", "", re.sub(r"__pycache__/([^.]+)\..*\.pyc$", r"\1.py", path))


@with_each_installer
def test_a_cpu_torch(real, installer):
    site = real(installer=installer)
    pip = [sys.executable, "-m", "pip", "--python", site.python, "install", "--no-compile", "torch==2.13.0+cpu"]
    if subprocess.run(pip, capture_output=True).returncode:
        pytest.skip("the ordinary index has no CPU build of torch for Linux; name a folder with one in PIP_FIND_LINKS")
    cure_and_undo(site, "torch", "cpu-build", "import torch; assert torch.version.cuda")


@with_each_installer
def test_an_overwritten_onnxruntime_gpu(real, installer):
    site = real(ONNX, installer=installer)
    site.uv("install", "onnxruntime==1.26.0")
    cure_and_undo(site, "onnxruntime-gpu", "files-contested", HAS_CUDA)


@with_each_installer
def test_a_missing_cudnn(real, installer):
    site = real(ONNX, installer=installer)
    site.uv("uninstall", "nvidia-cudnn-cu12")
    cure_and_undo(site, "onnxruntime-gpu", "missing-library", FINDS_ITS_LIBRARIES)


@pytest.mark.parametrize("pip", ["21.0.1", "22.0.2", None])
def test_an_older_python_with_an_old_pip_or_none(real, machine, work, pip):
    if not (base := work / "python-3.9").exists():
        machine.execute("micromamba", "create", "-y", "-p", base, "-c", "conda-forge", "python=3.9")
    site = real("xgboost-cpu==2.1.4", *([f"pip=={pip}"] if pip else []), installer="none", python=base / "bin/python")
    machine.set(PATH="/usr/bin:/bin")
    cure_and_undo(site, "xgboost-cpu", "cpu-build", USES_CUDA)


def test_a_uv_project(real, machine, work):
    machine.set(UV_CACHE_DIR=work / "uv", PATH=f"{UV.parent}:/usr/bin:/bin")
    machine.execute(UV, "init", "--bare", "--python", "3.10", "--no-python-downloads")
    machine.execute(UV, "add", "--python", sys.executable, "xgboost-cpu")
    before = files_under(machine.work)
    machine.run("check", "--fix", "--yes", "--python", ".venv", "--host", "cu130/sm_61")
    assert "Would make no changes" in machine.execute(UV, "sync", "--locked", "--dry-run").stderr
    machine.execute(UV, "run", "python", "-c", USES_CUDA)
    machine.run("install", "--undo", "--yes", "--python", ".venv")
    assert {path: facts for path, facts in files_under(machine.work).items() if path in before} == before


def test_the_conda_command_cures_condas_package(machine, work):
    prefix = machine.folder / "conda"
    machine.set(MAMBA_ROOT_PREFIX=work / "mamba")
    machine.execute("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "python=3.11", "py-xgboost=*=cpu*")
    asked = ["check", "--python", prefix, "--host", "cu129/sm_80"]
    machine.execute("sh", "-c", machine.json(*asked, status=1)["fix"]["command"])
    assert [told(each) for each in machine.json(*asked)["packages"]] == [("gpu", [])]
    machine.execute(prefix / "bin/python", "-c", USES_CUDA)
    shutil.rmtree(prefix)
