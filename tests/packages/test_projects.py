"""`check` of locks and requirements, before anything is installed."""

import base64
import codecs
import hashlib
import shutil
import sys

import pytest
from support.machine import codes, squeezed, warning
from support.server import Server
from support.site import NEW_GPUS, OLD_GPUS, files_under, told, words_of

V100, T4, ADA, WINDOWS = "v100", "t4/535", "cu130/sm_89", "windows/RTX 4070"
LINUX = "sys_platform == 'linux'"

pytestmark = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="other Pythons get other releases")


def for_platform(wheel, platform="manylinux_2_28_x86_64"):
    return wheel.rename(wheel.with_name(wheel.name.replace("-any", f"-{platform}")))


@pytest.fixture
def index(wheels):
    """These stand for releases that the catalogue knows, so their own bytes are never read."""
    libraries = {
        12: ["nvidia-cublas-cu12", "nvidia-cudnn-cu12", "nvidia-nccl-cu12"],
        13: ["nvidia-cublas", "nvidia-cudnn-cu13", "nvidia-nccl-cu13"],
    }
    for name in (*libraries[12], *libraries[13]):
        for_platform(wheels.wheel(name, "9.10.2"))
    for version, cuda in (("2.10.0", 12), ("2.14.1", 13)):
        requires = [f"{name}; {LINUX}" for name in libraries[cuda]]
        for platform in ("manylinux_2_28_x86_64", "win_amd64"):
            for_platform(wheels.wheel("torch", version, requires=requires), platform)
    for platform in ("manylinux_2_28_x86_64", "win_amd64"):
        for_platform(wheels.wheel("xgboost", "3.2.0", requires=[f"nvidia-nccl-cu12; {LINUX}"]), platform)
    for_platform(wheels.wheel("kernels", "1", {"kernels/k.so": wheels.library("k.so", NEW_GPUS)}))
    wheels.wheel("plain", "1")
    return wheels.folder


@pytest.fixture
def project(site, machine, index):
    """Writes a project in the working folder, and locks it."""
    site.with_uv()

    def lock(text, python="==3.11.*"):
        (machine.work / "pyproject.toml").write_text(
            f'[project]\nname = "p"\nversion = "1"\nrequires-python = "{python}"\n{text}'
        )
        machine.execute("uv", "lock", "--python", sys.executable)

    return lock


def check(site, *words, hosts=(V100,), status=0, **variables):
    named = [word for host in hosts for word in ("--host", host)]
    return site.machine.json("check", *words, *named, "--python", site.python, status=status, **variables)


def cells(document):
    return {(each["name"], each["host"]): told(each) for each in document["packages"]}


@pytest.mark.parametrize("file", ["uv.lock", "pylock.toml", "requirements.txt", "pyproject.toml", "torch==2.14.1"])
def test_every_form_gives_the_same_table(site, machine, project, file):
    project('dependencies = ["torch==2.14.1", "plain"]\n')
    if file in ("pylock.toml", "requirements.txt"):
        machine.execute("uv", "export", "--frozen", "--output-file", file)
    before, document = files_under(machine.work), check(site, file, hosts=(V100, T4, ADA, WINDOWS), status=1)
    assert cells(document) == {
        ("torch", V100): ("broken", ["gpu-architecture"]),
        ("torch", T4): ("broken", ["driver-too-old"]),
        ("torch", ADA): ("gpu", []),
        ("torch", WINDOWS): ("cpu", ["cpu-build"]),
    }
    assert document["unread"] == [] and files_under(machine.work) == before and not site.installed()
    assert [each.partition(";")[0] for each in document["fix"]["install"]] == ["torch==2.10.0", "torch==2.14.1+cu132"]


def test_a_lock_needs_neither_an_index_nor_a_resolver(site, project, index):
    project('dependencies = ["torch==2.10.0"]\n')
    shutil.rmtree(index)
    assert cells(check(site, "uv.lock", PATH="/nowhere")) == {("torch", V100): ("gpu", [])}


