"""Each fault is made, found, and fixed by pasting the command that `check` prints."""

import sys

import pytest
from support.machine import warning
from support.site import NEW_GPUS, OLD_GPUS, told

ADA, PASCAL = "cu130/sm_89", "cu130/sm_61"
CLEAN = ("gpu", [])

pytestmark = pytest.mark.skipif(not (3, 11) <= sys.version_info < (3, 14), reason="other Pythons get other releases")


def cure(site, name, code, host=ADA, status=1):
    report = site.check(host, status=status)[name]
    assert code in told(report)[1]
    site.paste(report)
    after = site.check(host)
    assert {told(each)[0] for each in after.values()} == {"gpu"}
    assert name not in after or told(after[name]) == CLEAN
    return report


@pytest.mark.parametrize("has_uv", [False, True])
def test_xgboosts_nccl_overwrites_torchs(site, wheels, has_uv):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS), wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS))
    site.add(wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2"))  # of the same size, so that only the hash tells
    fix = cure(site.with_uv() if has_uv else site, "torch", "files-contested")["fix"]
    assert (fix["uninstall"], fix["install"]) == (["nvidia-nccl-cu12"], ["nvidia-nccl-cu13==2.26.2"])
    assert (fix["steps"][0][:2] == ["uv", "pip"]) == has_uv


def test_a_contest_that_torchs_copy_won_is_told_but_breaks_nothing(site, wheels):
    site.add(wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2"), *wheels.torch("2.14.1", "13.0", NEW_GPUS))
    assert cure(site, "torch", "files-contested", status=0)["verdict"] == "gpu"


@pytest.mark.parametrize("damage", ["gone", "cut short"])
@pytest.mark.parametrize("file", ["nvidia/nccl/lib/libnccl.so.2", "torch/lib/libtorch_cuda.so"])
def test_a_library_has_gone_or_is_damaged(site, wheels, file, damage):
    path = site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS)).folder / file
    path.unlink() if damage == "gone" else path.write_bytes(path.read_bytes()[:5000])
    assert site.check("cpu", status=1)["torch"]["verdict"] == "broken"
    cure(site, "torch", "files-missing")


def test_a_dependency_was_never_installed(site, wheels):
    cure(site.add(wheels.torch("2.14.1", "13.0", NEW_GPUS)[0]), "torch", "missing-library")


@pytest.mark.parametrize("last", ["cpu", "gpu"])
def test_both_onnx_runtimes(site, wheels, last):
    both = [wheels.onnxruntime("1.26.0"), wheels.onnxruntime("1.26.0", "12.8", OLD_GPUS)]
    site.add(wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"), *(both if last == "gpu" else both[::-1]))
    reports = site.check(ADA, status=1)
    assert reports["onnxruntime" if last == "gpu" else "onnxruntime-gpu"]["verdict"] == "broken"
    assert reports["onnxruntime"]["fix"] == reports["onnxruntime-gpu"]["fix"]
    cure(site, "onnxruntime-gpu", "files-contested")
    assert "onnxruntime" not in site.installed()


def test_a_cpu_build_keeps_its_version(site, wheels):
    wheels.torch("2.13.0", "13.0", NEW_GPUS)
    wheels.extension("torchvision", "0.28.0", "13.0", NEW_GPUS)
    site.add(*wheels.torch("2.13.0", None, local=True), wheels.extension("torchvision", "0.28.0", None, local=True))
    assert [each["fix"] for each in site.check("cpu").values()] == [None, None]
    assert cure(site, "torch", "cpu-build")["verdict"] == "cpu"
    assert site.installed() == {"torch": "2.13.0", "torchvision": "0.28.0", "nvidia-nccl-cu13": "2.26.2"}


def test_another_variant_takes_a_cpu_distributions_place(site, wheels):
    wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS), wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    cure(site.add(wheels.xgboost("xgboost-cpu", "3.2.0")), "xgboost-cpu", "cpu-build", PASCAL)
    assert set(site.installed()) == {"xgboost", "nvidia-nccl-cu12"}


