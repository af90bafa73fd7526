"""A fix in a uv project must outlive `uv sync`, and leave the rest of the project as it is."""

import sys

import pytest
import tomli
from support.machine import warning
from support.site import NEW_GPUS, OLD_GPUS, files_under, told

HOST = "cu130/sm_61"
HERE = "sys_platform == 'linux' and platform_machine == 'x86_64'"
ELSEWHERE = "sys_platform != 'linux' or platform_machine != 'x86_64'"

pytestmark = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="other Pythons get other releases")


@pytest.fixture
def project(site, wheels, machine):
    wheels.xgboost("xgboost-cpu", "3.2.0"), wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS)
    wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    root = machine.folder / "my project"
    root.mkdir()

    def make(text, *options, python=">=3.11", encoding="utf-8", newline=None, environment=".venv"):
        heading = f'[project]\nname = "p"  # ours\nversion = "1"\nrequires-python = "{python}"\n'
        (root / "pyproject.toml").write_text(heading + text, encoding, newline=newline)
        make.uv("sync", "--python", sys.executable, *options)
        site.prefix = root / environment
        site.python, site.folder = site.prefix / "bin/python", site.prefix / "lib/python3.11/site-packages"
        return root

    make.uv = lambda *words: machine.execute("uv", "--directory", root, *words)
    make.root = root
    site.with_uv()
    return make


def read(folder):
    return tomli.loads((folder / "pyproject.toml").read_text("utf-8-sig"))


def assert_it_lasts(site, project, *options):
    before = site.installed()
    project.uv("sync", "--locked", *options)
    assert site.installed() == before and {told(each)[0] for each in site.check(HOST).values()} == {"gpu"}


@pytest.mark.parametrize("as_windows_saves_it", [False, True])
def test_extras_and_groups_stay_and_undo_restores_the_files(site, project, wheels, as_windows_saves_it):
    wheels.wheel("of-an-extra", "1"), wheels.wheel("of-a-group", "1")
    text = 'dependencies = []\n[project.optional-dependencies]\nserve = ["of-an-extra"]\n'
    text += '[dependency-groups]\ntrain = ["of-a-group", "XGBoost_cpu>=3"]\nall = [{ include-group = "train" }]\n'
    saving = {"encoding": "utf-8-sig", "newline": "\r\n"} if as_windows_saves_it else {}
    options = ["--extra=serve", "--group=train"]
    root = project(text, *options, **saving)
    before = files_under(root)
    shown = site.machine.run("check", "--fix", "--python", site.python, "--host", HOST, status=1).stdout
    assert f'+    "xgboost==3.2.0; {HERE}",' in shown and files_under(root) == before

    site.fix(HOST, UV_FROZEN=1)
    assert set(site.installed()) == {"of-an-extra", "of-a-group", "xgboost", "nvidia-nccl-cu12"}
    groups = read(root)["dependency-groups"]
    assert groups["train"] == ["of-a-group", f"xgboost==3.2.0; {HERE}", f"XGBoost_cpu>=3; {ELSEWHERE}"]
    written = (root / "pyproject.toml").read_bytes()
    assert b"# ours" in written and written.count(b"\r\n") == (written.count(b"\n") if as_windows_saves_it else 0)
    assert_it_lasts(site, project, *options)
    site.undo()
    assert files_under(root) == before


def test_a_project_for_older_pythons_and_a_second_change(site, project, wheels):
    root = project('dependencies = ["xgboost-cpu"]\n', python=">=3.8")
    site.fix(HOST)
    wheels.xgboost("xgboost", "3.1.3", "12.8", OLD_GPUS)
    site.install(HOST, "xgboost<3.2", "--yes")
    assert read(root)["project"]["dependencies"] == [
        f"xgboost==3.1.3; {HERE} and python_version >= '3.11'",
        f"xgboost-cpu; {ELSEWHERE} or python_version < '3.11'",
    ]
    assert_it_lasts(site, project)


def test_a_workspaces_member_in_an_environment_with_another_name(site, project, machine):
    (member := project.root / "packages/model").mkdir(parents=True)
    (member / "pyproject.toml").write_text('[project]\nname = "m"\nversion = "1"\ndependencies = ["xgboost-cpu"]\n')
    machine.set(UV_PROJECT_ENVIRONMENT="env").work = member
    root = project('[tool.uv.workspace]\nmembers = ["packages/*"]\n', "--all-packages", environment="env")
    site.fix(HOST)
    assert (
        read(member)["project"]["dependencies"][0].startswith("xgboost==")
        and "dependencies" not in read(root)["project"]
    )
    assert_it_lasts(site, project, "--all-packages")


