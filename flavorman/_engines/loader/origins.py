"""Searches, in order, the origins that an engine's library may come from.

They are: a copy that is already loaded, <ENGINE>_LIBRARY_PATH, LIBRARY_PATH, and the manifest's builds. Every command
that chooses a build uses this one search.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from flavorman._engines.loader import misspelt
from flavorman._engines.loader.attempt import Attempt, AttemptDepth, attempt
from flavorman._engines.loader.context import LoadContext, context_of
from flavorman._engines.loader.custom import PROCESS, CustomBuild
from flavorman._engines.loader.custom_search import find_directly_in, find_in_entries, is_archive, library_stems
from flavorman._engines.loader.device_trial import DevicesRefused
from flavorman._engines.loader.failures import BuildFailure, describe_failures
from flavorman._engines.loader.published import CACHE, PublishedBuild
from flavorman._engines.loader.request import is_under, unmet_by
from flavorman._engines.loader.source_trees import is_source_tree
from flavorman._engines.resolver import no_build
from flavorman._engines.resolver.rejections import Rejection, rejection_as_json, rejection_of, rejections_of
from flavorman._ground.base import log, recorded, settings, words
from flavorman._ground.base.codes import ReasonCode
from flavorman._ground.base.errors import FallbackWarning, FlavormanError, keeps_changing
from flavorman._ground.model.fit import NOT_TRIED, Incompatibility
from flavorman._ground.model.reasons import coded_as_json
from flavorman._ground.model.releases import as_version
from flavorman._ground.store.cache.entry import id_of
from flavorman._ground.store.fetcher import Fetcher

COMPILERS_PATH = "LIBRARY_PATH"

_UNUSABLE = ("load-failed", "bad-binary")
_MOST_SEARCHES = 5
# How many builds may fail on one device before no more are tried on it. Each may be a download of gigabytes, and by
# then the device is most likely at fault.
_MOST_BUILDS_FOR_A_DEVICE = 3


@dataclass
class OriginSearch:
    """The state of one search through the origins, and its result."""

    context: LoadContext
    depth: AttemptDepth
    fetcher: Fetcher | None
    source: str = CACHE
    found: str | None = None  # the custom library or archive
    attempt: Attempt | None = None  # None only for an archive that is merely judged, and so is not unpacked
    own_warnings: list[FallbackWarning] = field(default_factory=list)  # about what the search skipped
    failed: list[Rejection] = field(default_factory=list)

    @property
    def warnings(self) -> list[FallbackWarning]:
        return self.own_warnings + (self.attempt.warnings if self.attempt else [])

    @property
    def rejected(self) -> list[Rejection]:
        return rejections_of(self.context.ranked_builds) + self.failed

    def attempt_custom(self, found: str, source: str) -> Attempt:
        candidate = CustomBuild(found, source, self.context, self.fetcher)
        return attempt(candidate, self.context, self.depth, self.fetcher)

    def settle_on(self, source: str, found: str | None, result: Attempt | None) -> bool:
        """Records the result of the search. Returns True, which an origin returns to end the search."""
        self.source, self.found, self.attempt = source, found, result
        return True


def search_origins(context: LoadContext, depth: AttemptDepth, fetcher: Fetcher | None = None) -> OriginSearch:
    """Returns the search for the first library that passes an attempt at this depth, or raises why there is none.

    A trial says nothing about a file that has changed since, for example because a compiler is still writing it. So if
    a file has changed, the search is repeated, whether the trial passed or failed.
    """
    if depth is not AttemptDepth.TRY:
        return _search_once(context, depth, fetcher)
    with recorded.recording(observations := recorded.current() or recorded.Observations()):
        for earlier_searches in range(_MOST_SEARCHES):
            doubts_before = len(observations.maybe_misread)
            result: OriginSearch | Exception
            try:
                result = _search_past_refusals(context, fetcher)
            except (FlavormanError, OSError) as error:
                result = error
            changed = observations.changed_files()
            # A file that may have been misread counts only in the first search, since some engines write a library of
            # their own each time that they start.
            if not changed and earlier_searches == 0:
                changed = observations.maybe_misread[doubts_before:]
            if changed:
                log.info("%s changed while it was being tested, so the test is repeated", changed[0])
                observations.forget_files()
            elif isinstance(result, Exception):
                raise result
            else:
                return result
    raise keeps_changing(changed[0])


def _search_past_refusals(context: LoadContext, fetcher: Fetcher | None) -> OriginSearch:
    """Repeats the search whenever an engine refuses a device. The loop ends, since no refusal is ever taken back."""
    while True:
        try:
            return _search_once(context, AttemptDepth.TRY, fetcher)
        except DevicesRefused as refusal:
            known = dict(context.ranked_builds.checker.machine.refusals)
            known[refusal.library] = {**known.get(refusal.library, {}), **refusal.reasons}
            for device in refusal.reasons:
                if sum(device in reasons for reasons in known.values()) >= _MOST_BUILDS_FOR_A_DEVICE:
                    known |= {
                        build: {device: NOT_TRIED, **known.get(build, {})}
                        for build in context.known_engine.manifest.builds
                    }
            detection = context.detection.with_stand_ins_for(refusal.reasons)
            request, known_engine, process = context.request, context.known_engine, context.process
            context = context_of(request, known_engine, process, detection, context.availability, known)


def _search_once(context: LoadContext, depth: AttemptDepth, fetcher: Fetcher | None) -> OriginSearch:
    """Tries each origin in turn, once."""
    about_misspellings = misspelt.about_hooks(context.known_engine.registration) + misspelt.about_variables(
        context.name
    )
    search = OriginSearch(context, depth, fetcher, own_warnings=[*about_misspellings, *context.known_engine.warnings])
    try:
        for origin in ORIGINS:
            if origin(search):
                break
    except FlavormanError as error:
        error._details = {
            "engine": context.name,
            "rejected": [rejection_as_json(rejection) for rejection in search.rejected],
            "warnings": [coded_as_json(warning) for warning in search.own_warnings],
        }
        raise
    search.own_warnings += _about_the_lock(search) + _about_the_version(search)
    return search


def _about_the_version(search: OriginSearch) -> list[FallbackWarning]:
    """Returns a warning if the request limits the version, and the library's version is unknown.

    Refusing such a build would bar it from every framework that limits the version, as all frameworks should.
    """
    version_limits = [limit for limit in search.context.request.version_limits if limit.specifier]
    is_tried = search.attempt and search.attempt.tried
    if not version_limits or not search.attempt or not is_tried or as_version(search.attempt.summary["version"]):
        return []
    message = (
        f"Neither {search.found} nor the package that holds it reports a version, so flavorman cannot tell whether it "
        f"meets {words.join(version_limits)}. Make sure that it does."
    )
    return [FallbackWarning("version-unknown", message)]


def _about_the_lock(search: OriginSearch) -> list[FallbackWarning]:
    """Returns a warning if a custom library is used although the request names a lock."""
    context, found = search.context, search.found
    if not context.request.lock or not found:
        return []
    manifest, lock = context.known_engine.manifest, context.request.lock
    if manifest.is_lock and any(id_of(build) in found.split(os.sep) for build in manifest.builds):
        return []
    why, fix = f"{search.source} names it", f"Unset {search.source}"
    if search.source == PROCESS:
        why, fix = "it is already loaded", "Call flavorman.load before anything else imports the engine"
    message = f"{found} is used, since {why}; the lock {lock.value} is ignored. {fix} to get the locked build."
    return [FallbackWarning("lock-overridden", message)]


def _from_process(search: OriginSearch) -> bool:
    """Uses a copy of the engine that is already loaded, or raises if that copy does not meet the request.

    `resolve` and `fetch` skip this origin, since they prepare for a later start.
    """
    context = search.context
    path = _loaded_copy(context) if search.depth is AttemptDepth.TRY else None
    if not path:
        return False
    request, variable = context.request, settings.override_variable(context.name)
    if request.override and not _is_the_override(path, context):
        unmet: str | None = f"{variable} names another"
    else:
        try:
            result = search.attempt_custom(path, PROCESS)
            unmet = unmet_by(result.summary, request, with_flavor=not request.override)
        except FlavormanError as error:
            if error.code not in _UNUSABLE:
                raise
            unmet = _cannot_be_used(error)
    if unmet:
        raise FlavormanError(
            "already-loaded",
            f"Another copy of {context.name} is already loaded in this process ({path}), but {unmet}. A second "
            "copy could abort the process; call flavorman.load before anything else imports the engine.",
        )
    return search.settle_on(PROCESS, path, result)


def _from_override(search: OriginSearch) -> bool:
    """Uses the library that <ENGINE>_LIBRARY_PATH names, or raises if that library cannot be used."""
    context = search.context
    request, variable = context.request, settings.override_variable(context.name)
    if not request.override or not context.is_this_machine:
        return False
    found = find_in_entries(request.override, context.known_engine.manifest)
    if not found:
        causes = map(_why_it_holds_none, request.override)
        raise FlavormanError(
            "bad-override",
            f"{variable} leads to no {words.join(library_stems(context.known_engine.manifest), 'or')} library: "
            f"{'; '.join(causes)}. Correct it or unset it. It may name the library, its folder, a prefix with lib/, "
            "lib64/ or build/, a source tree that has been built, or a wheel.",
        )
    if is_archive(found) and search.depth is AttemptDepth.JUDGE:
        return search.settle_on(variable, found, None)
    try:
        result = search.attempt_custom(found, variable)
    except FlavormanError as error:
        if error.code not in _UNUSABLE:
            raise
        raise FlavormanError("bad-override", f"{variable} names {found}, which cannot be used. {error}") from None
    if unmet := unmet_by(result.summary, request, with_flavor=False):
        version = as_version(result.summary["version"])
        is_outside = version and request.limit_excluding(version)
        raise FlavormanError(
            "bad-override" if is_outside else "gpu-required", f"{variable} names {found}, but {unmet}."
        )
    return search.settle_on(variable, found, result)


def _why_it_holds_none(entry: str) -> str:
    if "://" in entry:
        return f"{entry} is a URL, which you must download first"
    if is_source_tree(entry):
        return f"{entry} is a source tree in which none was found; CMake builds one with -DBUILD_SHARED_LIBS=ON"
    return f"{entry} holds none" if os.path.exists(entry) else f"{entry} does not exist"


def _from_compilers_path(search: OriginSearch) -> bool:
    """Uses a library on LIBRARY_PATH, but only if it is no worse than the best published build.

    That variable may have been set for a compiler, and not for flavorman.
    """
    context = search.context
    if context.request.flavor or not context.is_this_machine:
        return False
    found = find_directly_in(settings.paths(COMPILERS_PATH), context.known_engine.manifest)
    if not found or is_archive(found):
        return False
    if lock := context.request.lock:
        return _pass_over(found, f"{lock.set_by} names a lock", search)
    try:
        result = search.attempt_custom(found, COMPILERS_PATH)
    except FlavormanError as error:
        if error.code not in (*_UNUSABLE, "unavailable"):
            raise
        recorded.forbid_receipt()
        unmet: str | None = _cannot_be_used(error)
    else:
        unmet = unmet_by(result.summary, context.request, with_flavor=False)
        best = next(iter(context.ranked_builds.ranked), None)
        if not unmet and best and len(result.summary["devices"]) < len(best.devices):
            unmet = f"it covers fewer GPUs than {best.build}"
        if not unmet:
            return search.settle_on(COMPILERS_PATH, found, result)
    return _pass_over(found, str(unmet), search)


def _pass_over(found: str, why: str, search: OriginSearch) -> bool:
    """Warns that a library on LIBRARY_PATH is skipped. Returns False, which lets the search go on."""
    variable = settings.override_variable(search.context.name)
    fix = f"To insist on it, set {variable}; or take its folder off {COMPILERS_PATH}."
    message = f"{found}, on {COMPILERS_PATH}, was skipped: {why}. {fix}"
    search.own_warnings.append(FallbackWarning("override-skipped", message))
    return False


def _from_manifest(search: OriginSearch) -> bool:
    """Attempts the manifest's builds, the best first.

    Only an attempt at depth TRY falls back to the next build. If `fetch` did, it would hide what a node will lack.
    """
    context = search.context
    if not context.ranked_builds.ranked:
        raise no_build.failure(context.ranked_builds)
    failures: list[BuildFailure] = []
    for judged in context.ranked_builds.ranked:
        try:
            result = attempt(PublishedBuild(judged, context), context, search.depth, search.fetcher)
        except FlavormanError as error:
            another_may_work = error.code in ("load-failed", "unavailable", "cache-error")
            if search.depth is not AttemptDepth.TRY or not another_may_work:
                raise
            failures.append(BuildFailure(judged.build, error))
            code: ReasonCode = "load-failed" if error.code == "load-failed" else "unavailable"
            search.failed.append(rejection_of(judged.build, [Incompatibility(code, error.message)]))
            continue
        if failures:
            recorded.forbid_receipt()
            used = f"{result.candidate.label} is used in place of a better build, which the next start tries again."
            account = describe_failures(failures, context, search.fetcher)
            search.own_warnings.append(FallbackWarning("build-skipped", f"{used} {account}"))
        return search.settle_on(CACHE, None, result)
    account = describe_failures(failures, context, search.fetcher)
    raise FlavormanError(failures[0].error._code, f"No build of {context.name} could be loaded. {account}")


# Each origin records its result and returns True, returns False to let the search go on, or raises.
ORIGINS: tuple[Callable[[OriginSearch], bool], ...] = (
    _from_process,
    _from_override,
    _from_compilers_path,
    _from_manifest,
)


def _loaded_copy(context: LoadContext) -> str | None:
    copies = context.detection.loaded.starting_with(f"{stem}." for stem in library_stems(context.known_engine.manifest))
    other_engines = set(map(os.path.realpath, context.process.engine_paths))  # their files may have this name too
    return next((path for path in copies if os.path.realpath(path) not in other_engines), None)


def _is_the_override(path: str, context: LoadContext) -> bool:
    """Returns whether a loaded library is the one that <ENGINE>_LIBRARY_PATH names.

    The variable's current value counts too, since flavorman in a parent process may have set it to the library that it
    found.
    """
    found = find_in_entries(context.request.override, context.known_engine.manifest)
    named = settings.paths(settings.override_variable(context.name))
    return is_under(path, [*named, found] if found else named)


def _cannot_be_used(error: FlavormanError) -> str:
    return f"it cannot be used. {error.message.rstrip('.')}"
