"""Turns a package's assessment into its public report, whose attributes are the keys of `flavorman check --json`."""

from typing import Any

from flavorman._ground.model.reasons import Reason, coded_as_json
from flavorman._packages.facts.environment import Environment
from flavorman._packages.fixes import fix_as_json
from flavorman._packages.judge import without_code
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.model.findings import Effect
from flavorman._packages.model.target import Target
from flavorman._packages.plan.intents import InstallPlan
from flavorman._packages.public import PackageReport


def report_of(assessment: Assessment, target: Target) -> PackageReport:
    package, verdict = assessment.package, assessment.verdict
    indexes = [] if verdict == "unknown" else [each.index for each in assessment.devices]
    return PackageReport(
        package.name,
        package.version,
        verdict,
        indexes,
        [Reason(finding.code, finding.message) for finding in dict.fromkeys(assessment.findings)],
        fix=None,
        host=target.name,
        accelerator=accelerator_of(assessment),
        devices=list(indexes),
        _leaves_a_gpu_idle=verdict == "partly" or (verdict == "cpu" and bool(target.cards)),
        _is_a_problem=verdict == "broken",
    )


def accelerator_of(assessment: Assessment) -> str | None:
    """Returns the API that a package would run on, or "cpu", or None if that is not known."""
    if assessment.devices:
        return assessment.devices[0].api
    if assessment.verdict == "unknown" and not assessment.has(Effect.UNTESTED):
        return without_code.accelerator_of(assessment.package)
    return "cpu" if assessment.verdict == "cpu" else None


def planned_as_json(plan: InstallPlan) -> list[dict[str, Any]]:
    """Returns an entry for each of a plan's packages on each machine."""
    return [
        {
            "name": project,
            "version": assessment.package.version.partition("+")[0],
            "flavor": assessment.package.flavor,
            "gpus": [device.index for device in assessment.devices],
            "accelerator": "cpu" if assessment.verdict == "broken" else accelerator_of(assessment),
            "devices": [device.index for device in assessment.devices],
            "host": judgement.target.name,
        }
        for project in plan.projects
        for judgement in plan.outcome.judgements
        for assessment in judgement.of_interest
        if assessment.package.project.name == project
    ]


def as_json(report: PackageReport) -> dict[str, Any]:
    document = {
        "name": report.name,
        "version": report.version,
        "host": report.host,
        "verdict": report.verdict,
        "gpus": report.gpus,
        "accelerator": report.accelerator,
        "devices": report.devices,
        "reasons": [coded_as_json(reason) for reason in report.reasons],
        "fix": report.fix and fix_as_json(report.fix),
    }
    return document if report.tests is None else document | {"tests": report.tests}


def environment_as_json(environment: Environment) -> dict[str, str | None]:
    return {"python": environment.executable or None, "prefix": environment.prefix}
