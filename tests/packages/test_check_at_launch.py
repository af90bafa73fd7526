"""`check_packages` is cheap on an unchanged environment, is never stale, and leaves its caller alone."""

import json
import shutil

import pytest
from support.site import NEW_GPUS, OLD_GPUS

SCRIPT = """
import sys
sys.path[:0] = {folders!r}
started = []
STARTS = "subprocess.Popen", "os.posix_spawn", "os.fork"
sys.addaudithook(lambda event, details: event in STARTS and started.append(event))

def libraries():
    return {{line.split()[-1] for line in open("/proc/self/maps") if line.rpartition("/")[2].startswith("lib")}}

import _cffi_backend  # as for `load`, flavorman calls the C library through cffi, whose module links libpthread
before = libraries()
import flavorman
reports = flavorman.check_packages({names})
new = sorted(libraries() - before), sorted(name for name in ("packaging", "tomli", "requests") if name in sys.modules)
import json
print(json.dumps([{{each.name: each.verdict for each in reports}}, bool(started), *new]))
"""


@pytest.fixture
def launch(machine, site, wheels, driver, tmp_path):
    """Returns the verdicts, and whether a process had to be started for them."""
    site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS))
    (tmp_path / "first").mkdir()
    driver("cu130/sm_61")

    def launch(names='"torch"', **variables):
        script = SCRIPT.format(folders=[str(tmp_path / "first"), str(site.folder)], names=names)
        verdicts, has_started, libraries, modules = json.loads(machine.python(script, **variables).stdout)
        assert libraries == modules == []
        return verdicts, has_started

    assert [launch(), launch()] == [({"torch": "gpu"}, True), ({"torch": "gpu"}, False)]
    return launch


def test_another_release(launch, site, wheels):
    shutil.rmtree(site.folder / "torch-2.7.1.dist-info")
    site.add(*wheels.torch("2.8.0", "12.8", NEW_GPUS))
    assert [launch(), launch()] == [({"torch": "broken"}, True), ({"torch": "broken"}, False)]


def test_a_library_that_is_changed_in_place(launch, site):
    library = site.folder / "nvidia/nccl/lib/libnccl.so.2"
    with open(library, "r+b") as file:
        file.write(bytes(64))
    assert launch()[0] == {"torch": "broken"}


def test_a_package_that_arrives(launch, site, wheels):
    site.add(wheels.nvidia("nccl", 13, "2.28.0", "libnccl.so.2"))
    assert launch()[0] == {"torch": "broken"}


def test_another_driver_and_hidden_gpus(launch, driver):
    assert launch(CUDA_VISIBLE_DEVICES="")[0] == {"torch": "cpu"}
    driver("cu118/sm_61")
    assert launch()[0] == {"torch": "broken"}


def test_a_copy_that_comes_to_hide_it(launch, tmp_path):
    (tmp_path / "first/torch").mkdir()
    (tmp_path / "first/torch/__init__.py").touch()
    assert launch()[0] == {"torch": "unknown"}


def test_a_profile_or_a_lock_that_is_edited(launch, tmp_path):
    for sm, verdict in (("sm_61", "gpu"), ("sm_37", "broken")):
        (tmp_path / "node.json").write_text(
            json.dumps({"os": "linux", "arch": "x86_64", "driver": {"cuda": "12.6"}, "gpus": [{"sm": sm}]})
        )
        assert launch(f'"torch", host={str(tmp_path / "node.json")!r}')[0] == {"torch": verdict}
    package = '[[packages]]\nname = "xgboost-cpu"\nversion = "3.2.0"\n'
    package += 'wheels = [{path = "xgboost_cpu-3.2.0-py3-none-manylinux_2_28_x86_64.whl", hashes = {md5 = "0"}}]'
    for text, verdicts in ((package, {"xgboost-cpu": "cpu"}), ("packages = []", {})):
        (tmp_path / "pylock.toml").write_text(f'lock-version = "1.0"\ncreated-by = "us"\n{text}')
        assert launch(repr(str(tmp_path / "pylock.toml")))[0] == verdicts


def test_metadata_that_is_edited_in_place(launch, site):
    with open(site.folder / "torch-2.7.1.dist-info/METADATA", "a") as file:
        file.write("Requires-Dist: nvidia-cudnn-cu12>=9.5\n")
    assert [launch()[1], launch()[1]] == [True, False]
