"""A program frozen with PyInstaller."""

import sys

import pytest
from support.machine import ROOT, Machine

PROGRAM = """
import flavorman
print("started", flush=True)
print(flavorman.detect(), flavorman.load("xgboost", flavor="cpu").version, flavorman.load("acme").lib.ACME_CPU)
"""


@pytest.fixture(scope="module", params=["--onedir", "--onefile"])
def program(request, venv, tmp_path_factory):
    builder = Machine(tmp_path_factory.mktemp("frozen"))
    (builder.work / "program.py").write_text(PROGRAM)
    builder.execute(venv("pyinstaller", ROOT, "pyinstaller") / "pyinstaller", request.param, "program.py")
    return next(path for path in (builder.work / "dist").rglob("program") if path.is_file())


def test_with_no_python_on_the_machine(machine, shop, driver, program, tmp_path):
    shop.build()
    driver()
    machine.run("fetch", "xgboost", "acme", "--flavor", "cpu", "--to", tmp_path / "mirror")
    for _ in range(2):
        assert (
            machine.execute(program, PATH="", FLAVORMAN_MIRROR=tmp_path / "mirror").stdout
            == "started\ncu112/sm_61 3.4.1 -1\n"
        )


def test_with_an_interpreter_for_pip_and_the_children(machine, shop, driver, program):
    shop.build()
    driver()
    assert (
        machine.execute(program, PATH="", FLAVORMAN_PYTHON=sys.executable).stdout == "started\ncu112/sm_61 3.4.1 -1\n"
    )
