"""Run as a tool, the command is about the user's environment and not its own."""

import json
import os
import site as site_module
import subprocess
import sys

import pytest
from support.site import Site


@pytest.fixture
def tool(machine, site, tmp_path):
    """Makes an environment for flavorman with a tool's marks. The heavy checks use the tools themselves."""

    def make(folder="tool", mark=None, setting=""):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix := tmp_path / folder], check=True)
        ours = f"import site; site.addsitedir({site_module.getsitepackages()[0]!r})"
        (next(prefix.glob("lib/python*/site-packages")) / "ours.pth").write_text(ours)
        with (prefix / "pyvenv.cfg").open("a") as file:
            file.write(setting)
        if mark:
            (prefix / mark).touch()
        machine.executable = prefix / "bin/python"
        machine.set(PATH=prefix / "bin")
        return prefix

    return make


def prefix_checked(machine, **variables):
    return machine.json("check", "--host", "t4", **variables)["environment"]["prefix"]


@pytest.mark.parametrize(
    "marks",
    [{"mark": "pipx_metadata.json"}, {"mark": "uv-receipt.toml"}, {"folder": "uv/archive-v0/x", "setting": "uv = 1\n"}],
)
def test_each_tool_is_told(machine, site, tool, marks):
    tool(**marks)
    assert prefix_checked(machine, VIRTUAL_ENV=site.prefix) == str(site.prefix)


def test_any_other_environment_checks_itself(machine, site, tool):
    own = tool(setting="uv = 1\n")
    assert prefix_checked(machine, VIRTUAL_ENV=site.prefix) == str(own)


def test_the_order_of_the_search(machine, site, wheels, tool):
    others = [Site(machine, wheels.folder, name).prefix for name in ("overlaid", "conda", ".venv", "on path")]
    overlaid, conda, nearest, on_path = others
    own = tool(mark="pipx_metadata.json")
    variables = {"VIRTUAL_ENV": site.prefix, "CONDA_PREFIX": conda, "PATH": f"{own}/bin:{on_path}/bin"}
    assert prefix_checked(machine, **variables) == str(site.prefix)
    assert prefix_checked(machine, **variables | {"VIRTUAL_ENV": own}) == str(conda)
    assert prefix_checked(machine, PATH=variables["PATH"]) == str(nearest)
    os.rename(nearest, machine.folder / "gone")
    assert prefix_checked(machine, PATH=variables["PATH"]) == str(on_path)
    assert "--python" in machine.error("check", code="bad-setting")
    tool("overlay", setting=f"extends-environment = {overlaid}\n")
    assert prefix_checked(machine, **variables) == str(overlaid)


@pytest.mark.parametrize("command", [["check"], ["install", "xgboost", "--dry-run"], ["doctor"]])
def test_every_screen_names_the_environment_and_the_card(machine, site, tool, driver, command):
    tool(mark="uv-receipt.toml")
    driver("cu126/sm_75")
    card = json.loads(machine.run("detect", "--json").stdout)["gpus"][0]["name"]
    screen = " ".join(machine.run(*command, VIRTUAL_ENV=site.prefix).stdout.split())
    assert str(site.prefix) in screen and card in screen


def test_from_python_it_is_always_the_running_one(machine, site, wheels, tool):
    tool(mark="uv-receipt.toml")
    site.add(wheels.xgboost("xgboost-cpu", "3.2.0"))
    script = "show([each.name for each in flavorman.check_packages(host='t4')])"
    assert machine.value(script, VIRTUAL_ENV=site.prefix) == []