def test_the_fix_is_applied_and_locked_again(site, machine, project):
    project('dependencies = ["torch"]\n')
    shown = machine.run("check", "uv.lock", "--host", V100, "--host", T4, status=1).stdout
    assert "torch 2.14.1 broken broken" in squeezed(shown) and '+    "torch==2.10.0; ' in shown
    site.paste(check(site, "uv.lock", hosts=(V100, T4), status=1))
    machine.execute("uv", "lock", "--check")
    assert list(cells(check(site, "uv.lock", hosts=(V100, T4))).values()) == [("gpu", [])] * 2


def test_a_fix_that_cannot_be_locked_is_put_back(site, machine, project, index):
    project('dependencies = ["torch"]\n')
    next(index.glob("torch-2.10.0-*linux*")).unlink(), next(index.glob("torch-2.10.0-*")).unlink()
    before = files_under(machine.work)
    assert check(site, "uv.lock", "--fix", "--yes", status=1)["error"]["code"] == "install-failed"
    assert files_under(machine.work) == before


def test_machines_that_no_one_build_serves(site, project):
    project('dependencies = ["torch"]\n')
    said = [
        words_of(each) for each in check(site, "uv.lock", hosts=("gtx 1080", "b200/570", "k80"), status=1)["packages"]
    ]
    assert any("No single release serves all these machines" in each for each in said)


def test_a_collision_is_told_before_it_happens(site, project):
    project('dependencies = ["torch==2.14.1", "xgboost"]\n')
    document = check(site, "uv.lock", hosts=[ADA], status=1)
    assert "nvidia-nccl-cu12 9.10.2 may overwrite" in words_of(document["packages"][0])
    after = check(site, "uv.lock", "--fix", "--yes", hosts=[ADA])
    assert cells(after) == {("torch", ADA): ("gpu", []), ("xgboost", ADA): ("gpu", [])}


def test_markers_extras_and_wheel_tags_are_each_machines(site, project):
    text = f'dependencies = ["kernels", "xgboost; {LINUX}"]\n[project.optional-dependencies]\n'
    project(
        text
        + 'old = ["torch==2.10.0"]\nnew = ["torch==2.14.1"]\n'
        + '[tool.uv]\nconflicts = [[{ extra = "old" }, { extra = "new" }]]\n'
    )
    document = check(site, "uv.lock", hosts=(V100, WINDOWS), status=1)
    assert cells(document) == {("xgboost", V100): ("gpu", []), ("kernels", WINDOWS): ("broken", ["platform"])}
    assert "were not judged: new and old" in warning(document, "extras-left-out")
    assert cells(check(site, "uv.lock[old]"))["torch", V100] == ("gpu", [])
    assert cells(check(site, "uv.lock[new]", status=1))["torch", V100][0] == "broken"
    assert "Did you mean 'new'" in check(site, "uv.lock[neww]", status=1)["error"]["message"]


def test_a_wheel_is_unread_until_it_is_downloaded_and_is_read_once(site, machine, project, index):
    project('dependencies = ["kernels", "plain"]\n')
    wheel = next(index.glob("kernels-*"))
    with Server(index) as server:
        lock = 'lock-version = "1.0"\ncreated-by = "us"\n[[packages]]\nname = "kernels"\nversion = "1"\n'
        lock += f'wheels = [{{ url = "{server.url}/{wheel.name}", hashes = {{ sha256 = "HASH" }} }}]\n'
        (machine.work / "pylock.toml").write_text(lock.replace("HASH", "0" * 64))
        assert "hash is not the one" in warning(check(site, "pylock.toml", "--download"), "release-skipped")
        (machine.work / "pylock.toml").write_text(lock.replace("HASH", hashlib.sha256(wheel.read_bytes()).hexdigest()))
        shutil.rmtree(machine.cache, ignore_errors=True), server.requests.clear()

        assert check(site, "pylock.toml")["unread"] == [{"name": "kernels", "version": "1"}] and not server.requests
        assert check(site, "pylock.toml", "--strict", status=1)["packages"] == []
        for words in (["--download"], ["--download"], []):
            document = check(site, "pylock.toml", *words, status=1)
            assert cells(document) == {("kernels", V100): ("broken", ["gpu-architecture"])} and not document["unread"]
        assert len(server.requests) == 1


