"""The verdicts for real locks equal those for the same environments once they are installed."""

import shutil
import sys

import pytest
from support.machine import ROOT
from support.real_site import UV

HOSTS = [
    word for host in ("gtx 1080", "v100", "t4/535", "a100/470", "h100/570", "rtx 5090") for word in ("--host", host)
]

PROJECTS = {
    "torch and xgboost": ["torch==2.10.0", "torchvision", "torchaudio==2.10.0", "xgboost==3.2.0"],
    "torch for CUDA 13": ["torch==2.14.1", "torchvision"],
    "jax": ["jax[cuda12]==0.10.2"],
    "jax for the CPU, and onnxruntime with no libraries": ["jax==0.10.2", "onnxruntime-gpu==1.26.0"],
    "onnxruntime": ["onnxruntime-gpu[cuda,cudnn]==1.26.0", "xgboost-cpu==3.2.0"],
}


def verdicts(machine, *words):
    document = machine.json("check", *words, *HOSTS, status=1)
    return {(each["name"], each["host"]): each["verdict"] for each in document["packages"]}


@pytest.fixture
def lock(machine, work):
    machine.set(UV_CACHE_DIR=work / "uv", PATH=f"{UV.parent}:/usr/bin:/bin", VIRTUAL_ENV=None)

    def lock(requirements):
        text = f'[project]\nname = "p"\nversion = "1"\nrequires-python = "==3.11.*"\ndependencies = {requirements!r}\n'
        (machine.work / "pyproject.toml").write_text(text)
        machine.execute(UV, "lock", "--python", sys.executable)

    yield lock
    shutil.rmtree(machine.work / ".venv", ignore_errors=True)


@pytest.mark.parametrize("name", PROJECTS)
def test_a_lock_is_judged_as_its_environment_is(machine, lock, name):
    lock(PROJECTS[name])
    for exported in ("pylock.toml", "requirements.txt"):
        machine.execute(UV, "export", "--frozen", "--output-file", exported)
    foretold = [verdicts(machine, file) for file in ("uv.lock", "pylock.toml", "requirements.txt")]
    machine.execute(UV, "sync", "--frozen", "--python", sys.executable)
    assert foretold == [verdicts(machine, "--python", ".venv")] * 3


def test_the_fix_serves_the_machines_once_it_is_locked(machine, lock):
    lock(["torch", "torchvision", "xgboost"])
    hosts = ["--host", "v100", "--host", "t4/535"]
    assert {each["verdict"] for each in machine.json("check", "uv.lock", "--fix", "--yes", *hosts)["packages"]} == {
        "gpu"
    }
    machine.execute(UV, "lock", "--check")


def test_download_reads_what_the_catalogue_lacks(machine, lock):
    lock(["ctranslate2==4.5.0", "catboost==1.2.10"])
    assert "ctranslate2" in [each["name"] for each in machine.json("check", "uv.lock", *HOSTS)["unread"]]
    foretold = verdicts(machine, "uv.lock", "--download")
    assert machine.json("check", "uv.lock", *HOSTS, status=1, FLAVORMAN_OFFLINE=1)["unread"] == []
    machine.execute(UV, "sync", "--frozen", "--python", sys.executable)
    assert foretold == verdicts(machine, "--python", ".venv")


def test_the_output_in_the_manual_is_real(machine, lock):
    lock(["torch==2.14.1"])
    (project := machine.work / "pyproject.toml").write_text(project.read_text().replace("'", '"'))
    command, _, shown = (ROOT / "docs/tasks/check-a-lock.md").read_text().split("```")[1].partition("h100\n")
    printed = machine.run(*command.split()[3:], "h100", status=1).stdout
    assert printed.replace(str(machine.work), "/srv/app") == shown
