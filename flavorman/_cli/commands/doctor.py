"""`flavorman doctor` shows the diagnosis that `_doctor` makes."""

from argparse import Namespace
from typing import Any

from flavorman._cli import packages, screen
from flavorman._cli.flags import engine_and_flags
from flavorman._cli.machine import machine_fields
from flavorman._doctor.engines import EngineReport
from flavorman._doctor.examine import DoctorReport, examine
from flavorman._engines.loader.known_engines import manifest_at
from flavorman._ground.base import words
from flavorman._ground.host.profile import profile_of
from flavorman._ground.model.host import words_for
from flavorman._packages.report import as_json


def run(arguments: Namespace) -> int:
    name, flags = engine_and_flags(arguments, arguments.engine or "")
    names = [name] if name else []
    if not names and arguments.manifest:
        names = [manifest_at(arguments.manifest).name]
    report = examine(names, flags, run_them=bool(name), python=arguments.python)
    problems = [(each.code, each.message) for each in report.findings if each.severity == "problem"]
    problems += [
        (each.reasons[0].code, f"{each.name} {each.version}: {each.reasons[0].message}")
        for each in report.packages
        if each._is_a_problem
    ]
    if arguments.json:
        document = _as_json(report)
        if problems:
            document["error"] = dict(zip(("code", "message"), problems[0], strict=True))
        screen.emit(document)
    else:
        verdict = words.count(len(problems), "problem") if problems else "nothing is wrong"
        if not problems and any(each.verdict == "partly" for each in report.packages):
            verdict, _ = packages.summary_of(report.packages)
        screen.heading(f"{report.host}: {verdict}", "error" if problems else "good")
        _show(report, arguments)
    packages.point_to_another_python(arguments)
    return 1 if problems else 0


def _as_json(report: DoctorReport) -> dict[str, Any]:
    return {
        "packages": [as_json(package) for package in report.packages],
        "host": profile_of(report.host),
        "python": report.python,
        "variables": report.variables,
        "engines": [_engine_as_json(engine) for engine in report.engines],
        "cache": report.cache,
        "findings": [
            {"severity": each.severity, "code": each.code, "message": each.message} for each in report.findings
        ],
    }


def _engine_as_json(engine: EngineReport) -> dict[str, Any]:
    gpus = engine.devices if engine.accelerator == "cuda" else []
    always: dict[str, Any] = {"engine": engine.engine, "choice": engine.choice, "gpus": gpus, "reason": engine.reason}
    always |= {"accelerator": engine.accelerator, "devices": engine.devices}
    return always | {key: value for key, value in (("path", engine.path), ("tests", engine.tests)) if value}


def _show(report: DoctorReport, arguments: Namespace) -> None:
    if report.packages:
        packages.show_table(report.packages)
        packages.show_causes(report.packages, arguments)
        print()
    python, cache = report.python, report.cache
    state = f"{words.count(cache['entries'], 'entry', 'entries')}, {words.size(cache['size'])}"
    state += f"; {words.size(cache['free'])} free" if cache["free"] is not None else ""
    rows = [
        *machine_fields(report.host),
        ("Python", f"{python['version']} at {python['executable']}, flavorman {python['flavorman']}"),
        ("Cache", f"{', '.join(filter(None, [cache['path'], *cache['shared']])) or 'none'} ({state})"),
        ("Variables", "\n".join(f"{name}={value}" for name, value in report.variables.items()) or "none set"),
        *((engine.engine, _summary(engine)) for engine in report.engines),
    ]
    screen.fields(rows, indent=2)
    for finding in sorted(report.findings, key=lambda finding: finding.severity != "problem"):
        print()
        style = "error" if finding.severity == "problem" else "warning"
        screen.say(finding.message, f"{finding.severity} [{finding.code}]: ", style, hang=2)


def _summary(engine: EngineReport) -> str:
    where = f", on {words_for(engine.devices, engine.accelerator)}" if engine.is_judged else ""
    lines = [f"{engine.choice or 'no build'}{where}: {engine.reason}"]
    if engine.path:
        lines.append(engine.path)
    if engine.tests:
        lines.append("test on " + ", ".join(f"{device}: {result}" for device, result in engine.tests.items()))
    return "\n".join(lines)