def test_what_is_only_declared_says_so(site, machine):
    wheel = '{ url = "https://example.invalid/torch-2.14.1%2Bcu126-cp311-cp311-win_amd64.whl", hashes = { md5 = "0" } }'
    lock = 'lock-version = "1.0"\ncreated-by = "us"\n[[packages]]\nname = "torch"\nversion = "2.14.1+cu126"\n'
    lock += f"wheels = [{wheel}]"
    (machine.work / "pylock.gpu.toml").write_text(lock)
    document = check(site, "pylock.gpu.toml", hosts=[WINDOWS])
    assert cells(document) == {("torch", WINDOWS): ("gpu", ["not-tested"])} and document["unread"][0]["name"] == "torch"


AS_SAVED = """# Ours, für die GPU
--no-index
-f {index}
-r more/base.txt  # which has the rest
-c limits.txt
torch \\
    --hash=sha256:{zeros}
"""


@pytest.mark.parametrize("has_uv", [False, True])
@pytest.mark.parametrize(("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"", "utf-16")])
def test_requirements_as_people_save_them(site, machine, index, without_uv, has_uv, mark, encoding):
    site.with_uv() if has_uv else without_uv()
    (machine.work / "more").mkdir()
    texts = {
        "requirements.txt": AS_SAVED.format(index=index, zeros="0" * 64),
        "more/base.txt": "XGBoost >= 3 ; os_name == 'posix'\n",
        "limits.txt": "torch<2.11",
    }
    for name, text in texts.items():
        (machine.work / name).write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))
    assert cells(check(site, "requirements.txt")) == {("torch", V100): ("gpu", []), ("xgboost", V100): ("gpu", [])}


@pytest.fixture
def without_uv(machine, tmp_path):
    def hide():
        (tmp_path / "hidden").mkdir()
        (tmp_path / "hidden/uv.py").write_text("raise ImportError")
        machine.set(PYTHONPATH=tmp_path / "hidden")

    return hide


def test_pip_serves_only_this_platform(site, index, without_uv):
    without_uv()
    assert "flavorman[uv]" in check(site, "torch==2.10.0", hosts=[WINDOWS], status=1)["error"]["message"]


@pytest.mark.parametrize("has_uv", [False, True])
def test_no_build_code_is_run(site, machine, index, without_uv, has_uv):
    site.with_uv() if has_uv else without_uv()
    (machine.work / "theirs").mkdir()
    (machine.work / "theirs/setup.py").write_text(f"open({str(machine.work / 'ran')!r}, 'w')")
    (machine.work / "requirements.txt").write_text(
        "-e ./theirs\nxgboost\ngit+https://example.invalid/other.git@feature/x\ngit+https://me:secret@example.invalid\n"
        "mac @ git+https://example.invalid/mac.git ; sys_platform == 'darwin'"
    )
    document = check(site, "requirements.txt")
    assert [each["name"] for each in document["unread"]] == ["theirs", "other", "unnamed"] and not (
        machine.work / "ran"
    ).exists()


@pytest.mark.parametrize(
    ("file", "damage", "said"),
    [
        ("uv.lock", lambda text: text.replace("[[package]]", "<<<<<<< HEAD\n[[package]]", 1), "line 5"),
        ("uv.lock", lambda text: text.replace("version = 1\n", "version = 2\n", 1), "line 1: its version is 2"),
        ("uv.lock", lambda text: text.replace('name = "xgboost"\n', 'name = "lost"\n'), "which the lock lacks"),
        ("uv.lock", lambda text: text.partition("[[package]]")[0], "incomplete or damaged"),
        ("uv.lock", lambda text: text.replace('version = "3.2.0"', "version = 3.2"), "must be a string"),
        ("uv.lock", lambda text: "manifest = 3\n" + text, "line 1: manifest must be a table"),
        ("pyproject.toml", lambda text: text.replace('"==3.11.*"', '"3.11"'), "line 4: Invalid specifier"),
        ("pyproject.toml", lambda text: text.replace('["xgboost"]', "3"), "line 5: project.dependencies must be"),
        ("pylock.toml", lambda text: text.replace('name = "xgboost"', "name = 7"), "packages[1].name"),
        ("requirements.txt", lambda text: "xgboost\n\ntorch=2.1", "line 3: 'torch=2.1' is not a requirement"),
        ("requirements.txt", lambda text: "-r requirements.txt", "line 1: requirements.txt includes this file"),
        (
            "pyproject.toml",
            lambda text: text.replace('dependencies = ["xgboost"]', 'dynamic = ["dependencies"]'),
            "line 5: only building",
        ),
    ],
)
def test_a_damaged_file_gets_an_error_that_names_the_line(site, machine, project, file, damage, said):
    project('dependencies = ["xgboost"]\n')
    for exported in ("pylock.toml", "requirements.txt"):
        machine.execute("uv", "export", "--frozen", "--output-file", exported)
    (machine.work / file).write_text(damage((machine.work / file).read_text()))
    error = check(site, file, status=1)["error"]
    assert error["code"] == "bad-lock" and said in error["message"] and "line " in error["message"]


