"""A framework's own engine, from its compiler to an offline cluster, with only the commands that the manual gives."""

import shutil
import sys
import tarfile

from make import ACME, build_acme, build_acme_with_cuda, build_driver
from support.machine import ROOT, Machine
from support.nginx import nginx

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "dots"
version = "1.0"

[project.entry-points."flavorman.engines"]
acme = "dots.hooks"
"""
INIT = """
import flavorman

engine = flavorman.load("acme", version=">=1,<2")

def dot(a, b):
    result = engine.ffi.new("double *")
    assert engine.lib.acme_dot(a, b, len(a), engine.lib.ACME_CPU, result) == 0
    return result[0]
"""
HOOKS = """
from pathlib import Path

manifest = Path(__file__).with_name("acme.toml")
"""
JOB = """
import sys, dots
was_cold = "flavorman._engines.starts.cold" in sys.modules
print(dots.engine.flavor[:2], dots.engine.gpus, dots.dot([1, 2, 3], [4, 5, 6]), was_cold)
"""
NODES = {"cpu": "cp []", "cu130/sm_80": "cu [0]", "cu130/sm_90,sm_90": "cu [0, 1]"}


def new_environment(machine, folder, *wheels):
    machine.execute(sys.executable, "-m", "venv", folder)
    machine.execute(folder / "bin/pip", "install", "--quiet", ROOT, *wheels)
    return folder / "bin/python"


def publish(laptop, nvcc):
    """Returns the framework's wheel, which holds the builds of its engine."""
    (package := laptop.work / "dots").mkdir()
    for name, text in {"../pyproject.toml": PYPROJECT, "__init__.py": INIT, "hooks.py": HOOKS}.items():
        (package / name).write_text(text)
    libraries = {
        "cpu": build_acme(laptop.folder / "cpu/libacme.so"),
        "cuda": build_acme_with_cuda(laptop.folder / "cuda/libacme.so", nvcc=nvcc),
    }
    for flavor, library in libraries.items():
        with tarfile.open(package / f"acme-1.0-{flavor}.tar.gz", "w:gz") as archive:
            archive.add(library, "lib/libacme.so"), archive.add(ACME / "acme.h", "include/acme.h")
        laptop.run("manifest", "add", "dots/acme.toml", archive.name)
    assert laptop.run("manifest", "check", "dots/acme.toml").stderr == ""
    laptop.execute(laptop.executable, "-m", "pip", "wheel", "--no-deps", ".")
    return next(laptop.work.glob("dots-*.whl"))


def test_from_a_laptop_to_three_offline_nodes(tmp_path, conda, no_real_driver):
    laptop, shared = Machine(tmp_path / "laptop"), tmp_path / "shared"
    laptop.executable = new_environment(laptop, laptop.folder / "venv")
    nvcc = shutil.which("nvcc") or conda("nvcc", "cuda-nvcc=13.0", "cuda-cudart-static") / "bin/nvcc"
    wheel = publish(laptop, nvcc)
    laptop.execute(laptop.executable, "-m", "pip", "install", wheel)
    shared.mkdir()
    laptop.run("lock", "acme", *(f"--host={host}" for host in NODES), "-o", shared / "flavorman.lock")
    assert laptop.entries() == [] and str(laptop.folder) not in (shared / "flavorman.lock").read_text()
    laptop.run("fetch", "--lock", shared / "flavorman.lock", "--to", shared / "mirror")

    python = new_environment(laptop, shared / "venv", wheel)
    shutil.rmtree(laptop.folder)
    for archive in (shared / "venv").rglob("acme-1.0-*.tar.gz"):  # so that only a mirror can serve
        archive.unlink()
    with nginx(shared / "mirror", tmp_path / "nginx") as (url, log):
        sources = [{"FLAVORMAN_MIRROR": url}, {"FLAVORMAN_MIRROR": shared / "mirror", "FLAVORMAN_OFFLINE": 1}]
        for number, (host, source) in enumerate((host, source) for host in NODES for source in sources):
            node = Machine(tmp_path / f"node {number}", python).set(FLAVORMAN_LOCK=shared / "flavorman.lock", **source)
            if host != "cpu":
                node.set(LD_LIBRARY_PATH=build_driver(node.folder / "driver", host))
            first, second = node.python(JOB), node.python(JOB)
            assert (first.stdout, second.stdout) == (f"{NODES[host]} 32.0 True\n", f"{NODES[host]} 32.0 False\n")
            assert "Warning" not in first.stderr and second.stderr == ""
            assert node.json("resolve", "acme")["chosen"]["flavor"] == node.json("load", "acme")["flavor"]
        assert log.read_text().count(".tar.gz") == len(NODES)
