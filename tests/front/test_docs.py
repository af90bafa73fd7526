"""The manual's examples run, and its tables are true."""

import inspect
import platform
import re
import sys
import sysconfig
from typing import get_args

import pytest
from make import publish_acme
from support.machine import ROOT

import flavorman
from flavorman._engines.catalogue.find import engine_names
from flavorman._ground.base import codes, recorded, settings
from flavorman._ground.host.profile import read_profile
from flavorman._ground.manifests.read import parse_manifest
from flavorman._ground.manifests.shipped import SHIPPED
from flavorman._ground.model.host import Driver, Gpu, Host, Libc

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]  # The README's commands are those that start these tests.
HEADER, _, *MACHINES = [
    line.strip("| ").split(" | ")
    for line in (ROOT / "docs/reference/engines.md").read_text().splitlines()
    if line.startswith("|")
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.real
@pytest.mark.parametrize(
    "page", [page for page in MANUAL if blocks(page, "sh") + blocks(page, "python")], ids=lambda page: page.stem
)
def test_examples_run(machine, no_real_driver, page):
    machine.set(PATH=f"{sysconfig.get_path('scripts')}:{machine.env['PATH']}")
    if page.name == "publish-an-engine.md":
        publish_acme(machine.work / "dist")
    results = [machine.execute("sh", "-ec", block) for block in blocks(page, "sh")]
    results += [machine.python("".join(blocks(page, "python")))] if blocks(page, "python") else []
    assert any(result.stdout for result in results)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="a short form stands for this machine's platform")
def test_the_output_in_the_first_ten_minutes_is_real(machine):
    (block,) = blocks(ROOT / "docs/getting-started.md", "console")  # The heavy tests compare the other screens.
    command, _, output = block.partition("\n")
    assert machine.run(*command.removeprefix("$ flavorman").split()).stdout == output


@pytest.mark.parametrize("row", MACHINES, ids=lambda row: f"{row[0]} on {row[1]}")
def test_what_common_machines_get(row):
    gpu = Gpu(0, *row[0].removesuffix(")").split(" ("))
    host = Host(
        os="linux",
        arch="x86_64",
        libc=Libc("glibc", "2.35"),
        cpu_features=["avx"],
        driver=Driver(*row[1:3]),
        gpus=[gpu],
    )
    told = []
    for engine in HEADER[3:]:
        resolution = flavorman.resolve(engine, host=host)
        build = f"{resolution.chosen.version} {resolution.chosen.flavor}"
        told.append(
            {(): build, ("ptx-jit",): f"{build}, PTX", ("cpu-fallback",): "CPU"}[
                tuple(w.code for w in resolution.warnings)
            ]
        )
    assert told == row[3:]


@pytest.mark.parametrize("engine", [*engine_names(), "runtimes/nvidia"])
def test_the_shipped_manifests_are_valid(machine, engine):
    report = machine.json("manifest", "check", f"{SHIPPED}/{engine}.toml")
    assert report["builds"] or report["runtimes"]


def test_the_samples_are_valid(tmp_path):
    assert parse_manifest(blocks(ROOT / "docs/reference/formats.md", "toml")[0], "sample").builds[0].accelerators == [
        "cuda"
    ]
    (tmp_path / "host.json").write_text(blocks(ROOT / "docs/reference/formats.md", "json")[0])
    assert str(read_profile(str(tmp_path / "host.json"))) == "cu124/sm_70"


def undocumented(names, page):
    assert len(names) >= 5
    return {name for name in names if f"`{name}`" not in (ROOT / "docs" / page).read_text()}


@pytest.mark.parametrize("kind", ["ErrorCode", "WarningCode", "ProblemCode", "DoctorCode", "ReasonCode", "PackageCode"])
def test_every_code_is_documented(kind):
    assert undocumented(get_args(getattr(codes, kind)), "reference/codes.md") == set()


def test_every_variable_that_a_setting_reads_is_documented(monkeypatch):
    monkeypatch.delenv("FLAVORMAN_CACHE_DIR")
    with recorded.recording(seen := recorded.Observations()):
        for name, function in inspect.getmembers(settings, inspect.isfunction):
            if not name.startswith("_") and not inspect.signature(function).parameters:
                function()
        settings.trial_timeout(0)
    assert undocumented([name for kind, name in seen.watches if kind == "variable"], "reference/commands.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """MkDocs also checks the anchors, but only in the manual."""
    assert [link for link in re.findall(r"\]\(([^)#]+)", page.read_text()) if not (page.parent / link).exists()] == []


def test_the_package_in_the_guide_to_publishing_loads(machine, no_real_driver):
    page, package = ROOT / "docs/tasks/publish-an-engine.md", machine.work / "project/acme"
    publish_acme(package)
    (package / "__init__.py").touch()
    (package / "hooks.py").write_text(blocks(page, "text")[0])
    (package.parent / "pyproject.toml").write_text(blocks(page, "toml")[0])
    machine.execute(sys.executable, "-m", "pip", "install", "--no-deps", "--target=site", "./project")
    assert machine.json("load", "acme", PYTHONPATH=machine.work / "site")["version"] == "1.0"
    (machine.work / "site/acme/acme.toml").unlink()
    assert "data files" in machine.error("load", "acme", code="bad-manifest", PYTHONPATH=machine.work / "site")


@pytest.mark.parametrize("error", ["no kernel image is available", "Torch not compiled with CUDA enabled"])
def test_a_search_for_a_common_error_finds_the_command(error):
    text = (ROOT / "docs/tasks/fix-a-package.md").read_text()
    assert error in text and text.index("flavorman check --fix") < text.index(error)