@pytest.mark.parametrize("has_uv", [False, True])
def test_with_tells_what_an_install_would_replace(site, machine, wheels, index, without_uv, has_uv):
    site.with_uv() if has_uv else without_uv()
    site.add(*wheels.torch("2.10.0", "12.6", OLD_GPUS, local=True, folder=machine.folder))
    wheels.wheel("mild", "1", requires=["torch"]), wheels.wheel("plugin", "1", requires=["torch>=2.12"])
    before = site.files()
    assert check(site, "troch", "--with", "mild", status=1)["error"]["code"] == "unknown-package"
    assert cells(check(site, "torch", "--with", "mild")) == {("torch", V100): ("gpu", [])}
    (machine.work / "plugin.txt").write_text("plugin")
    document = check(site, "--with", "mild", "--with", "plugin.txt", status=1)
    assert cells(document)["torch", V100][0] == "broken" and site.files() == before
    assert codes(document) == ["gpu-build-removed"] and "torch==2.10.0+cu126" in warning(document, "gpu-build-removed")


def test_the_python_is_the_projects_own_or_the_one_that_is_named(machine, project, site):
    forked = ["torch==2.10.0; python_version < '3.12'", "torch==2.14.1; python_version >= '3.12'"]
    project(f"dependencies = {forked!r}\n", python=">=3.11,<3.13")
    document = machine.json("check", "uv.lock", "--host", V100)
    assert "For Python 3.12 the lock has torch 2.14.1" in warning(document, "versions-differ")
    named = machine.json("check", "uv.lock", "--host", V100, "--python", "3.12", status=1)
    (machine.work / ".python-version").write_text("# pinned\r\ncpython-3.12\r\n")
    pinned = machine.json("check", "uv.lock", "--host", V100, status=1)
    assert cells(named) == cells(pinned) == {("torch", V100): ("broken", ["gpu-architecture"])}
    assert "--python 3.12 " in pinned["fix"]["command"]


def test_a_workspaces_members_are_judged_and_are_locked_with_the_root(site, machine, project):
    (machine.work / "m").mkdir()
    member = '[project]\nname = "m"\nversion = "1"\nrequires-python = "==3.11.*"\ndependencies = ["torch"]\n'
    (machine.work / "m/pyproject.toml").write_text(member)
    project('dependencies = []\n[tool.uv.workspace]\nmembers = ["m"]\n')
    assert cells(check(site, "uv.lock", status=1))["torch", V100][0] == "broken"
    shown = machine.run("check", "m/pyproject.toml", "--fix", "--yes", "--host", V100).stdout
    assert "torch: 2.14.1 -> " in shown and cells(check(site, "uv.lock")) == {("torch", V100): ("gpu", [])}


@pytest.mark.parametrize("file", ["uv.lock", "pyproject.toml"])
def test_dependency_groups(site, project, file):
    groups = 'dev = [{include-group = "boost"}]\nboost = ["xgboost"]\ntrain = ["torch==2.10.0"]\n'
    project(f"dependencies = []\n[dependency-groups]\n{groups}")
    document = check(site, file)
    assert list(cells(document)) == [("xgboost", V100)] and "train" in warning(document, "extras-left-out")
    assert ("torch", V100) in cells(check(site, f"{file}[train]"))


def test_a_scripts_lock(site, machine, project):
    (machine.work / "job.py").write_text('# /// script\n# dependencies = ["torch==2.14.1"]\n# ///\n')
    machine.execute("uv", "lock", "--script", "job.py", "--python", sys.executable)
    assert cells(check(site, "job.py.lock", status=1))["torch", V100][0] == "broken"


