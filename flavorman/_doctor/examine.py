"""Gathers the doctor's report."""

import os
import shutil
from dataclasses import dataclass, field
from typing import Any

from flavorman import __version__
from flavorman._doctor import shadows
from flavorman._doctor.engines import EngineReport, examine_engine, forecast_for
from flavorman._doctor.findings import DoctorFinding, note, problem, problem_from
from flavorman._doctor.variables import variables_to_show
from flavorman._engines.catalogue.find import KnownEngine, engine_names
from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.loader.context import LoadContext, context_of, detect_for
from flavorman._engines.loader.known_engines import known_engine_for
from flavorman._engines.loader.request import request_for
from flavorman._engines.model.options import NO_OPTIONS, Options
from flavorman._engines.model.request import Request
from flavorman._engines.sources.availability import ArtifactAvailability
from flavorman._ground.accelerators import registry
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.process import this_process
from flavorman._ground.manifests.shipped import SHIPPED
from flavorman._ground.model.fixes import UseSkippedDevice
from flavorman._ground.model.host import Host, Problem
from flavorman._ground.store.cache.cache import Cache, require_executable
from flavorman._ground.store.cache.entry import id_of
from flavorman._ground.store.cache.housekeeping import list_entries
from flavorman._packages.check import check
from flavorman._packages.facts.users_environment import environment_for_a_command
from flavorman._packages.families.rules import project_of
from flavorman._packages.public import PackageReport


@dataclass
class DoctorReport:
    """Everything that the doctor found out about this machine, its packages, its engines and its cache."""

    host: Host
    python: dict[str, str]
    variables: dict[str, str]
    packages: list[PackageReport] = field(default_factory=list)
    engines: list[EngineReport] = field(default_factory=list)
    cache: dict[str, Any] = field(default_factory=dict)
    findings: list[DoctorFinding] = field(default_factory=list)


def examine(names: list[str], flags: Options, run_them: bool, python: str | None = None) -> DoctorReport:
    """Examines the machine and the named engines, or every engine if none is named.

    Unless `run_them` is true, nothing is downloaded or loaded.
    """
    are_named, environment = bool(names), environment_for_a_command(python)
    names, process = names or engine_names(), this_process()
    requests_and_engines: dict[str, tuple[Request, KnownEngine]] = {}
    errors: dict[str, FlavormanError] = {}
    for name in names:
        try:
            request = request_for(name, NO_OPTIONS, flags)
            requests_and_engines[name] = (
                request,
                known_engine_for(request, registration_of(name, process.import_folders), download=run_them),
            )
        except FlavormanError as error:
            errors[name] = error
    if not are_named:
        names = [name for name in names if name not in errors or errors[name].code != "not-locked"]
    detection = detect_for([known_engine for _, known_engine in requests_and_engines.values()], process)

    about = {"executable": environment.executable, "version": environment.version, "flavorman": __version__}
    report = DoctorReport(detection.host, about, variables_to_show(names))
    (checked,) = check([], environment, {None: detection})
    report.packages = [each for each in checked.reports if not are_named or project_of(each.name).name in names]
    about_installs = problem if checked.was_interrupted else note
    report.findings += [about_installs(each._code, each.message) for each in checked.warnings]
    report.findings += [_about_a_driver(each, detection.host) for each in detection.host.problems]
    report.findings += _about_integrated_gpus(detection.host)
    availability = ArtifactAvailability()
    for name in names:
        report.engines.append(EngineReport(name))
        try:
            if name in errors:
                raise errors[name]
            context = context_of(*requests_and_engines[name], process, detection, availability)
            if not are_named and not _is_in_use(context):
                report.engines[-1] = forecast_for(context)
                continue
            report.findings += [*shadows.other_copies(context), *shadows.shadowed_libraries(context)]
            report.engines[-1], findings = examine_engine(context, run_them)
            report.findings += findings
        except FlavormanError as error:
            report.findings.append(problem(error._code, error.message))
    _examine_cache(report)
    report.findings = list(dict.fromkeys(report.findings))
    return report


def _about_a_driver(found: Problem, host: Host) -> DoctorFinding:
    """Returns the finding for a driver's problem.

    An unusable driver or an unknown card is only a note if a GPU can still be used. For example, a Vulkan driver that
    does not load costs nothing if the card is used through its maker's own API.
    """
    is_harmless = found.code in ("driver-unusable", "unknown-gpu") and registry.devices(host)
    return problem_from(found)._replace(severity="note") if is_harmless else problem_from(found)


def _about_integrated_gpus(host: Host) -> list[DoctorFinding]:
    if registry.devices(host) or settings.integrated_gpu():
        return []
    idle = registry.devices(host, with_integrated=True)
    return [
        note("gpu-idle", f"{device} is integrated. {UseSkippedDevice('integrated', device.api)}") for device in idle
    ]


def _is_in_use(context: LoadContext) -> bool:
    """Returns whether an engine seems to be used here: it is configured, is not a shipped one, or is in the cache.

    An installed Python package of the engine does not count, since that is checked and reported separately.
    """
    request, manifest, cache = context.request, context.known_engine.manifest, Cache()
    is_asked_for = request.override or request.flavor or request.version_limits or request.gpu_required_by
    is_shipped = os.path.dirname(manifest.path) == SHIPPED
    return bool(is_asked_for or not is_shipped or any(cache.find(id_of(build)) for build in manifest.builds))


def _examine_cache(report: DoctorReport) -> None:
    """Adds the cache's size and free space to the report, with findings for damage and for missing permissions."""
    cache = Cache()
    report.cache = {"path": cache.own, "shared": cache.shared, "entries": 0, "size": 0, "free": None}
    try:
        listed = list_entries(cache)
        report.cache |= {"entries": len(listed), "size": sum(each.size for each in listed)}
        for each in listed:
            if not each.entry or each.entry.damage():
                fix = "The next load downloads it again, and `flavorman cache verify` checks every byte."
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
            report.findings.append(note("cache-error", message) if listed else problem("cache-error", message))
    except FlavormanError as error:
        finding = note if cache.shared and not cache.own else problem
        report.findings.append(finding(error._code, error.message))