def test_a_variant_that_a_dependency_brings_is_kept_out(site, project, wheels):
    wheels.wheel("model", "1", requires=["xgboost-cpu"])
    project('dependencies = ["model"]\n')
    site.fix(HOST)
    assert_it_lasts(site, project)
    assert "xgboost-cpu" not in site.installed()


def test_what_only_a_group_brings_stays_in_that_group(site, project, wheels):
    wheels.wheel("model", "1", requires=["xgboost-cpu"])
    root = project('dependencies = []\n[dependency-groups]\nml = ["model"]\n', "--group=ml")
    site.fix(HOST)
    assert read(root)["project"]["dependencies"] == []
    assert_it_lasts(site, project, "--group=ml")


def test_rival_extras_are_left_to_their_owner(site, project):
    text = 'dependencies = []\n[project.optional-dependencies]\ncpu = ["xgboost-cpu"]\ngpu = ["xgboost"]\n'
    root = project(text + '[tool.uv]\nconflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]\n', "--extra=cpu")
    before, error = files_under(root), site.fix(HOST, status=1)["error"]
    assert error["code"] == "managed-environment" and "--extra gpu" in error["message"] and files_under(root) == before


@pytest.mark.parametrize("from_pytorch", [False, True])
def test_a_torch_that_is_tied_to_the_cpu_index(site, project, wheels, machine, tmp_path, from_pytorch):
    version = "2.14.1" if from_pytorch else "2.7.1"
    wheels.torch(version, None, local=True, folder=tmp_path / "cpu")
    wheels.torch(version, "12.6", OLD_GPUS, from_pytorch, folder=tmp_path / "m/cu126/torch" if from_pytorch else None)
    machine.set(FLAVORMAN_TORCH_INDEX=tmp_path / "m", UV_CONFIG_FILE=None)
    text = 'dependencies = ["torch"]\n[tool.uv.sources]\ntorch = { index = "cpu" }\n'
    text += f'[[tool.uv.index]]\nname = "cpu"\nurl = "{tmp_path}/cpu"\nformat = "flat"\nexplicit = true\n'
    project(text + f'[[tool.uv.index]]\nurl = "{wheels.folder}"\nformat = "flat"\ndefault = true\n')
    site.fix(HOST)
    assert site.installed()["torch"] == ("2.14.1+cu126" if from_pytorch else "2.7.1")
    assert_it_lasts(site, project)
    assert f"{version}+cpu" in (project.root / "uv.lock").read_text()  # for the other platforms


def test_a_torch_that_is_chosen_by_an_extra_is_left_to_the_user(site, project, wheels, machine, tmp_path):
    wheels.torch("2.7.1", None, local=True, folder=tmp_path / "cpu"), wheels.torch("2.7.1", "12.6", OLD_GPUS)
    machine.set(UV_CONFIG_FILE=None)
    text = (
        '[project.optional-dependencies]\ncpu = ["torch"]\n[tool.uv.sources]\ntorch = { index = "c", extra = "cpu" }\n'
    )
    text += f'[[tool.uv.index]]\nname = "c"\nurl = "{tmp_path}/cpu"\nformat = "flat"\nexplicit = true\n'
    text += f'[[tool.uv.index]]\nurl = "{wheels.folder}"\nformat = "flat"\ndefault = true\n'
    before = files_under(project(text, "--extra=cpu"))
    assert "by the extra or group (cpu)" in site.fix(HOST, status=1)["error"]["message"]
    assert files_under(project.root) == before


def test_a_change_that_cannot_be_locked_is_put_back(site, project, wheels):
    wheels.wheel("old", "1", requires=["xgboost<3"]), wheels.xgboost("xgboost", "2.1.4", "12.8", NEW_GPUS)
    before = files_under(project('dependencies = ["xgboost-cpu"]\n[dependency-groups]\nlegacy = ["old"]\n'))
    message = site.fix(HOST, status=1)["error"]["message"]
    assert "uv cannot lock" in message and "put back" in message and files_under(project.root) == before


def test_undo_keeps_an_edit_that_was_made_since(site, project):
    root = project('dependencies = ["xgboost-cpu"]\n')
    site.fix(HOST)
    with (root / "pyproject.toml").open("a") as file:
        file.write("# my own edit\n")
    assert "pyproject.toml.before-undo" in warning(site.undo(), "files-differ")
    assert [each.read_text().endswith("my own edit\n") for each in root.glob("*.before-undo")] == [True]
    assert read(root)["project"]["dependencies"] == ["xgboost-cpu"]
