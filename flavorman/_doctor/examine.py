"""Gathers the doctor's report."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass, field
from typing import Any

from flavorman import __version__
from flavorman._base import export_note, settings, words
from flavorman._base.errors import FlavormanError
from flavorman._catalogue.find import engine_names, find_engine
from flavorman._doctor import shadows
from flavorman._doctor.findings import Finding, note, problem
from flavorman._host.detect import Detection, detect_host
from flavorman._loader.ask import gather
from flavorman._loader.custom_search import Search
from flavorman._loader.prepare import Preparation
from flavorman._loader.recipe import Wishes
from flavorman._loader.situation import Situation, situation_of
from flavorman._loader.trial import TrialFailed, run_trial
from flavorman._model.host import Host
from flavorman._resolver import explain
from flavorman._store.cache.cache import Cache, require_executable
from flavorman._store.cache.housekeeping import list_entries
from flavorman._warm import NO_WISHES, variables_in_effect

_HARMLESS_WARNINGS = ("ptx-jit", "engine-setting")


@dataclass
class Report:
    host: Host
    python: dict[str, str]
    variables: dict[str, str] = field(default_factory=dict)
    engines: list[dict[str, Any]] = field(default_factory=list)
    cache: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def examine(names: list[str], flags: Wishes, run_them: bool) -> Report:
    """No names means every engine. Unless `run_them`, nothing is downloaded or loaded."""
    detection = detect_host()
    python = {"executable": sys.executable, "version": platform.python_version(), "flavorman": __version__}
    report = Report(detection.host, python)
    report.findings += [problem(each.code, each.message) for each in detection.host.problems]
    for name in names or engine_names():
        try:
            _examine_engine(report, name, flags, detection, run_them)
        except FlavormanError as error:
            report.findings.append(problem(error.code, error.message))
    _examine_cache(report)
    report.findings = list(dict.fromkeys(report.findings))
    return report


def _examine_engine(report: Report, name: str, flags: Wishes, detection: Detection, run_it: bool) -> None:
    for variable, value in variables_in_effect(name):
        if value or variable == "CUDA_VISIBLE_DEVICES":
            report.variables[variable] = "(set by flavorman)" if export_note.is_note(variable) else words.redact(value)
    entry: dict[str, Any] = {"engine": name, "choice": None, "gpus": [], "reason": "see the findings"}
    report.engines.append(entry)
    ask = gather(name, NO_WISHES, flags)
    situation = situation_of(ask, find_engine(name, ask.manifest), detection)
    report.findings += [*shadows.other_copies(situation), *shadows.shadowed_cuda_libraries(situation)]
    warnings = _run(report, situation, entry) if run_it else _foresee(report, situation, entry)
    if (wish := ask.request.flavor) and report.host.gpus and not entry["gpus"] and not ask.override:
        message = f"{wish.source} forces the flavor {wish.value}, which leaves the GPU idle. Drop it to use the GPU."
        report.findings.append(problem("forced", message))
    for code, message in warnings:
        # The driver's problem is told once, and not again for each engine.
        if code != "cpu-fallback" or report.host.gpus:
            report.findings.append((note if code in _HARMLESS_WARNINGS else problem)(code, message))


def _foresee(report: Report, situation: Situation, entry: dict[str, Any]) -> list[tuple[str, str]]:
    ask, outcome = situation.ask, situation.outcome
    if ask.override:
        variable = settings.override_variable(ask.name)
        hit = Search(situation.offer.manifest).in_entries(ask.override)
        if not hit:
            raise FlavormanError(
                "bad-override", f"{variable} leads to no library of {ask.name}. Correct it or unset it."
            )
        entry |= {
            "choice": "custom",
            "path": hit,
            "reason": f"{variable} names it; `flavorman doctor {ask.name}` tests it",
        }
        return []
    if not outcome.ranked:
        error = explain.failure(outcome)
        # Nobody asked for this engine, and that it was never built for this system is nothing wrong.
        if any(misfit.code != "platform" for verdict in outcome.rejected for misfit in verdict.misfits[:1]):
            raise error
        entry["reason"] = "it has no build for this platform"
        return []
    best = outcome.ranked[0]
    entry |= {"choice": str(best.build), "gpus": best.gpus, "reason": _reason(situation, best.gpus)}
    return [(warning.code, warning.message) for warning in explain.warnings_for(best, outcome)]


def _run(report: Report, situation: Situation, entry: dict[str, Any]) -> list[tuple[str, str]]:
    preparation = Preparation(situation)
    recipe = preparation.run().recipe
    reason = _reason(situation, recipe["gpus"]) if recipe["source"] == "cache" else f"{recipe['source']} names it"
    entry |= {"choice": f"{recipe['version']} {recipe['flavor']}", "gpus": recipe["gpus"], "reason": reason}
    entry |= {"path": recipe["path"], "tests": {"cpu": "passed"}}
    assert preparation.candidate and preparation.candidate.plan
    for gpu in recipe["gpus"]:
        try:
            result = "passed" if run_trial(preparation.candidate.plan, gpu).has_self_test else "not run"
        except TrialFailed as error:
            result = "failed"
            fix = "Check with nvidia-smi that the GPU is free and healthy, or try another build with --flavor."
            report.findings.append(
                problem("gpu-test-failed", f"{recipe['name']} does not work on GPU {gpu}. {error} {fix}")
            )
        if result == "not run":
            fix = "Its publisher can add a self_test hook."
            report.findings.append(note("no-self-test", f"{recipe['name']} has no operation to run on a GPU. {fix}"))
        entry["tests"][f"gpu {gpu}"] = result
    return recipe["warnings"]


def _reason(situation: Situation, gpus: list[int]) -> str:
    host, wish = situation.host, situation.ask.request.flavor
    if wish:
        return f"{wish.source} forces {wish.value}"
    if gpus:
        return "the best build with code for " + words.join(dict.fromkeys(g.sm for g in host.gpus if g.index in gpus))
    return "no build can use the GPU" if host.gpus else "no GPU can be used"


def _examine_cache(report: Report) -> None:
    cache = Cache()
    report.cache = {"path": cache.own, "shared": cache.shared, "entries": 0, "size": 0, "free": None}
    try:
        listed = list_entries(cache)
        report.cache |= {"entries": len(listed), "size": sum(each.size for each in listed)}
        for each in listed:
            if not each.entry or each.entry.damage():
                fix = "The next load repairs it, given a source; `flavorman cache verify` checks every byte."
                report.findings.append(problem("cache-damaged", f"{each} in the cache is damaged. {fix}"))
        existing = cache.part("")
        while not os.path.exists(existing):
            existing = os.path.dirname(existing)
        report.cache["free"] = shutil.disk_usage(existing).free
        require_executable(existing)
        if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
            message = (
                f"The cache at {cache.own} cannot be written. To fetch more, set FLAVORMAN_CACHE_DIR to another folder."
            )
            report.findings.append((note if listed else problem)("cache-error", message))
    except FlavormanError as error:
        report.findings.append((note if cache.shared and not cache.own else problem)(error.code, error.message))
