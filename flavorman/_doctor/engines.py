"""Reports which build of an engine this machine gets, and whether that build works on each GPU."""

from dataclasses import dataclass, field

from flavorman._doctor.findings import DoctorFinding, note, problem
from flavorman._engines.loader.attempt import AttemptDepth, TrialResult
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.custom import CUSTOM
from flavorman._engines.loader.origins import OriginSearch, search_origins
from flavorman._engines.loader.plans import plan_of
from flavorman._engines.loader.trial import TrialFailed, run_trial
from flavorman._engines.resolver.idle_cards import without_a_driver
from flavorman._ground.accelerators import registry
from flavorman._ground.base import stderr, words
from flavorman._ground.base.codes import WarningCode
from flavorman._ground.model.host import devices_of, target_of
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.fetcher import Fetcher

_HARMLESS_WARNINGS: tuple[WarningCode, ...] = (
    "ptx-jit",
    "accelerator-fallback",
    "slow-cpu-build",
    "engine-setting",
    "unknown-hook",
    "unknown-variable",
    "not-bound",
    "gpu-busy",
)


@dataclass
class EngineReport:
    """The doctor's result for one engine."""

    engine: str
    choice: str | None = None
    accelerator: str = "cpu"
    devices: list[int] = field(default_factory=list)
    reason: str = "see the findings"
    path: str | None = None
    tests: dict[str, str] | None = None  # the result of the self-test on each device
    is_judged: bool = False  # whether `devices` is known


def examine_engine(context: LoadContext, run_it: bool) -> tuple[EngineReport, list[DoctorFinding]]:
    """Returns the report and the findings for one engine. With `run_it`, the build is also fetched and tested."""
    if run_it:
        search = search_origins(context, AttemptDepth.TRY, Fetcher(Cache(), stderr.own_display()))
        warnings = plan_of(search)["warnings"]
    elif _was_never_built_for_this_platform(context):  # nobody asked for this engine, so that is not a problem
        return EngineReport(context.name, reason="it has no build for this platform"), []
    else:
        search = search_origins(context, AttemptDepth.JUDGE)
        warnings = [(warning._code, warning.message) for warning in search.warnings]

    report, findings = _report_of(search), []
    if search.attempt and search.attempt.tried:
        findings += _test_on_gpus(report, search.attempt.tried)
    has_gpus, flavor = (
        bool(context.ranked_builds.cards or without_a_driver(context.ranked_builds)),
        context.request.flavor,
    )
    if flavor and has_gpus and not report.devices and not search.found:
        message = (
            f"{flavor.set_by} forces the flavor {flavor.value}, which leaves the GPU idle. Remove that setting to use "
            "the GPU."
        )
        findings.append(problem("forced", message))
    for code, message in warnings:
        if code != "cpu-fallback" or has_gpus:  # a driver's problem is reported once, and not for each engine
            findings.append(note(code, message) if code in _HARMLESS_WARNINGS else problem(code, message))
    return report, findings


def forecast_for(context: LoadContext) -> EngineReport:
    """Reports which build an engine that nobody uses here would get. Nothing about such an engine is a problem."""
    if context.ranked_builds.ranked:
        return _report_of(search_origins(context, AttemptDepth.JUDGE))
    if context.ranked_builds.with_a_network:
        return EngineReport(context.name, reason="no cache or mirror here has a build that can run")
    is_foreign = _was_never_built_for_this_platform(context)
    return EngineReport(context.name, reason="it has no build for this platform" if is_foreign else "none can run here")


def _was_never_built_for_this_platform(context: LoadContext) -> bool:
    ranked_builds = context.ranked_builds
    if ranked_builds.ranked or context.request.override or ranked_builds.manifest.future_builds:
        return False
    return all(
        any(incompatibility.code == "platform" for incompatibility in judged.incompatibilities)
        for judged in ranked_builds.rejected
    )


def _report_of(search: OriginSearch) -> EngineReport:
    name, attempt = search.context.name, search.attempt
    accelerator = attempt.summary["accelerator"] if attempt else "cpu"
    devices = attempt.summary["devices"] if attempt else []
    if not attempt or (search.found and not attempt.tried):
        reason = f"{search.source} names it; `flavorman doctor {name}` tests it"
        return EngineReport(name, CUSTOM, accelerator, devices, reason, search.found, is_judged=bool(attempt))
    reason = f"{search.source} names it" if search.found else _reason(search.context, accelerator, devices)
    choice = f"{attempt.summary['version']} {attempt.summary['flavor']}"
    return EngineReport(name, choice, accelerator, devices, reason, attempt.path, is_judged=True)


def _reason(context: LoadContext, accelerator: str, indexes: list[int]) -> str:
    """Returns a phrase that says why this build was chosen."""
    flavor = context.request.flavor
    if flavor:
        return f"{flavor.set_by} forces {flavor.value}"
    if indexes:
        targets = dict.fromkeys(
            target_of(each) for each in devices_of(context.host, accelerator) if each.index in indexes
        )
        return f"the best build with code for {words.join(targets)}"
    if context.ranked_builds.cards:
        return "no build can use the GPU"
    if idle := without_a_driver(context.ranked_builds):
        return f"{words.join(idle)} has no driver that it can use"
    if others := registry.devices(context.host):
        only = words.join(accelerator.title for accelerator in context.ranked_builds.accelerators)
        return f"its GPU builds are for {only}, which cannot drive {words.join(others)}"
    return "no GPU can be used"


def _test_on_gpus(report: EngineReport, tried: TrialResult) -> list[DoctorFinding]:
    """Runs the engine's self-test on each of its GPUs, fills in `report.tests`, and returns the findings."""
    report.tests, findings = {"cpu": "passed"}, []
    for gpu in report.devices:
        try:
            has_self_test = run_trial(tried.task._replace(gpu=gpu)).has_self_test
        except TrialFailed as error:
            fix = "Check that the GPU is free and healthy, or try another build with --flavor."
            findings.append(problem("gpu-test-failed", f"{report.engine} does not work on GPU {gpu}. {error} {fix}"))
            report.tests[f"gpu {gpu}"] = "failed"
            continue
        report.tests[f"gpu {gpu}"] = "passed" if has_self_test else "not run"
        if not has_self_test:
            fix = "Its publisher can add a self_test hook."
            findings.append(note("no-self-test", f"{report.engine} has no operation to run on a GPU. {fix}"))
    return findings
