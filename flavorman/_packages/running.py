"""Implements `check --run`: tests a verdict with a real operation on each GPU."""

import os
from dataclasses import replace

from flavorman._ground.base import settings
from flavorman._ground.base.onnx_model import small_model
from flavorman._ground.model.reasons import Reason
from flavorman._ground.system import system
from flavorman._packages.apply.preload import folders_first
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.script import NoAnswer, answer_of
from flavorman._packages.families import operations_child, torch
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.target import Target
from flavorman._packages.public import PackageReport

_TIME_FOR_A_GPU = 10  # a multiple of a trial's timeout, since the driver may have code to compile
# Without these variables, packages would take most of the GPU's memory, or send telemetry.
_VARIABLES = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}


def with_tests(
    report: PackageReport, assessment: Assessment, target: Target, environment: Environment | None
) -> PackageReport:
    """Returns the report with the result of an operation on each GPU, and a worse verdict if one fails unexpectedly.

    `environment` is None for a package that no Python can import, such as one in a wheel.
    """
    package = assessment.package
    is_for_nvidia = all(device in target.host.gpus for device in assessment.devices)
    devices = target.host.gpus if is_for_nvidia else assessment.devices
    if package.project.name not in operations_child.OPERATIONS or not environment or not _is_called_cuda(assessment):
        return replace(report, tests={f"gpu {device.index}": "not run" for device in devices})
    failures = {device: failure_on(device.index, assessment, environment) for device in devices}
    tests = {f"gpu {device.index}": "failed" if failure else "passed" for device, failure in failures.items()}
    unforeseen = [device for device in assessment.devices if failures[device]]
    if not unforeseen:
        return replace(report, tests=tests)
    gpus = [device.index for device in assessment.devices if device not in unforeseen]
    reasons = [Reason("gpu-test-failed", f"An operation failed on {each}: {failures[each]}") for each in unforeseen]
    verdict = "partly" if gpus else "broken"
    return replace(
        report,
        tests=tests,
        verdict=verdict,
        gpus=gpus,
        devices=gpus,
        reasons=report.reasons + reasons,
        _is_a_problem=True,
    )


def _is_called_cuda(assessment: Assessment) -> bool:
    """Returns whether the package reaches its GPUs through CUDA's names, as the operations do.

    The ROCm builds of torch, and of the packages that work through it, use those names too.
    """
    accelerator = assessment.code.accelerator if assessment.code else None
    is_torchs = assessment.package.project.name in (torch.NAME, *torch.COMPANIONS)
    return accelerator == "cuda" or (accelerator == "rocm" and is_torchs)


def failure_on(gpu: int | None, assessment: Assessment, environment: Environment) -> str | None:
    """Runs the package's operation on a GPU, or on the CPU for None.

    Returns why it failed, or None if it passed. Installed libraries that the package would not find by itself are put
    on the loader path.
    """
    package, variables = assessment.package, _VARIABLES | os.environ
    links = assessment.linking.links.values() if assessment.linking else []
    if hidden := [link.installed for link in links if link.installed and not link.path]:
        variables[system.LOADER_PATH] = folders_first(hidden, variables.get(system.LOADER_PATH))
    arguments = [package.project.name, *([] if gpu is None else [str(gpu)])]
    python, seconds = environment.executable, _TIME_FOR_A_GPU * settings.trial_timeout(0)
    try:
        answer = answer_of(operations_child, python, seconds, arguments, small_model(), variables)
    except NoAnswer as why:
        return f"its Python {why}."
    failure: str | None = answer["failure"]
    return failure
