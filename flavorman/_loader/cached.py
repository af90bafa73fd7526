"""Gets one of a manifest's builds ready to open: fetch, trial, and what can be done when the trial fails."""

import logging
import os
from dataclasses import replace
from functools import partial

from flavorman._accelerators.cuda.libraries import installation
from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._binding.ahead import bind_ahead
from flavorman._binding.tables import functions_in
from flavorman._loader.candidate import Candidate, as_version, headers_in, settle_functions, tables_of
from flavorman._loader.preload import require_no_clash
from flavorman._loader.recipe import Recipe
from flavorman._loader.situation import Situation
from flavorman._loader.trial import TrialFailed
from flavorman._resolver import explain
from flavorman._resolver.judge import Judge, Verdict
from flavorman._store.fetcher import Fetcher

_log = logging.getLogger("flavorman")


def ready_build(
    situation: Situation, verdict: Verdict, fetcher: Fetcher, held: dict[str, str]
) -> tuple[Candidate, Recipe]:
    """Raises `load-failed` or `unavailable` where the next build should be tried."""
    judge, build = situation.outcome.judge, verdict.build
    notes: list[tuple[str, str]] = []
    repaired = False
    while True:
        require_no_clash(verdict.supply, build.cuda, held)
        label = f"{situation.ask.name} {build}"
        ahead = partial(bind_ahead, situation.ask.name, fetcher.cache)
        entries = fetcher.into_cache(situation.ask.name, label, [build, *verdict.supply.runtimes], ahead)
        home = entries[build]
        candidate = Candidate(
            situation, fetcher.cache, held, verdict, home.path(build.library), "cache", entries, home, list(notes)
        )
        try:
            return candidate, _tried(candidate)
        except FlavormanError as error:
            if error.code not in ("load-failed", "bad-binary"):
                raise
            _log.info("%s failed its trial: %s", label, error)
            if not repaired and (
                damaged := [entry.folder for entry in entries.values() if entry.damage(thorough=True)]
            ):
                fetcher.cache.suspect.update(damaged)
                repaired = True
                continue
            retry = without_the_hosts_copies(judge, verdict, error)
            if not retry or retry[1].misfits:
                raise FlavormanError("load-failed", error.message) from None
            judge, verdict, note = retry
            notes.append(note)


def without_the_hosts_copies(
    judge: Judge, verdict: Verdict, error: FlavormanError
) -> tuple[Judge, Verdict, tuple[str, str]] | None:
    """The verdict as if the machine lacked the CUDA libraries that may have failed the trial."""
    copies = verdict.supply.host_copies
    culprit = getattr(error, "culprit", None)
    suspects = [copy for copy in copies if culprit and os.path.dirname(copy.path) == os.path.dirname(culprit)]
    suspects = [copy for copy in suspects if copy.path == culprit] or suspects or copies
    if not suspects:
        return None
    host = replace(judge.host, libraries=[copy for copy in judge.host.libraries if copy not in suspects])
    judge = Judge(host, judge.manifest, judge.request)
    places = words.join(dict.fromkeys(installation(copy.path) for copy in suspects))
    note = (
        f"{judge.manifest.name} does not load with {words.join(copy.soname for copy in suspects)} from {places}, so "
        f"other copies are used. {error} Upgrade that installation or take it off the search path; until then, "
        "every start tries it again."
    )
    return judge, judge.verdict(verdict.build), ("library-skipped", note)


def _tried(candidate: Candidate) -> Recipe:
    situation, verdict, home = candidate.situation, candidate.verdict, candidate.home
    assert home
    build, offer = verdict.build, situation.offer
    headers = headers_in(home, build.api)
    if offer.manifest.path == offer.hooks_manifest.path:
        recipe, passed = candidate.try_out(build.api, headers, [])
    else:
        # The hooks were written against another manifest, which may declare more than this one.
        api = replace(offer.hooks_manifest.api, check=build.api.check, version=build.api.version)
        tables = tables_of(situation, candidate.source_of(build.api, headers), candidate.cache).tables
        recipe, passed = candidate.try_out(api, headers_in(home, api), functions_in(tables))
        candidate.bind(recipe, build.api, headers)
    settle_functions(recipe, passed, from_headers=bool(headers))

    # An engine's own number has no room for the `b1` of 2.0.0b1.
    own = as_version(passed.version)
    if own and own != as_version(build.version.base_version) and own != build.version:
        if bound := situation.ask.request.bound_against(own):
            raise TrialFailed(f"It calls itself version {own}, which is outside {bound}.", None)
        recipe["version"] = str(own)
    warnings = explain.warnings_for(verdict, situation.outcome)
    recipe["warnings"] = [(warning.code, warning.message) for warning in warnings] + candidate.warnings
    for gpu in situation.host.gpus:
        if gpu.index not in verdict.gpus:
            recipe["unusable"][gpu.index] = f"That is {gpu}. " + (
                explain.why_left_out(verdict, gpu, situation.outcome) if build.cuda else _why_cpu(situation)
            )
    return recipe


def _why_cpu(situation: Situation) -> str:
    if wish := situation.ask.request.flavor:
        return f"This is a CPU build, which {wish.source} forces."
    return f"This is a CPU build. {explain.why_no_gpu(situation.outcome)}"
