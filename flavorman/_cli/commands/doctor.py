from argparse import Namespace
from typing import Any

from flavorman._base import words
from flavorman._catalogue.read import read_manifest
from flavorman._cli import screen
from flavorman._cli.machine import machine_fields
from flavorman._cli.wishes import wishes_of
from flavorman._doctor.examine import Report, examine
from flavorman._model.host import profile_of


def run(arguments: Namespace) -> int:
    name, flags = wishes_of(arguments, arguments.engine or "")
    names = [name] if name else [read_manifest(arguments.manifest).name] if arguments.manifest else []
    report = examine(names, flags, run_them=bool(name))
    problems = [finding for finding in report.findings if finding.severity == "problem"]
    if arguments.json:
        findings = [finding._asdict() for finding in report.findings]
        document = vars(report) | {"host": profile_of(report.host), "findings": findings}
        screen.emit(
            document | ({"error": {"code": problems[0].code, "message": problems[0].message}} if problems else {})
        )
    else:
        verdict = words.count(len(problems), "problem") if problems else "nothing is wrong"
        screen.heading(f"{report.host}: {verdict}", "error" if problems else "good")
        _show(report)
    return 1 if problems else 0


def _show(report: Report) -> None:
    python, cache = report.python, report.cache
    state = f"{words.count(cache['entries'], 'entry', 'entries')}, {words.size(cache['size'])}"
    state += f"; {words.size(cache['free'])} free" if cache["free"] is not None else ""
    rows = [
        *machine_fields(report.host),
        ("Python", f"{python['version']} at {python['executable']}, flavorman {python['flavorman']}"),
        ("Cache", f"{', '.join(filter(None, [cache['path'], *cache['shared']])) or 'none'} ({state})"),
        ("Variables", "\n".join(f"{name}={value}" for name, value in report.variables.items()) or "none set"),
        *((engine["engine"], _summary(engine)) for engine in report.engines),
    ]
    screen.fields(rows, indent=2)
    for finding in sorted(report.findings, key=lambda finding: finding.severity != "problem"):
        print()
        style = "error" if finding.severity == "problem" else "warning"
        screen.say(finding.message, f"{finding.severity} [{finding.code}]: ", style, hang=2)


def _summary(engine: dict[str, Any]) -> str:
    is_untried = engine["choice"] in (None, "custom")
    where = "" if is_untried else f", on {screen.on_gpus(engine['gpus'])}"
    lines = [f"{engine['choice'] or 'no build'}{where}: {engine['reason']}"]
    lines += [engine["path"]] if "path" in engine else []
    lines += (
        ["test on " + ", ".join(f"{device}: {result}" for device, result in engine["tests"].items())]
        if "tests" in engine
        else []
    )
    return "\n".join(lines)
