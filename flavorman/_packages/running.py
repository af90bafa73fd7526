"""`check --run`: holds a verdict against a real operation on each GPU."""

import os
from dataclasses import replace

from flavorman._ground.base import settings
from flavorman._ground.base.onnx_model import small_model
from flavorman._ground.model.reasons import Reason
from flavorman._ground.system import system
from flavorman._packages import operations_child
from flavorman._packages.audit import Audit, Auditor
from flavorman._packages.preload import folders_first
from flavorman._packages.report import PackageReport
from flavorman._packages.script import NoAnswer, answer_of

_TIME_FOR_A_GPU = 10  # times a trial's, since the driver may have code to compile
# These would otherwise take most of the GPU's memory, or report home.
_VARIABLES = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}


def with_tests(report: PackageReport, audit: Audit, auditor: Auditor) -> PackageReport:
    package = audit.package
    is_importable = package.distribution.site in package.inventory.environment.import_folders
    if package.project.name not in operations_child.OPERATIONS or not is_importable or not audit.code:
        return replace(
            report, tests={f"gpu {device.index}": "not run" for device in (auditor.devices or audit.devices)}
        )
    failures = {device: failure_on(device.index, audit) for device in (auditor.devices or audit.devices)}
    tests = {f"gpu {device.index}": "failed" if failure else "passed" for device, failure in failures.items()}
    unforeseen = [device for device in audit.devices if failures[device]]
    if not unforeseen:
        return replace(report, tests=tests)
    gpus = [device.index for device in audit.devices if device not in unforeseen]
    reasons = [Reason("gpu-test-failed", f"An operation failed on {each}: {failures[each]}") for each in unforeseen]
    verdict = "partly" if gpus else "broken"
    return replace(
        report, tests=tests, verdict=verdict, gpus=gpus, reasons=report.reasons + reasons, _is_a_problem=True
    )


def failure_on(gpu: int | None, audit: Audit) -> str | None:
    """It runs with its installed libraries preloaded, where its verdict says that it needs that."""
    package, variables = audit.package, _VARIABLES | os.environ
    links = audit.linking.links.values() if audit.linking else []
    if hidden := [link.installed for link in links if link.installed and not link.path]:
        variables[system.LOADER_PATH] = folders_first(hidden, variables.get(system.LOADER_PATH))
    arguments = [package.project.name, *([] if gpu is None else [str(gpu)])]
    python, seconds = package.inventory.environment.executable, _TIME_FOR_A_GPU * settings.trial_timeout(0)
    try:
        failure: str | None = answer_of(operations_child, python, seconds, arguments, small_model(), variables)[
            "failure"
        ]
    except NoAnswer as why:
        return f"its Python {why}."
    return failure
