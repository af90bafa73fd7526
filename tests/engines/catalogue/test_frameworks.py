"""Tests a package that brings its own engine through an entry point, and the doctor, which runs its self-test."""

import shutil

import pytest
from support.machine import codes, squeezed, warning
from support.shop import gpu_code

HOOKS = """
import os
manifest = {manifest!r}
package = "acme"

def version(engine):
    return engine.ffi.string(engine.lib.acme_version()).decode()

def error(engine, status):
    return f"negative: {{status}}" if status < 0 else None

def self_test(engine, gpu):
    if str(gpu) == os.environ.get("FAILS_ON"):
        raise RuntimeError("the product was wrong")
"""


@pytest.fixture
def framework(shop, install):
    del shop.document["api"]["version"]
    shop.document["api"]["declarations"] += "const char *acme_version(void);"
    shop.build("cpu", "1.0")
    shop.build("cpu", "2.0")
    shop.build("cu124", "2.0", sass=["sm_80"])
    install(
        "frame",
        {"frame/__init__.py": "", "frame/hooks.py": HOOKS.format(manifest=str(shop.manifest))},
        "Acme = frame.hooks",
    )


def test_its_hooks_are_used(machine, shop, framework):
    assert (
        machine.value("""
        acme = flavorman.load("acme")
        acme.check(1)
        try: acme.check(-2)
        except flavorman.EngineError as error: show(str(error))""")
        == "negative: -2"
    )
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=shop.engine(version="4.2"))["version"] == "4.2"
    assert "the product was wrong" in machine.error("load", "acme", code="load-failed", FAILS_ON="None")


def test_a_framework_that_loads_when_it_is_imported(machine, framework, tmp_path):
    (tmp_path / "site/frame/__init__.py").write_text("import flavorman\nengine = flavorman.load('acme', version='<2')")
    assert machine.value("import frame; show(frame.engine.version)") == "1.0"
    assert machine.json("load", "acme")["version"] == "2.0"  # the command does not run the package, nor heed its bound


@pytest.mark.parametrize(
    "source", ["raise ImportError('half installed')", "manifest = '/no/such.toml'", "manifest = __file__", ""]
)
def test_a_broken_package_spoils_only_its_own_engine(machine, framework, install, source):
    install("bad", {"bad.py": source}, "broken = bad")
    machine.error("resolve", "broken", code="bad-manifest")
    listed = {engine["name"]: engine for engine in machine.json("list")["engines"]}
    assert listed["broken"]["error"]["code"] == "bad-manifest" and len(listed["acme"]["builds"]) == 3
    machine.run("load", "acme")


def test_an_entry_point_may_be_just_a_path(machine, shop, install):
    shop.build()
    install("plain", {"plain.py": f"PATH = {str(shop.manifest)!r}"}, "acme = plain:PATH")
    assert machine.json("load", "acme")["version"] == "1.0"


def test_hooks_in_the_working_folder(machine, framework, tmp_path):
    shutil.copytree(tmp_path / "site", machine.work, dirs_exist_ok=True)
    assert machine.value("show(flavorman.load('acme').version)", PYTHONPATH=None) == "2.0"


@pytest.mark.parametrize("layout", ["frame.egg-info", "frame.egg/EGG-INFO", "frame.zip"])
def test_other_layouts_of_a_packages_metadata(machine, shop, install, tmp_path, layout):
    shop.build()
    install("frame", {"plain.py": f"PATH = {str(shop.manifest)!r}"}, "# acme = no\nacme=plain:PATH\n[other]\nx = y")
    site = tmp_path / "site"
    if layout == "frame.zip":
        site = shutil.make_archive(tmp_path / "frame", "zip", site)
    else:
        (site / layout).parent.mkdir(exist_ok=True)
        (site / "frame-1.0.dist-info").rename(site / layout)
        site = f"{site}:{site / 'frame.egg'}"
    assert machine.json("load", "acme", PYTHONPATH=site)["version"] == "1.0"
    assert "No engine is named 'x'" in machine.error("load", "x", code="unknown-engine", PYTHONPATH=site)


def test_env_takes_the_installed_packages_version_and_says_that_it_is_ignored(machine, framework, install):
    install("acme_cpu", {}, version="1.0")
    result = machine.run("run", "acme", "--", "sh", "-c", 'cat "$(dirname "$ACME_LIBRARY_PATH")/../../entry.json"')
    assert '"version": "1.0"' in result.stdout and "ignores the variable" in result.stderr
    assert machine.json("load", "acme")["version"] == "2.0"


def add_hooks(tmp_path, source):
    with open(tmp_path / "site/frame/hooks.py", "a") as file:
        file.write(source + "\n")


def test_a_package_that_reads_the_variable_gets_its_version_or_a_warning(machine, framework, install, tmp_path):
    add_hooks(tmp_path, "package_reads_variable = True")
    install("acme", {}, version="1.0")
    assert [machine.json("load", "acme")[key] for key in ("version", "warnings")] == ["1.0", []]
    report = machine.json("load", "acme>=2")
    assert codes(report) == ["package-mismatch"] and "install acme==2.0" in warning(report, "package-mismatch")


def test_a_custom_builds_gpu_code_may_be_in_a_plugin(machine, shop, framework, driver, tmp_path):
    driver("cu124/sm_80")
    library = shop.engine()
    shutil.copy(shop.library("libacme_gpu.so", gpu_code(sass=[80], ptx=[80])), library.parent)
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=library)["gpus"] == []
    add_hooks(tmp_path, 'plugins = ("*acme_gpu.*",)')
    assert machine.json("load", "acme", ACME_LIBRARY_PATH=library)["gpus"] == [0]