def test_a_driver_that_is_too_old(site, wheels, tmp_path):
    wheels.torch("2.14.1", "12.6", OLD_GPUS, local=True, folder=tmp_path / "mirror/cu126/torch")
    site.machine.set(FLAVORMAN_TORCH_INDEX=tmp_path / "mirror")
    cure(site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS)), "torch", "driver-too-old", "cu122/sm_75")
    assert site.installed() == {"torch": "2.14.1+cu126", "nvidia-nccl-cu12": "2.26.2"}


def test_a_command_that_cannot_get_its_wheels_removes_nothing(site, wheels):
    before = site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS)).installed()
    site.machine.execute("sh", "-c", site.check(PASCAL, status=1)["torch"]["fix"]["command"], status=1)
    assert site.installed() == before


def test_what_dependants_ask_for_is_kept_to(site, wheels):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS), wheels.wheel("model", "1", requires=["torch<2.8"]))
    assert site.check(PASCAL, status=1)["torch"]["fix"]["install"] == ["torch==2.7.1"]


@pytest.mark.parametrize(
    ("name", "right", "wrong", "cuda"),
    [
        ("torchvision", "0.22.1", "0.22.1", "11.8"),
        ("torchaudio", "2.7.1", "2.7.1", "12.8"),
        ("torchaudio", "2.7.1", "2.11.0", "13.0"),
    ],
)
def test_a_companion_for_another_cuda(site, wheels, tmp_path, name, right, wrong, cuda):
    site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS), wheels.extension(name, wrong, cuda, OLD_GPUS, folder=tmp_path))
    wheels.extension(name, right, "12.6", OLD_GPUS)
    cure(site, name, "companion-mismatch")
    assert (site.installed()["torch"], site.installed()[name]) == ("2.7.1", right)


def test_an_extension_for_another_torch(site, wheels):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS, function="_ZN3c105otherEv"))
    site.add(
        wheels.extension("codec", "1", None), wheels.extension("attention", "1", "13.0", NEW_GPUS, ["torch==2.7.1"])
    )
    wheels.wheel("attention", "2", {"attention/k.so": wheels.library("k.so", NEW_GPUS)}, ["torch==2.14.1"])
    reports = site.check(ADA, status=1)
    assert told(reports["codec"]) == told(reports["attention"]) == ("broken", ["companion-mismatch"])
    assert reports["codec"]["fix"] is None
    (site.folder / "codec-1.dist-info/WHEEL").write_text("Tag: cp311-cp311-linux_x86_64\n")
    assert site.check(ADA, status=1)["codec"]["fix"]["steps"][-1][-3:] == ["--no-binary", "codec", "codec==1"]
    # Its source is unavailable, which does not prevent the other package's fix.
    assert "Continuing without codec==1" in warning(site.fix(ADA, status=1), "release-skipped")
    assert told(site.check(ADA, "attention")["attention"]) == CLEAN


@pytest.mark.parametrize("has_uv", [False, True])
@pytest.mark.parametrize("has_a_good_release", [False, True])
def test_an_older_release_is_tried_when_an_extensions_newest_ones_fail(site, wheels, has_uv, has_a_good_release):
    if has_uv:
        site.with_uv()
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS, function="_ZN3c105otherEv"))
    before = site.add(wheels.extension("attention", "1", "13.0", NEW_GPUS, ["torch==2.7.1"])).files()
    if has_a_good_release:
        wheels.wheel("attention", "2", {"attention/k.so": wheels.library("k.so", NEW_GPUS)}, ["torch==2.14.1"])
    wheels.extension("attention", "3", "13.0", NEW_GPUS, ["torch>=2.10"])  # It was compiled against another torch.
    wheels.wheel("attention", "4", {"attention/__init__.py": ""}, ["torch>=2.10"])

    words = ["check", "--fix", "--yes", "--python", site.python, "--host", ADA]
    shown = " ".join(site.machine.run(*words, status=0 if has_a_good_release else 1).stderr.split())
    assert "attention 4 was skipped" in shown and "no GPU code" in shown and "attention 3 was skipped" in shown
    if has_a_good_release:
        assert site.installed()["attention"] == "2" and told(site.check(ADA)["attention"]) == CLEAN
    else:
        assert site.files() == before and "Nothing was changed" in shown