@pytest.mark.parametrize("has_uv", [False, True])
def test_a_release_that_lacks_the_gpu_extra_is_a_problem(site, wheels, without_uv, has_uv):
    site.with_uv() if has_uv else without_uv()
    wheels.wheel("jax", "0.4.21")
    assert cells(check(site, "jax[cuda12]", status=1)) == {("jax", V100): ("broken", ["platform"])}


def test_a_variant_is_kept_out_on_every_platform_that_the_fix_is_for(site, machine, wheels, project):
    for platform in ("manylinux_2_28_x86_64", "win_amd64"):
        for_platform(wheels.wheel("xgboost-cpu", "3.2.0"), platform)
    wheels.wheel("wrapper", "1", requires=["xgboost-cpu"])
    project('dependencies = ["wrapper"]\n')
    after = check(site, "uv.lock", "--fix", "--yes", hosts=(V100, WINDOWS))
    assert cells(after) == {("xgboost", V100): ("gpu", []), ("xgboost", WINDOWS): ("gpu", [])}


def test_download_has_the_password_of_the_projects_index(site, machine, index):
    wheel = next(index.glob("kernels-*"))
    with Server(index) as server:
        password = "Basic " + base64.b64encode(b"me:s3cret").decode()
        server.always = lambda handler: (
            handler.serve() if handler.headers["Authorization"] == password else handler.reply(401)
        )
        lock = 'lock-version = "1.0"\ncreated-by = "us"\n[[packages]]\nname = "kernels"\nversion = "1"\n'
        lock += f'wheels = [{{ url = "{server.url}/{wheel.name}", hashes = {{ md5 = "0" }} }}]\n'
        (machine.work / "pylock.toml").write_text(lock)
        (machine.work / "uv.toml").write_text(f'[[index]]\nname = "corp"\nurl = "{server.url}"\nexplicit = true\n')
        refused = warning(check(site, "pylock.toml", "--download"), "release-skipped")
        assert "401" in refused and "auth.py" not in refused
        secrets = {"UV_INDEX_CORP_USERNAME": "me", "UV_INDEX_CORP_PASSWORD": "s3cret", "PIP_NO_INDEX": None}
        assert cells(check(site, "pylock.toml", "--download", status=1, **secrets))["kernels", V100][0] == "broken"


def test_a_folder_with_nothing_to_check_gets_no_verdict(site, machine):
    (machine.work / "empty").mkdir()
    assert cells(check(site, "empty")) == {("empty", V100): ("unknown", ["no-gpu-code"])}


@pytest.mark.parametrize(
    ("torch", "companion", "version", "verdict"),
    [("2.14.1", "torchvision", "0.29.2", "gpu"), ("2.9.1", "torchaudio", "2.11.0", "broken")],
)
def test_a_companion_beside_an_older_torch_than_its_own(site, wheels, project, torch, companion, version, verdict):
    for_platform(wheels.wheel("torch", "2.9.1", requires=["nvidia-cublas-cu12", "nvidia-cudnn-cu12"]))
    for_platform(wheels.wheel(companion, version))
    project(f'dependencies = ["torch=={torch}", "{companion}"]\n')
    assert cells(check(site, "uv.lock", hosts=[ADA], status=int(verdict == "broken")))[companion, ADA][0] == verdict


def test_a_source_archive_is_not_built(site, machine, index):
    site.with_uv()
    (machine.work / "theirs-1").mkdir()
    (machine.work / "theirs-1/setup.py").write_text(f"open({str(machine.work / 'ran')!r}, 'w')")
    shutil.make_archive(index / "theirs-1", "gztar", machine.work, "theirs-1")
    assert check(site, "theirs==1")["unread"] == [{"name": "theirs", "version": "1"}]
    assert not (machine.work / "ran").exists()


def test_the_wheel_that_an_installer_would_prefer_is_read(site, wheels, project):
    for_platform(wheels.wheel("kernels", "1", {"kernels/k.so": wheels.library("k.so", OLD_GPUS)}), "linux_x86_64")
    project('dependencies = ["kernels"]\n')
    assert cells(check(site, "uv.lock", "--download", status=1))["kernels", V100][0] == "broken"