@pytest.mark.parametrize(
    ("source", "meant"),
    [
        ("selftest = self_test; del self_test", "self_test"),
        ("plugin = ('*.so',)", "plugins"),
        ("opens_cuda_ondemand = True", "opens_cuda_on_demand"),
        (
            "del error, version; import os as errors; VERSION = '1'; Error = OSError; _selftest = plugin_folder = 1",
            None,
        ),
    ],
)
def test_a_misspelt_hook_is_pointed_out(machine, framework, tmp_path, source, meant):
    add_hooks(tmp_path, source)
    messages = [each["message"] for each in machine.json("load", "acme")["warnings"] if each["code"] == "unknown-hook"]
    assert [f"Did you mean `{meant}`?" in message for message in messages] == ([True] if meant else [])


def test_a_misspelt_manifest_hook(machine, install):
    install("bad", {"bad.py": "manifests = 'x.toml'"}, "acme = bad")
    assert "it has `manifests`" in machine.error("load", "acme", code="bad-manifest")


def test_a_manifest_hook_may_read_the_callers_state(machine, shop, install):
    shop.build()
    install("frame", {"frame.py": "import __main__\ndef manifest(): return __main__.chosen"}, "acme = frame")
    assert machine.value(f"chosen = {str(shop.manifest)!r}; show(flavorman.load('acme').version)") == "1.0"


def test_a_package_that_is_installed_or_changed_ends_the_receipt(machine, shop, framework, install, tmp_path):
    add_hooks(tmp_path, "package_reads_variable = True")
    assert [machine.json("load", "acme")["version"] for _ in range(3)] == ["2.0"] * 3
    install("acme", {}, version="1.0")
    assert [machine.json("load", "acme")["version"] for _ in range(3)] == ["1.0"] * 3
    (tmp_path / "site/frame-1.0.dist-info/entry_points.txt").write_text("")
    machine.error("load", "acme", code="unknown-engine")


def test_the_doctor_runs_an_operation_on_each_gpu(machine, framework, driver):
    driver("cu124/sm_80,sm_86")
    assert machine.json("doctor", "acme")["engines"][0]["tests"] == {
        "cpu": "passed",
        "gpu 0": "passed",
        "gpu 1": "passed",
    }
    report = machine.json("doctor", "acme", status=1, FAILS_ON=1)
    assert report["engines"][0]["tests"]["gpu 1"] == "failed"
    assert "GPU 1" in report["error"]["message"] and "the product was wrong" in report["error"]["message"]


def test_the_doctor_on_a_healthy_machine_downloads_nothing(machine, no_real_driver):
    screen = machine.run("doctor", FLAVORMAN_MIRROR="/a/mirror").stdout
    assert screen.startswith("cpu: nothing is wrong")
    assert all(words in screen for words in ("Python", "Cache", "FLAVORMAN_MIRROR=/a/mirror", "mxnet", "onnxruntime"))
    assert machine.entries() == []


@pytest.mark.parametrize(
    ("host", "behaviour", "variables", "words"),
    [
        ("cu130/sm_90", {}, {"FLAVORMAN_MXNET_VERSION": "<2"}, "Build mxnet from source for sm_90"),
        ("cu124/sm_80", {"INIT_STATUS": 803}, {}, "reboot"),
        ("cu124/sm_80", {}, {"CUDA_VISIBLE_DEVICES": ""}, "hides every GPU"),
        ("cu124/sm_80", {}, {"XGBOOST_LIBRARY_PATH": "/gone"}, "Correct it or unset it"),
        ("cu124/sm_80", {}, {"FLAVORMAN_FLAVOR": "cpu"}, "FLAVORMAN_FLAVOR forces"),
    ],
)
def test_the_doctor_says_why_the_gpu_is_idle(machine, driver, no_real_driver, host, behaviour, variables, words):
    driver(host, **behaviour)
    assert words in squeezed(machine.run("doctor", status=1, **variables).stdout)


def test_the_doctor_finds_copies_that_could_shadow(machine, shop, driver, tmp_path):
    runtime = shop.library("libcudart.so.12")
    shop.runtime("rt.zip", runtime, blas := shop.library("libcublas.so.12"), cuda="12.9")
    shop.build("cu124", needs=[runtime.name, blas.name])
    on_path = driver("cu124/sm_80")
    (other := tmp_path / "conda/lib/python3.9/site-packages/lib").mkdir(parents=True)
    copies = [shutil.copy(shop.engine(), folder) for folder in (other, on_path, machine.work)]
    shutil.copy(runtime, on_path)
    findings = machine.json("doctor", "--manifest", shop.manifest, PATH=tmp_path / "conda/bin")["findings"]
    assert [finding["code"] for finding in findings] == ["other-copy"] * 3 + ["other-cuda-copy"]
    assert all(
        str(copy) in finding["message"] and "CPU-only" in finding["message"]
        for copy, finding in zip(copies, findings, strict=False)
    )


def test_the_doctor_sees_a_damaged_cache(machine, shop):
    shop.build()
    machine.run("fetch", "acme")
    (machine.entries()[0] / "files/lib/libacme.so").unlink()
    assert "cache-damaged" in [finding["code"] for finding in machine.json("doctor", status=1)["findings"]]
