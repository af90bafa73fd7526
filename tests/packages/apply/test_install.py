"""`install`, with real pip and uv, a folder for an index, and a stand-in for PyTorch's on loopback."""

import hashlib
import os
import shutil
import subprocess
import sys

import pytest
from support.machine import codes, warning
from support.server import Handler, Server
from support.site import NEW_GPUS, OLD_GPUS, told

ADA, PASCAL = "cu130/sm_89", "cu130/sm_61"

pytestmark = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="other Pythons get other releases")


@pytest.fixture
def pytorch(site, tmp_path):
    """Serves a page for each project, with hashes, as PyTorch's index does."""

    def answer(request):
        if request.data is not None:
            return Handler.serve(request)
        *_, flavor, project = request.path.strip("/").split("/")
        files = server.folder.glob(f"{project}-*+{flavor}-*")
        links = [
            f'<a href="/{each.name}#sha256={hashlib.sha256(each.read_bytes()).hexdigest()}">a</a>' for each in files
        ]
        request.reply(body=f"<!DOCTYPE html>{''.join(links)}".encode(), Content_Type="text/html")

    with Server(tmp_path / "pytorch") as server:
        server.always = answer
        site.machine.set(FLAVORMAN_TORCH_INDEX=f"{server.url}/whl")
        yield server


def chosen(document):
    return [f"{each['name']} {each['version']} {each['flavor']}" for each in document["packages"]]


@pytest.mark.parametrize(
    ("host", "newest", "from_pypi"),
    [
        ("cu130/sm_61", "2.14.1 cu126", "2.7.1 cu126"),
        ("cu130/sm_70", "2.14.1 cu126", "2.10.0 cu128"),
        ("cu128/sm_120", "2.11.0 cu128", "2.10.0 cu128"),
        ("cu122/sm_75", "2.14.1 cu126", "2.10.0 cu128"),
        ("cu114/sm_80", "2.7.1 cu118", "2.0.1 cu117"),
        ("cu130/sm_90", "2.16.0 cu132", "2.16.0 cu132"),
        ("cpu", "2.16.0 cpu", "2.16.0 cu132"),
    ],
)
def test_release_and_variant_are_chosen_together(site, pytorch, host, newest, from_pypi):
    assert chosen(site.install(host, "torch", "--dry-run")) == [f"torch {newest}"]
    assert chosen(site.install(host, "torch", "--dry-run", FLAVORMAN_OFFLINE=1)) == [f"torch {from_pypi}"]
    assert pytorch.requests == []


@pytest.mark.parametrize(
    ("package", "host", "requirements", "preload"),
    [
        ("xgboost", "cu114/sm_80", ["xgboost==2.0.3"], False),
        ("xgboost<3.1", PASCAL, ["xgboost==3.0.5"], False),
        ("xgboost", "cpu", ["xgboost-cpu==3.2.0"], False),
        ("onnxruntime", PASCAL, ["onnxruntime-gpu[cuda,cudnn]==1.26.0", "nvidia-cudnn-cu12<9.11"], True),
        ("onnxruntime", "cu130/sm_100", ["onnxruntime-gpu[cuda,cudnn]==1.28.0"], True),
        ("tensorflow", ADA, ["tensorflow[and-cuda]==2.22.1"], False),
        ("jax", ADA, ["jax[cuda13]==0.10.2"], False),
        ("jax", "cpu", ["jax==0.10.2"], False),
        ("cupy", "cu122/sm_75", ["cupy-cuda12x[ctk]==14.3.0"], False),
        ("torchvision<0.16", "cu114/sm_80", ["torch==2.0.1", "torchvision==0.15.2", "numpy<2"], False),
    ],
)
def test_what_is_asked_of_the_installer(site, package, host, requirements, preload):
    fix = site.install(host, package, "--dry-run")["fix"]
    assert (fix["install"], fix["preload"]) == (requirements, preload)


