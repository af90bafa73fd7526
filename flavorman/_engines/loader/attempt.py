"""Makes one attempt at one candidate: judges it, fetches it and tries it, as far as the command needs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from flavorman._engines.binding.ahead import bind_ahead
from flavorman._engines.loader.apis import Apis
from flavorman._engines.loader.borrowed_headers import BorrowedHeaders, borrow_headers
from flavorman._engines.loader.candidate import Candidate, Entries, GpuUse
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.device_trial import DevicesRefused, DeviceTask, start_devices
from flavorman._engines.loader.opening import (
    OpeningSteps,
    about_global_rivals,
    held_in_place_of_its_own,
    opening_of,
    variables_to_set,
)
from flavorman._engines.loader.trial import Trial, TrialFailed, run_trial, with_the_callers_copies
from flavorman._engines.loader.trial_child import TrialTask
from flavorman._engines.model.plan import Binding, LoadPlan, Opening, Summary
from flavorman._ground.accelerators import registry
from flavorman._ground.base import log, recorded, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.fit.judge import Compatibility, CompatibilityChecker, needs_of
from flavorman._ground.host.loaded import soname_of
from flavorman._ground.libraries.survey import survey_needs
from flavorman._ground.model.fit import Coverage
from flavorman._ground.model.host import HostLibrary
from flavorman._ground.model.releases import as_version
from flavorman._ground.model.steps import Lease
from flavorman._ground.store.cache.cache import require_executable
from flavorman._ground.store.cache.entry import Entry
from flavorman._ground.store.fetcher import Fetcher


class AttemptDepth(IntEnum):
    """How far an attempt goes."""

    JUDGE = 1  # `resolve`, and the doctor with no engine named: nothing is downloaded or loaded
    FETCH = 2  # `fetch`: nothing is loaded, except to ask a custom build with no headers for its version
    TRY = 3  # `load`, `env`, `run`, and the doctor with an engine


class TrialResult(NamedTuple):
    """What a plan needs from a candidate that has passed its trial."""

    opening: Opening
    binding: Binding
    leases: list[Lease]
    task: TrialTask  # the task of the trial that passed
    mapped: list[str]


class Attempt(NamedTuple):
    """The result of a successful attempt."""

    candidate: Candidate
    compatibility: Compatibility
    summary: Summary
    warnings: list[FallbackWarning]
    path: str | None = None  # the library's path, once it is on disk
    entries: Sequence[Entry] = ()  # the cache entries that are used, including those of bindings
    tried: TrialResult | None = None


def attempt(candidate: Candidate, context: LoadContext, depth: AttemptDepth, fetcher: Fetcher | None) -> Attempt:
    """Takes a candidate to the given depth.

    After a failed trial, it tries again with damaged cache entries repaired, and then without the machine's own
    libraries that may be at fault.

    Raises `load-failed`, `unavailable` or `cache-error` if another candidate could do better. Raises DevicesRefused if
    the engine turns out not to work with a device that the choice counted on.
    """
    checker, compatibility = candidate.checker, candidate.compatibility
    if depth is AttemptDepth.JUDGE:
        use = candidate.gpu_use(compatibility)
        path = None if candidate.build else candidate.library({})
        summary = _summary(candidate, compatibility, use, None, context)
        return Attempt(candidate, compatibility, summary, use.warnings, path)

    assert fetcher
    skipped: list[FallbackWarning] = []
    has_repaired = False
    while True:
        ahead = partial(bind_ahead, context.name, fetcher.cache)
        entries = fetcher.into_cache(context.name, candidate.label, candidate.artifacts(compatibility), ahead)
        with_links = _with_what_it_links_to(candidate, compatibility, entries, checker)
        if with_links is not compatibility:
            compatibility = with_links
            continue
        try:
            if depth is AttemptDepth.FETCH:
                result = _finish_fetch(candidate, compatibility, entries, context, fetcher)
            else:
                result = _run_trials(candidate, compatibility, entries, context, fetcher)
            return result._replace(warnings=result.warnings + skipped)
        except FlavormanError as error:
            if error.code not in ("load-failed", "bad-binary"):
                raise
            log.info("%s failed to load in a test process: %s", candidate.label, error)
            failure = error

        damaged = [] if has_repaired else [entry.folder for entry in entries.values() if entry.damage(thorough=True)]
        if damaged:
            fetcher.cache.suspect.update(damaged)
            has_repaired = True
            continue
        suspects = _suspects(compatibility, failure)
        checker = _checker_without(suspects, checker)
        retry = checker.check(compatibility.requirements, candidate.waivers, candidate.ways)
        if not suspects or retry.incompatibilities:
            raise FlavormanError("load-failed", " ".join([failure.message, *map(str, compatibility.incompatibilities)]))
        compatibility = retry
        skipped.append(_about_skipped(suspects, failure, context))
        recorded.forbid_receipt()


def _with_what_it_links_to(
    candidate: Candidate, compatibility: Compatibility, entries: Entries, checker: CompatibilityChecker
) -> Compatibility:
    """Judges the candidate again if it links to libraries that were left out. Otherwise returns `compatibility`.

    An accelerator's libraries are left out when that accelerator is not used. Only the fetched library shows whether it
    needs them in order to load.
    """
    requirements = compatibility.requirements
    left_out = set(requirements.needs) - set(needs_of(requirements, compatibility.gpu_code))
    linked = survey_needs(candidate.library(entries), ()) if left_out else []
    if not any(need.soname in linked for need in left_out):
        return compatibility
    needs = tuple(need._replace(is_linked=need.soname in linked) for need in requirements.needs)
    ways = candidate.ways._replace(codes=[compatibility.gpu_code])
    again = checker.check(requirements._replace(needs=needs), candidate.waivers, ways)
    if again.incompatibilities:
        raise FlavormanError("load-failed", " ".join(map(str, again.incompatibilities)))
    return again


def _finish_fetch(
    candidate: Candidate, compatibility: Compatibility, entries: Entries, context: LoadContext, fetcher: Fetcher
) -> Attempt:
    """Completes an attempt at depth FETCH, by putting the candidate's bindings in the cache."""
    use = candidate.gpu_use(compatibility)
    summary = _summary(candidate, compatibility, use, None, context)
    apis = Apis(candidate, entries, context, fetcher.cache)
    if apis.need_borrowed_headers():
        steps = opening_of(candidate, compatibility, entries, context)
        borrowed_headers = _borrow_headers_for(candidate, summary, steps, apis, context, fetcher)
        apis = Apis(candidate, entries, context, fetcher.cache, borrowed_headers)
    bindings = [apis.bindings(api).entry for api in candidate.apis]
    in_cache = [*_entries_in_use(candidate, entries), *filter(None, [apis.borrowed_headers.entry, *bindings])]
    return Attempt(candidate, compatibility, summary, use.warnings, candidate.library(entries), in_cache)


