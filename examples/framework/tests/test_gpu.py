"""The framework's GPU path, on a machine with no GPU. The first run downloads MXNet's GPU build and its libraries."""

import os
import subprocess
import sys


def run(code, variables):
    command = [sys.executable, "-c", f"import squares; {code}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_it_uses_the_gpus_that_the_build_has_code_for(simulated_gpu):
    an_h100_and_an_a10 = simulated_gpu("cu124/sm_90,sm_86")
    assert run("print(squares.devices())", an_h100_and_an_a10).stdout == "[(2, 1)]\n"
    assert "cannot use GPU 0" in run("squares.devices([0])", an_h100_and_an_a10).stderr


def test_it_falls_back_to_the_cpu(simulated_gpu):
    assert run("print(squares.devices())", simulated_gpu("cpu")).stdout == "[(1, 0)]\n"