def test_windows_gets_its_gpu_builds_from_pytorch(site, tmp_path):
    (profile := tmp_path / "w.json").write_text(
        '{"os": "windows", "arch": "amd64", "driver": {"cuda": "13.2"}, "gpus": [{"sm": "sm_89"}]}'
    )
    assert site.install(profile, "torch", "--dry-run")["fix"]["install"] == ["torch==2.16.0+cu132"]
    assert (
        "FLAVORMAN_OFFLINE"
        in site.install(profile, "torch", status=1, FLAVORMAN_OFFLINE=1, FLAVORMAN_TORCH_INDEX=None)["error"]["message"]
    )


def test_what_cannot_be_asked_for(site):
    assert "Did you mean 'torch'" in site.install(ADA, "troch", status=1)["error"]["message"]
    assert "Ask for 'onnxruntime'" in site.install(ADA, "onnxruntime-gpu", status=1)["error"]["message"]
    assert site.install(ADA, "torch; rm", status=1)["error"]["code"] == "bad-setting"
    assert "It knows 2.16.0" in site.install(ADA, "torch>9", status=1)["error"]["message"]
    assert site.install("cpu", "cupy", status=1)["error"]["code"] == "no-build"
    assert "driver" in warning(site.install("cu114/sm_80", "jax", "--dry-run"), "cpu-fallback")
    assert site.install("cu114/sm_80", "jax", status=1, FLAVORMAN_REQUIRE_GPU=1)["error"]["code"] == "gpu-required"


@pytest.mark.parametrize("has_uv", [False, True])
def test_from_pytorchs_index_with_its_companion(site, wheels, pytorch, has_uv):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS), wheels.extension("torchvision", "0.29.1", "13.0", NEW_GPUS))
    wheels.torch("2.14.1", "12.6", OLD_GPUS, local=True, folder=pytorch.folder)
    wheels.extension("torchvision", "0.29.1", "12.6", OLD_GPUS, local=True, folder=pytorch.folder)
    before = (site.with_uv() if has_uv else site).installed()
    site.machine.set(UV_OFFLINE=None)
    site.install(PASCAL, "torch")  # with no terminal it only prints
    assert (site.installed(), pytorch.requests) == (before, [])

    document = site.install(PASCAL, "torch", "--yes")
    assert (chosen(document), codes(document)) == (["torch 2.14.1 cu126", "torchvision 0.29.1 cu126"], [])
    assert site.installed() == {"torch": "2.14.1+cu126", "torchvision": "0.29.1+cu126", "nvidia-nccl-cu12": "2.26.2"}
    assert [each["verdict"] for each in document["checked"]] == ["gpu", "gpu"]
    assert site.install(PASCAL, "torch", "--yes")["fix"]["command"] == ""


@pytest.mark.parametrize(
    ("fault", "said"), [("misfit", "do not pass the check"), ("absent", "No matching"), ("damaged", "invalid")]
)
def test_going_on_to_the_users_index(site, wheels, pytorch, fault, said):
    wheel, _ = wheels.torch("2.14.1", "12.6", NEW_GPUS, local=True, folder=pytorch.folder)
    {"misfit": lambda: None, "absent": wheel.unlink, "damaged": lambda: wheel.write_text("x")}[fault]()
    wheels.torch("2.7.1", "12.6", OLD_GPUS)
    document = site.install(PASCAL, "torch", "--yes")
    assert chosen(document) == ["torch 2.7.1 cu126"] and said in warning(document, "release-skipped")
    assert told(site.check(PASCAL)["torch"]) == ("gpu", [])


def test_nothing_is_removed_unless_its_replacement_can_be_had(site, wheels):
    before = site.add(wheels.xgboost("xgboost-cpu", "3.2.0")).installed()
    assert site.install(ADA, "xgboost==3.2.0", "--yes", status=1)["error"]["code"] == "unavailable"
    assert site.installed() == before


@pytest.mark.parametrize("has_uv", [False, True])
def test_an_index_that_lags_far_behind(site, wheels, has_uv):
    wheels.torch("2.4.1", "12.6", OLD_GPUS)
    document = (site.with_uv() if has_uv else site).install(ADA, "torch", "--yes")
    assert site.installed()["torch"] == "2.4.1" and 1 < len(document["warnings"]) < 4