def test_jaxs_plugin_of_another_release(site, wheels):
    plugin = {"jax_plugins/xla_cuda12/xla_cuda_plugin.so": wheels.library("p.so", OLD_GPUS)}
    site.add(
        wheels.wheel("jax", "0.10.2"),
        wheels.wheel("jaxlib", "0.10.2"),
        wheels.wheel("jax-cuda12-pjrt", "0.9.0", plugin),
    )
    (report,) = site.check(PASCAL, status=1).values()
    assert (report["name"], told(report)[1][0]) == ("jax", "companion-mismatch")
    assert report["fix"]["install"] == ["jax[cuda12]==0.10.2", "nvidia-cudnn-cu12<9.11"]


@pytest.mark.parametrize(
    ("installed", "code", "status"),
    [(None, "missing-library", 1), ("9.1.0", "missing-library", 1), ("9.29.0", "gpu-architecture", 0)],
)
def test_cudnn_is_missing_too_old_or_too_new(site, wheels, installed, code, status):
    cudnn = {version: wheels.nvidia("cudnn", 12, version, "libcudnn.so.9") for version in ("9.1.0", "9.10.2", "9.29.0")}
    site.add(wheels.onnxruntime("1.26.0", "12.8", OLD_GPUS), *([cudnn[installed]] if installed else []))
    assert cure(site, "onnxruntime-gpu", code, PASCAL, status)["fix"]["preload"]
    assert site.installed()["nvidia-cudnn-cu12"] == "9.10.2"


def test_a_fix_spares_the_wheels_that_another_package_uses(site, wheels):
    other = {"k/k.so": wheels.library("k.so", OLD_GPUS, links=(wheels.library("libcudnn.so.9"),))}
    site.add(
        wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"), wheels.wheel("k", "1", other, ["nvidia-cudnn-cu12"])
    )
    site.add(wheels.onnxruntime("1.32.0", "13.0", NEW_GPUS))
    fix = site.check(ADA, status=1)["onnxruntime-gpu"]["fix"]
    assert (fix["uninstall"], fix["install"]) == ([], ["onnxruntime-gpu[cuda,cudnn]==1.26.0"])


def test_conda_is_told_and_never_changed(site, wheels):
    site.add(wheels.wheel("xgboost", "3.2.0"))
    (site.folder / "xgboost-3.2.0.dist-info/INSTALLER").write_text("conda")
    (site.prefix / "lib/libxgboost.so").write_bytes(wheels.library("libxgboost.so").read_bytes())
    command = site.check(PASCAL, status=1)["xgboost"]["fix"]["command"]
    assert command.startswith("env CONDA_OVERRIDE_CUDA=13.0 conda install") and command.endswith(
        "'libxgboost=*=cuda*' 'cuda-version>=11.0,<13'"
    )
    assert site.install(PASCAL, "xgboost", "--yes", status=1)["error"]["code"] == "managed-environment"
    (site.prefix / "lib/libxgboost.so").write_bytes(wheels.library("libxgboost.so", OLD_GPUS).read_bytes())
    assert told(site.check(PASCAL)["xgboost"]) == CLEAN


def test_condas_package_does_not_stand_in_the_way_of_anothers_fix(site, wheels):
    site.add(wheels.torch("2.5.1", None)[0], wheels.xgboost("xgboost-cpu", "3.2.0"))
    (site.folder / "torch-2.5.1.dist-info/INSTALLER").unlink(missing_ok=True)
    (records := site.prefix / "conda-meta").mkdir()
    (records / "pytorch-2.5.1-cpu_0.json").write_text('{"files": ["lib/site-packages/torch-2.5.1.dist-info/METADATA"]}')
    wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS), wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    left = site.fix(PASCAL, status=1)
    assert [(each["name"], each["verdict"]) for each in left["packages"]] == [("torch", "cpu"), ("xgboost", "gpu")]
    assert left["fix"]["command"].startswith("env CONDA_OVERRIDE_CUDA=13.0 conda install")
    assert site.fix(PASCAL, status=1)["error"]["code"] == "managed-environment"