def _run_trials(
    candidate: Candidate, compatibility: Compatibility, entries: Entries, context: LoadContext, fetcher: Fetcher
) -> Attempt:
    """Completes an attempt at depth TRY: runs the trial, binds the API and starts each device."""
    in_use, cache = _entries_in_use(candidate, entries), fetcher.cache
    for entry in in_use:
        require_executable(os.path.dirname(entry.folder))
        cache.watch(entry)
    steps, use = opening_of(candidate, compatibility, entries, context), candidate.gpu_use(compatibility)
    summary, loaded = _summary(candidate, compatibility, use, None, context), context.detection.loaded
    apis = Apis(candidate, entries, context, cache)
    if apis.need_borrowed_headers():
        borrowed_headers = _borrow_headers_for(candidate, summary, steps, apis, context, fetcher)
        apis = Apis(candidate, entries, context, cache, borrowed_headers)
    try:
        with Trial(_trial_task(summary, steps, apis, context)) as trial:
            task, passed = with_the_callers_copies(trial, loaded)
    except TrialFailed as failure:
        if held := list(held_in_place_of_its_own(steps.load_order).values()):
            raise TrialFailed(f"{failure.message} {loaded.describe_conflicts(held)}", failure.culprit) from None
        if steps.held_globally:
            about_rivals = about_global_rivals(steps.held_globally, steps.load_order)
            raise TrialFailed(f"{failure.message} {about_rivals}", None) from None
        raise

    summary = _summary(candidate, compatibility, use, passed.version, context)
    api = apis.for_version(summary["version"])
    binding = apis.binding(api, passed.absent)
    device_tasks = _device_tasks(task, use, candidate, compatibility, entries, context)
    refused, about_busy = start_devices(device_tasks, loaded)
    if refused:
        raise DevicesRefused(candidate.key, refused)
    warnings = use.warnings + steps.warnings + apis.warnings(api, passed.absent) + about_busy
    borrowed_folder = apis.borrowed_headers.entry.folder if apis.borrowed_headers.entry else None
    with_headers = filter(None, [borrowed_folder, context.known_engine.headers_entry])
    leases = [(folder, cache.owns(folder)) for folder in (*(entry.folder for entry in in_use), *with_headers)]
    tried = TrialResult(steps.opening, binding, leases, task, passed.mapped)
    return Attempt(candidate, compatibility, summary, warnings, steps.opening["library"], in_use, tried)


def _trial_task(summary: Summary, steps: OpeningSteps, apis: Apis, context: LoadContext) -> TrialTask:
    api, load_order, detection = apis.for_the_trial(), steps.load_order, context.detection
    plan = LoadPlan(
        summary=summary,
        opening=steps.opening,
        binding=apis.binding(api),
        leases=[],
        exports={},
        warnings=[],
        rejected="[]",
        request_variables=[],
    )
    held = [*load_order.from_process, *detection.held_for_drivers, *map(soname_of, steps.held_globally)]
    return TrialTask(
        plan,
        already_loaded=detection.loaded.with_dependencies(held),
        from_system=load_order.from_system,
        on_demand=[soname for soname in load_order.from_system if soname not in load_order.linked],
        symbols=apis.all_symbols(),
        check_function=api.check,
        version_function=api.version,
        import_folders=context.process.import_folders,
        held_globally=steps.held_globally,
    )


