"""Each way to install, on each Python, outside the checkout. The git URL installs the last commit."""

import json
import subprocess
import sys

import pytest
from support.machine import ROOT

PYTHONS = ["3.10", "3.11", "3.12", "3.13"]
# The extra `dev` would do, except that import-linter needs a newer rich than flavorman does.
FOR_THE_TESTS = [
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "gevent",
    "keyring",
    "numpy",
    "gguf",
    "py-rattler",
    "uv",
    "mypy",
    "types-cffi",
]


@pytest.fixture(scope="module")
def uv(venv):
    return venv("uv", "uv") / "uv"


@pytest.fixture(scope="module")
def sources(uv, tmp_path_factory):
    subprocess.run([uv, "build", "--quiet", "--out-dir", dist := tmp_path_factory.mktemp("dist"), ROOT], check=True)
    return {"wheel": next(dist.glob("*.whl")), "sdist": next(dist.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}


def loads_xgboost(machine):
    tools = machine.work / "env/bin"
    assert machine.execute(tools / "flavorman", "load", "xgboost").stdout.startswith("xgboost 3.4.1 cpu")
    assert machine.execute(tools / "python", ROOT / "examples/xgboost_train.py").stdout.endswith("[1.0, 20.0, 33.0]\n")
    return next(machine.work.glob("env/lib/*/site-packages/flavorman/py.typed")).exists()


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("version", PYTHONS)
def test_install(machine, conda, uv, sources, version, installer, source):
    python = conda(f"python{version}", f"python={version}") / "bin/python"
    if installer == "pip":
        machine.execute(python, "-m", "venv", "env")
        machine.execute("env/bin/python", "-m", "pip", "install", "--no-compile", sources[source])
    else:
        machine.execute(uv, "venv", "--python", python, "env")
        machine.execute(uv, "pip", "install", "--python", "env", sources[source])
    assert loads_xgboost(machine)


@pytest.mark.parametrize("tool", ["uvx", "uv tool", "uv run --with", "pipx run", "pipx install"])
def test_as_a_tool_it_checks_the_project(machine, venv, uv, sources, tool):
    wheel, pipx = sources["wheel"], venv("pipx", "pipx") / "pipx"
    machine.set(UV_TOOL_DIR=machine.folder / "tools", UV_TOOL_BIN_DIR=machine.work, UV_PYTHON=sys.executable)
    machine.set(PIPX_HOME=machine.folder / "pipx", PIPX_BIN_DIR=machine.work, PIPX_MAN_DIR=machine.folder / "man")
    machine.execute(uv, "init", "--bare", "--name", "project")
    machine.execute(uv, "add", "xgboost-cpu")
    if tool in ("uv tool", "pipx install"):
        machine.execute(*([uv, "tool"] if tool == "uv tool" else [pipx]), "install", wheel)
    start = {
        "uvx": [uv, "tool", "run", "--from", wheel, "flavorman"],
        "uv run --with": [uv, "run", "--with", wheel, "flavorman"],
        "pipx run": [pipx, "run", "--spec", wheel, "flavorman"],
    }.get(tool, ["./flavorman"])
    document = json.loads(machine.execute(*start, "check", "--host", "t4", "--json", status=1).stdout)
    assert document["environment"]["prefix"] == str(machine.work / ".venv")
    assert [each["name"] for each in document["packages"]] == ["xgboost-cpu"]


def test_the_lowest_dependencies_pass_the_tests(machine, conda, uv):
    machine.execute(uv, "venv", "--python", conda("python3.10", "python=3.10") / "bin/python", "env")
    machine.execute(
        uv, "pip", "install", "--python", "env", "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", ROOT
    )
    machine.execute(uv, "pip", "install", "--python", "env", *FOR_THE_TESTS)
    assert loads_xgboost(machine)
    machine.execute(
        "env/bin/python", "-m", "pytest", "-q", "-n3", "-p", "no:cacheprovider", ROOT / "tests", timeout=3600
    )