def test_a_launcher_can_run_the_steps_itself(site, wheels):
    wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS), wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    fix = site.add(wheels.xgboost("xgboost-cpu", "3.2.0")).check(PASCAL, status=1)["xgboost-cpu"]["fix"]
    assert 3e8 < fix["download_size"] < 8e8  # the real wheels are 132 MB, and over 300 MB for NCCL
    for step in fix["steps"]:
        site.machine.execute(*step)
    assert told(site.check(PASCAL)["xgboost"]) == CLEAN


def test_the_command_works_from_any_folder(site, wheels, machine):
    wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS), wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    (machine.work / "it's $node.json").write_text(
        '{"os": "linux", "arch": "x86_64", "driver": {"cuda": "13.0"}, "gpus": [{"sm": "sm_61"}]}'
    )
    report = site.add(wheels.xgboost("xgboost-cpu", "3.2.0")).check("it's $node.json", status=1)["xgboost-cpu"]
    machine.execute("sh", "-c", f"cd / && {report['fix']['command']}")
    assert "xgboost" in site.installed()


def test_fix_asks_and_has_nothing_to_do_twice(site, wheels):
    wheels.xgboost("xgboost", "3.2.0", "12.9", OLD_GPUS), wheels.nvidia("nccl", 12, "2.32.7", "libnccl.so.2")
    before = site.add(wheels.xgboost("xgboost-cpu", "3.2.0")).files()
    shown = site.machine.run("check", "--fix", "--python", site.python, "--host", PASCAL, status=1)
    assert "Download  up to about" in shown.stdout and "add --yes" in shown.stderr and site.files() == before
    assert site.fix(PASCAL)["fixed"]["install"] == ["xgboost==3.2.0"]
    after = site.files()
    assert "fixed" not in site.fix(PASCAL) and site.files() == after


def test_a_mirrors_credentials_are_not_printed(site, wheels):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS)).machine.set(
        FLAVORMAN_TORCH_INDEX="http://me:secret@127.0.0.1/w/"
    )
    printed = site.machine.run("check", "--json", "--python", site.python, "--host", PASCAL, status=1).stdout
    assert "secret" not in printed and "127.0.0.1/w/cu126/torch/" in printed


def test_two_fixes_do_not_undo_each_other(site, wheels):
    site.add(*wheels.torch("2.7.1", "12.6", OLD_GPUS), wheels.onnxruntime("1.32.0"))
    first, second = (each["fix"] for each in site.check("cu130/sm_120", status=1).values())
    assert first == second
    # The newest ONNX Runtime is for CUDA 13, whose cuDNN would overwrite torch's.
    assert first["install"] == ["torch==2.7.1+cu128", "onnxruntime-gpu[cuda,cudnn]==1.26.0"]


def test_no_command_is_given_for_what_it_would_not_fix(site, wheels):
    site.add(*wheels.torch("2.14.1", "13.0", NEW_GPUS))
    site.add(*(wheels.extension(name, "0.29.1", "13.0", NEW_GPUS) for name in ("torchvision", "attention")))
    assert [each["fix"] for each in site.check("cu114/sm_35", status=1).values()] == [None] * 3
    assert [name for name, each in site.check(PASCAL, status=1).items() if not each["fix"]] == ["attention"]


def test_one_command_fixes_a_contest_and_a_missing_library(site, wheels):
    wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9")
    site.add(wheels.onnxruntime("1.26.0", "12.8", OLD_GPUS), wheels.onnxruntime("1.26.0"))
    cure(site, "onnxruntime-gpu", "missing-library")


def test_a_library_whose_wheel_would_overwrite_anothers_is_preloaded(site, wheels):
    def needing(name, cuda, *sonames):
        library = wheels.library(f"{name}.so", NEW_GPUS, cuda, links=tuple(map(wheels.library, sonames)))
        return {f"{name}/{name}.so": library}

    site.add(wheels.nvidia("nccl", 12, "2.26.2", "libnccl.so.2"), wheels.nvidia("cudnn", 12, "9.10.2", "libcudnn.so.9"))
    site.add(wheels.wheel("old", "1", needing("old", "12.6", "libcudnn.so.9"), ["nvidia-cudnn-cu12"]))
    site.add(wheels.wheel("new", "1", needing("new", "13.0", "libcudnn.so.9")))
    fix = site.check(ADA, status=1)["new"]["fix"]
    assert (fix["uninstall"], fix["install"], fix["preload"]) == ([], [], True)