def _borrow_headers_for(
    candidate: Candidate, summary: Summary, steps: OpeningSteps, apis: Apis, context: LoadContext, fetcher: Fetcher
) -> BorrowedHeaders:
    """Asks a custom build for its version in a child process, and borrows that version's published headers.

    A failure is ignored here. If it has any cause but the lack of headers, the full trial will report it.
    """
    try:
        task = _trial_task(summary, steps, apis, context)._replace(only_asks_version=True)
        reported_version = run_trial(task).version
    except TrialFailed:
        reported_version = None
    return borrow_headers(as_version(candidate.version(reported_version)), context, fetcher)


def _device_tasks(
    passed: TrialTask,
    use: GpuUse,
    candidate: Candidate,
    compatibility: Compatibility,
    entries: Entries,
    context: LoadContext,
) -> list[DeviceTask]:
    """Makes a task for each device that is to be started, based on the task of the trial that passed with no GPUs."""
    if not context.known_engine.registration.can_start_devices:
        return []
    tasks = []
    for device, coverage in compatibility.coverage.items():
        if device.index in use.devices and device not in context.detection.not_to_be_started:
            alone, plan = replace(compatibility, coverage={device: coverage}), passed.plan.copy()
            plan["summary"], plan["opening"] = plan["summary"].copy(), plan["opening"].copy()
            plan["summary"]["devices"] = [device.index]
            plan["opening"]["variables"] = variables_to_set(candidate, alone, entries, context).variables
            task = passed._replace(plan=plan, gpu=device.index, only_starts_device=True)
            tasks.append(DeviceTask(device, task, coverage is Coverage.COMPILED_BY_DRIVER))
    return tasks


def _entries_in_use(candidate: Candidate, entries: Entries) -> list[Entry]:
    return list({entry.folder: entry for entry in [candidate.own_entry(entries), *entries.values()] if entry}.values())


def _summary(
    candidate: Candidate, compatibility: Compatibility, use: GpuUse, reported_version: str | None, context: LoadContext
) -> Summary:
    gpu_code = compatibility.requirements.gpu_code
    flavors = [candidate.flavor]
    if not candidate.build:
        flavors += [registry.accelerator_of(code).entries.flavor_name(code) for code in gpu_code] or ["cpu"]
    flavors += ["cpu"] if gpu_code and not compatibility.gpu_code else []
    visible = f"This process sees {words.join(context.host.gpus or context.ranked_builds.cards) or 'no GPU'}."
    return Summary(
        name=context.name,
        version=candidate.version(reported_version),
        flavor=candidate.flavor,
        flavor_names=[(flavor, registry.flavor_families(gpu_code)) for flavor in flavors],
        source=candidate.source,
        accelerator=use.accelerator,
        devices=use.devices,
        unusable_gpus=use.unusable,
        visible_gpus=" ".join([visible, *(problem.message for problem in context.host.problems)]),
        artifacts=[(artifact.file, artifact.sha256) for artifact in candidate.artifacts(compatibility)],
    )


def _suspects(compatibility: Compatibility, failure: FlavormanError) -> list[HostLibrary]:
    """Lists the machine's libraries that may have caused a trial to fail, as narrowly as the failure allows."""
    copies = [copy for copy in compatibility.supply.host_copies if copy.soname not in compatibility.supply.loaded]
    culprit = failure.culprit if isinstance(failure, TrialFailed) else None
    beside_it = [copy for copy in copies if culprit and os.path.dirname(copy.path) == os.path.dirname(culprit)]
    return [copy for copy in beside_it if copy.path == culprit] or beside_it or copies


def _checker_without(suspects: list[HostLibrary], checker: CompatibilityChecker) -> CompatibilityChecker:
    """Returns a checker for the same machine without these libraries."""
    machine = checker.machine
    host = replace(machine.host, libraries=[copy for copy in machine.host.libraries if copy not in suspects])
    more_copies = tuple(copy for copy in machine.more_copies if copy not in suspects)
    return CompatibilityChecker(machine._replace(host=host, more_copies=more_copies), checker.runtimes)


def _about_skipped(suspects: list[HostLibrary], failure: FlavormanError, context: LoadContext) -> FallbackWarning:
    places = words.join(dict.fromkeys(registry.installation(copy.soname, copy.path) for copy in suspects))
    return FallbackWarning(
        "library-skipped",
        f"{context.name} does not load with {words.join(copy.soname for copy in suspects)} from {places}, so "
        f"other copies are used. {failure} Upgrade that installation or take it off the search path; until then, "
        "every start tries it again.",
    )
