"""The fixture, progress, the limit on downloads, and the command line's conveniences."""

import re
import shlex
import shutil
import sys

import pytest
from support.machine import ROOT, warning

from flavorman import FlavormanError, testing


@pytest.mark.parametrize(
    ("host", "seen"), [("cu124/sm_61,sm_86", "cu124/sm_61,sm_86"), ("RTX 4090/570", "cu128/sm_89"), ("cpu", "cpu")]
)
def test_the_fixture(machine, simulated_gpu, host, seen):
    assert machine.value("show(str(flavorman.detect()))", **simulated_gpu(host)) == seen


def test_what_the_fixture_cannot_do(monkeypatch, tmp_path):
    with pytest.raises(FlavormanError, match="Only NVIDIA's"):
        testing.simulated_gpu("gfx1100", tmp_path)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(FlavormanError, match="needs a C compiler"):
        testing.simulated_gpu("a100", tmp_path)


def test_the_plugin_imports_next_to_nothing(machine):
    script = "import flavorman._pytest_plugin, sys; print(sum(name.startswith('flavorman') for name in sys.modules))"
    assert int(machine.execute(sys.executable, "-c", script).stdout) <= 3


@pytest.mark.parametrize("function", ["load", "fetch"])
def test_progress_takes_the_displays_place(machine, shop, server, function):
    size = shop.build(url=f"{server.url}/acme-1.0-cpu.zip").stat().st_size
    result = machine.python(f"import flavorman; flavorman.{function}('acme', progress=print)")
    lines = result.stdout.splitlines()
    assert (lines[0], lines[-1], result.stderr) == (f"acme-1.0-cpu.zip 0 {size}", f"acme-1.0-cpu.zip {size} {size}", "")


def test_a_build_over_the_limit_is_passed_over_before_any_request(machine, shop, server, driver):
    shop.build("cpu", url=f"{server.url}/acme-1.0-cpu.zip")
    shop.build("cu124", url=f"{server.url}/acme-1.0-cu124.zip", size=900_000_000)
    driver("cu124/sm_80")
    report = machine.json("load", "acme", FLAVORMAN_MAX_DOWNLOAD="0.5 GB")
    assert "900 MB, more than FLAVORMAN_MAX_DOWNLOAD=0.5 GB allows" in warning(report, "build-skipped")
    assert [request.path for request in server.requests] == ["/acme-1.0-cpu.zip"]
    assert "such as 500MB" in machine.error("fetch", "acme", code="bad-setting", FLAVORMAN_MAX_DOWNLOAD="lots")


def test_a_warm_start_logs_what_it_opened(machine, shop):
    shop.build()
    script = "import logging, flavorman; logging.basicConfig(level='INFO'); flavorman.load('acme')"
    assert "opened acme 1.0 cpu from a receipt" in [machine.python(script).stderr for _ in range(3)][-1]


def test_list_tells_what_is_for_this_machine(machine, shop, driver):
    shop.build("cpu"), shop.build("cu124"), shop.build("cu130")
    driver("cu124/sm_80")
    assert [each["here"] for each in machine.json("list", "acme")["engines"][0]["builds"]] == [
        "runs",
        "chosen",
        "driver-too-old",
    ]
    assert "acme: this machine gets 1.0 cu124" in machine.run("list").stdout


def test_the_help_has_every_command_under_a_job_with_an_example(machine):
    shown = machine.run("--help").stdout
    commands = {path.stem for path in (ROOT / "flavorman/_cli/commands").glob("[!_]*.py")}
    assert set(re.findall(r"(?m)^  (\w+) +\w.*\n +\$ flavorman \1\b", shown)) == commands
    assert "\nPrepare other machines:\n  fetch " in shown


def test_bare_help_and_the_caches_folder(machine):
    assert machine.run().stdout == machine.run("--help").stdout
    assert machine.run("cache", "dir").stdout == f"{machine.cache}\n"


LINES = {
    "flavorman re": ["resolve"],
    "flavorman load xg": ["xgboost"],
    "flavorman cache prune --o": ["--older-than"],
    "flavorman env --shell f": ["fish"],
    "flavorman -v load xg": ["xgboost"],
    "flavorman cache list --fl": [],
}


def test_completion_in_bash(machine):
    for line, expected in LINES.items():
        typed = f"COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _flavorman; echo ${{COMPREPLY[@]}}"
        assert (
            machine.execute("bash", "-c", machine.run("completion", "bash").stdout + typed).stdout.split() == expected
        )


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh, which .ci/run installs")
def test_completion_in_zsh(machine):
    start = "autoload -Uz compinit; compinit -u -D\n" + machine.run("completion", "zsh").stdout
    for line, expected in LINES.items():
        # As zsh's bashcompinit calls it.
        typed = (
            f"emulate sh; COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}; _flavorman; echo ${{COMPREPLY[@]}}"
        )
        result = machine.execute("zsh", "-fc", f"{start}\neval {shlex.quote(typed)}")
        assert result.stderr == "" and set(expected) <= set(result.stdout.split())


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish, which .ci/run installs")
def test_fish(machine, shop):
    script = machine.run("completion", "fish").stdout
    for line, expected in LINES.items():
        offered = machine.execute("fish", "-c", f"{script}\ncomplete -C {shlex.quote(line)}").stdout
        assert offered.split()[:1] == expected
    shop.build(env={"ACME_WORDS": "it's a \\ (test) $HOME"})
    script = machine.run("env", "acme", "--shell", "fish").stdout
    assert machine.execute("fish", "-c", f"{script}\nprintenv ACME_WORDS").stdout == "it's a \\ (test) $HOME\n"


@pytest.mark.parametrize(
    ("name", "sm"), [("NVIDIA A100-SXM4-80GB", "sm_80"), ("NVIDIA H100 80GB HBM3", "sm_90"), ("a6000", "sm_86")]
)
def test_a_card_by_the_name_that_nvidia_smi_prints(machine, name, sm):
    assert f"/{sm}" in machine.run("resolve", "xgboost", "--host", name).stdout
