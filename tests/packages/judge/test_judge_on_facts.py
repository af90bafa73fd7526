"""The judge, given facts that have no files behind them."""

import builtins
import os

import pytest
from support.facts import NEW_GPUS, OLD_GPUS, environment, installed, judged, nvidia, package, release, target

ADA = "cu130/sm_89"
CUBLAS = nvidia("nvidia-cublas-cu12", 12)


@pytest.mark.parametrize(
    ("requires", "wheels", "verdict"),
    [
        ([CUBLAS.name], [CUBLAS], ("gpu", [])),
        ([], [CUBLAS], ("partly", ["needs-preload"])),
        ([], [], ("broken", ["missing-library"])),
        ([f'{CUBLAS.name}; sys_platform == "win32"'], [CUBLAS], ("partly", ["needs-preload"])),
    ],
)
def test_a_library_from_a_wheel(requires, wheels, verdict):
    inventory = environment(package("kernels", OLD_GPUS, needs=["libcublas.so.12"], requires=requires), *wheels)
    assert judged(inventory, "kernels", ADA) == verdict


def test_one_environment_on_several_machines():
    inventory = environment(package("kernels", NEW_GPUS, "13.0"))
    verdicts = [judged(inventory, "kernels", host) for host in (ADA, "cu130/sm_61", "cu128/sm_89", "cpu")]
    assert [codes for _, codes in verdicts] == [[], ["gpu-architecture"], ["driver-too-old"], ["no-gpu"]]


def test_it_reads_nothing_of_this_machine(monkeypatch):
    inventory = environment(*installed(release("torch", "2.7.1", "cu126")))
    assert judged(inventory, "torch", ADA) == ("gpu", [])  # This call loads the rules.
    target("cu130/sm_120")

    def refuse(*arguments, **options):
        raise AssertionError(arguments)

    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "listdir", "scandir", "open"):
            patch.setattr(os, name, refuse)
        patch.setattr(builtins, "open", refuse)
        patch.setattr(os, "environ", None)
        verdict = judged(inventory, "torch", "cu130/sm_120")
    assert verdict == ("broken", ["gpu-architecture"])


def test_markers_are_the_targets():
    markers = target(ADA, "3.13.2").markers
    assert (markers["python_version"], markers["platform_machine"]) == ("3.13", "x86_64")
