"""The installers, settings and layouts that people have."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support.site import OLD_GPUS, files_under, told

HOST = "cu130/sm_61"
BUILD = "import xgboost; print(xgboost.BUILD)"


@pytest.mark.parametrize("in_a_file", [False, True])
def test_pips_settings_cannot_send_the_files_elsewhere_or_garble_its_words(on_the_cpu, wheels, tmp_path, in_a_file):
    site, elsewhere = on_the_cpu, tmp_path / "elsewhere"
    settings = {"target": elsewhere, "root": elsewhere, "prefix": elsewhere, "user": "yes", "python": sys.executable}
    settings |= {"quiet": 3} if in_a_file else {"verbose": 2}
    if in_a_file:
        (file := tmp_path / "pip.conf").write_text("[global]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))
        site.machine.set(PIP_CONFIG_FILE=file)
    else:
        site.machine.set(**{f"PIP_{key.upper()}": value for key, value in settings.items()})
    site.machine.set(FORCE_COLOR=1, TERM="xterm", PYTHONIOENCODING="cp1252")
    wheels.wheel("helper", "3", {"helper.py": ""}, extras=["a\nAuthor: Ond\u0159ej \u010cert\u00edk"])
    said = site.install(HOST, "xgboost==3.1.3", "--yes", status=1)["error"]["message"]
    assert "Nothing was changed" in said and "\\x1b" not in said
    site.install(HOST, "xgboost", "--yes")
    assert site.output(BUILD) == "xgboost" and site.installed()["helper"] == "3" and not elsewhere.exists()


def test_a_plugin_of_the_environments_is_still_found_by_pip(on_the_cpu, wheels):
    """The stand-in for pip asks as keyring does for its backends, and as pip does for what is installed."""
    main = """
import sys
from importlib import metadata
visible = sorted(each.version for each in metadata.distributions(name="helper", path=[sys.path[0]]))
sys.exit(f"ERROR: {metadata.entry_points(group='keyring.backends')['a'].load()} {visible} {len(sys.path)}")
"""
    plugin = {"plugin.py": "WORD = 'found'", "plugin-1.dist-info/entry_points.txt": "[keyring.backends]\na=plugin:WORD"}
    on_the_cpu.add(wheels.wheel("plugin", "1", plugin))
    on_the_cpu.add(wheels.wheel("pip", "25", {"pip/__init__.py": "", "pip/__main__.py": main}))
    error = on_the_cpu.install(HOST, "xgboost", "--yes", status=1)["error"]
    assert error["code"] == "install-failed" and "ERROR: found ['1'] 1." in error["message"]


def test_an_old_pip_gives_way_to_flavormans(on_the_cpu, wheels):
    on_the_cpu.add(wheels.wheel("pip", "22.0.2", {"pip/__init__.py": "raise SystemExit('too old')"}))
    on_the_cpu.install(HOST, "xgboost", "--yes")
    assert on_the_cpu.output(BUILD) == "xgboost"


@pytest.mark.parametrize("copy", ["a distribution", "a bare module", "a dependency"])
def test_a_copy_on_pythonpath_is_named(on_the_cpu, wheels, tmp_path, copy):
    site, before = on_the_cpu.with_uv(), on_the_cpu.files()
    (folder := tmp_path / "module").mkdir()
    name = {"a distribution": "xgboost", "a bare module": "xgboost.py", "a dependency": "helper.py"}[copy]
    if copy == "a distribution":
        zipfile.ZipFile(next(wheels.folder.glob("xgboost_cpu*"))).extractall(folder)
    else:
        (folder / name).write_text("")
    message = site.install(HOST, "xgboost", "--yes", status=1, PYTHONPATH=folder)["error"]["message"]
    assert f"importing {folder / name}," in message and "off PYTHONPATH" in message and site.files() == before


def test_a_copy_that_only_the_last_check_sees_rolls_the_install_back(on_the_cpu, wheels, tmp_path):
    site, before = on_the_cpu.with_uv(), on_the_cpu.files()
    zipfile.ZipFile(wheels.xgboost("xgboost-cpu", "3.1.3")).extractall(tmp_path / "module")  # with no __init__.py
    message = site.install(HOST, "xgboost", "--yes", status=1, PYTHONPATH=tmp_path / "module")["error"]["message"]
    assert "does not do what was planned" in message and "put back" in message and site.files() == before


def test_a_base_is_hidden_and_never_changed(on_the_cpu, tmp_path):
    site = on_the_cpu.with_uv()
    base = site.folder.rename(tmp_path / "base")
    site.folder.mkdir()
    (site.folder / "base.pth").write_text(f"{base}\n")
    (base / "xgboost_cpu-3.2.0.dist-info/INSTALLER").write_text("conda")
    before = files_under(base)
    assert [told(each) for each in site.fix(HOST)["packages"]] == [("gpu", [])]
    assert site.output(BUILD) == "xgboost" and files_under(base) == before and "bystander" not in site.installed()
    assert list(site.check(HOST)) == ["xgboost"]


@pytest.mark.parametrize("why", ["pip's setting", "it is there already", None])
def test_the_users_own_folder(on_the_cpu, machine, tmp_path, why):
    (library := tmp_path / "system/lib/python3.11").mkdir(parents=True)
    for entry in os.scandir(os.path.dirname(os.__file__)):
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (library / entry.name).symlink_to(entry.path)
    (tmp_path / "system/bin").mkdir()
    site, of_the_user = on_the_cpu, tmp_path / "user/lib/python3.11/site-packages"
    site.python = shutil.copy(os.path.realpath(sys.executable), tmp_path / "system/bin/python3")
    machine.set(PYTHONUSERBASE=tmp_path / "user", PIP_USER="true" if why == "pip's setting" else None)
    shutil.copytree(site.folder, of_the_user if why == "it is there already" else library / "site-packages")
    site.install(HOST, "xgboost", "--yes")
    where = Path(site.output("import xgboost; print(xgboost.__file__)")).parents[1]
    assert where == (of_the_user if why else library / "site-packages") and site.output(BUILD) == "xgboost"
    assert (library / "site-packages/xgboost_cpu-3.2.0.dist-info").exists() == (why == "pip's setting")
    assert site.undo()["undone"] and site.output(BUILD) == "xgboost-cpu"


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_a_vendors_wheel_is_kept_or_got_from_where_it_came(site, wheels, tmp_path, is_overwritten):
    vendors = shutil.move(wheels.onnxruntime("1.26.0", "12.8", OLD_GPUS), tmp_path)
    both = [wheels.onnxruntime("1.26.0"), vendors]
    site.add(wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"), *(both[::-1] if is_overwritten else both))
    origin = {"url": Path(vendors).as_uri(), "archive_info": {}}
    (site.folder / "onnxruntime_gpu-1.26.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    if not is_overwritten:
        os.remove(vendors)
    before = site.files()
    assert [told(each) for each in site.fix(HOST)["packages"]] == [("gpu", [])]
    assert site.undo()["undone"] and site.files() == before