def test_the_bytes_that_come_are_judged_and_not_the_catalogues_word(site, wheels):
    wheels.xgboost("xgboost", "3.2.0", "12.9", NEW_GPUS), wheels.xgboost("xgboost", "3.1.3", "12.8", OLD_GPUS)
    wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    assert "do not pass the check" in warning(site.install(PASCAL, "xgboost", "--yes"), "release-skipped")
    assert site.installed()["xgboost"] == "3.1.3"


def test_cupy_13_gets_the_headers_that_it_compiles_with(site):
    wanted = site.install("cu129/sm_86", "cupy<14", "--dry-run")["fix"]["install"]
    assert wanted[0].startswith("cupy-cuda12x==13.") and "nvidia-cuda-runtime-cu12" in wanted


def test_packages_for_another_platform_are_not_downloaded(site):
    assert "a different platform" in site.install("gh200", "xgboost", "--yes", status=1)["error"]["message"]


@pytest.mark.parametrize(("asked", "gets"), [("xgboost", "xgboost-cu13"), ("xgboost<3.1", "xgboost")])
def test_xgboost_leaves_torchs_nccl_alone(site, wheels, asked, gets):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS))
    wheels.xgboost("xgboost-cu13", "3.2.0", "13.0", NEW_GPUS), wheels.xgboost("xgboost", "3.0.5", "12.8", OLD_GPUS)
    wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    site.install(ADA, asked, "--yes")
    assert {name: told(each) for name, each in site.check(ADA).items()} == dict.fromkeys(["torch", gets], ("gpu", []))


def test_a_damaged_install_of_the_right_release_is_repaired(site, wheels):
    site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS))
    (site.folder / "nvidia/nccl/lib/libnccl.so.2").unlink()
    assert site.install(PASCAL, "torch==2.7.1", "--yes")["checked"][0]["verdict"] == "gpu"


def test_a_dependency_that_conda_installed_is_not_changed(site, wheels):
    wheels.wheel("xgboost", "3.2.0", requires=["numpy>=2"]), wheels.wheel("numpy", "2.0")
    before = site.add(wheels.wheel("numpy", "1.26")).installed()
    (site.folder / "numpy-1.26.dist-info/INSTALLER").write_text("conda")
    assert site.install(PASCAL, "xgboost", "--yes", status=1)["error"]["code"] == "managed-environment"
    assert site.installed() == before


def test_pep_668_is_never_overridden(site, wheels, machine, tmp_path):
    system = tmp_path / "system"
    (library := system / "lib/python3.11").mkdir(parents=True)
    for entry in os.scandir(os.path.dirname(os.__file__)):
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (library / entry.name).symlink_to(entry.path)
    (library / "EXTERNALLY-MANAGED").write_text("[externally-managed]\n")
    (system / "bin").mkdir()
    site.python = shutil.copy(os.path.realpath(sys.executable), system / "bin/python3")
    wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS), wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    wheels.wheel("pip", "26")
    document = site.install(PASCAL, "xgboost", "--yes", status=1)
    assert document["error"]["code"] == "managed-environment" and not (library / "site-packages").exists()
    site.paste(document)
    site.python = machine.work / "gpu-venv"
    assert told(site.check(PASCAL)["xgboost"]) == ("gpu", [])


@pytest.mark.parametrize("answer", ["y", ""])
def test_it_asks_on_a_terminal(site, wheels, machine, answer):
    wheels.xgboost("xgboost-cpu", "3.2.0")
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [sys.executable, "-m", "flavorman", "install", "xgboost", "--python", site.python, "--host", "cpu"]
    subprocess.run(
        command, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, env=machine.env, check=True, timeout=120
    )
    assert b"Go ahead?" in os.read(ours, 9999)
    os.close(ours), os.close(theirs)
    assert bool(site.installed()) == (answer == "y")


def test_a_dependant_that_is_left_behind_is_named(site, wheels):
    site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS), wheels.wheel("attention", "1", requires=["torch==2.7.1"]))
    assert "attention asks for torch==2.7.1" in warning(site.install(ADA, "torch", "--dry-run"), "package-mismatch")
