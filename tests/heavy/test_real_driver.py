"""The probe against NVIDIA's own libcuda and stubs, on a machine with no GPU."""

import pytest

pytestmark = pytest.mark.usefixtures("no_real_driver")


def problems(profile):
    return [problem["code"] for problem in profile["problems"]]


@pytest.mark.parametrize(("version", "cuda"), [("575.57.08", "12.9"), ("595.45.04", "13.2")])
def test_a_real_driver_with_no_gpu(machine, conda, tmp_path, version, cuda):
    folder = conda(f"compat{version[:3]}", "--no-deps", f"cuda-compat-impl={version}") / "cuda-compat"
    (tmp_path / "libcuda.so.1").touch()
    for path in (folder, f"{tmp_path}:{folder}"):
        profile = machine.json("detect", LD_LIBRARY_PATH=path)
        assert (profile["driver"], profile["gpus"], problems(profile)) == (
            {"version": version, "cuda": cuda},
            [],
            ["no-device"],
        )
    assert problems(machine.json("detect", LD_LIBRARY_PATH=folder, CUDA_VISIBLE_DEVICES="")) == ["gpus-hidden"]


def test_the_real_stubs(machine, conda, tmp_path):
    for name, package, library in (
        ("stub", "cuda-driver-dev_linux-64=13.2", "libcuda.so"),
        ("nvmlstub", "cuda-nvml-dev=13.2", "libnvidia-ml.so"),
    ):
        (tmp_path / f"{library}.1").symlink_to(
            conda(name, "--no-deps", package) / "targets/x86_64-linux/lib/stubs" / library
        )
    profile = machine.json("detect", LD_LIBRARY_PATH=tmp_path)
    assert (profile["driver"], problems(profile)) == (None, ["stub-driver"])
