"""Implements `fetch`, which fills the cache ahead of time, for this machine or for others."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from flavorman._engines.loader.apis import Apis
from flavorman._engines.loader.attempt import AttemptDepth, attempt
from flavorman._engines.loader.candidate import Entries
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.custom import CUSTOM, UNKNOWN_VERSION
from flavorman._engines.loader.known_engines import runtimes_for_programs
from flavorman._engines.loader.origins import COMPILERS_PATH, OriginSearch, search_origins
from flavorman._engines.loader.published import CACHE, PublishedBuild
from flavorman._engines.model.request import Request, parse_version_limit
from flavorman._engines.resolver.resolve import JudgedBuild, resolve
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.base.system_libraries import CPP_LIBRARY
from flavorman._ground.fit.judge import AcceleratorOptions, CompatibilityChecker
from flavorman._ground.host.detect import Detection
from flavorman._ground.model.manifest import Artifact, Runtime
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import mark
from flavorman._ground.store.cache.entry import Entry
from flavorman._ground.store.fetcher import Fetcher


class WantedBuild(NamedTuple):
    """A build that `fetch` gets, with all of the artifacts that it needs."""

    version: str
    flavor: str
    file: str
    artifacts: list[Artifact]
    path: str | None  # the library's path, once it is fetched
    warnings: list[FallbackWarning]

    @property
    def runtimes(self) -> list[Runtime]:
        return [artifact for artifact in self.artifacts if isinstance(artifact, Runtime)]


def builds_to_fetch(
    context: LoadContext, depth: AttemptDepth, fetcher: Fetcher, everything: bool = False
) -> list[WantedBuild]:
    """Lists the builds that a load needs, the chosen one first. At depth FETCH, also puts them in the cache.

    `everything` adds what a fallback on that machine could come to need.
    """
    if not context.ranked_builds.ranked:  # a download then fails with its own reason, and a dry run lists the files
        context = context.with_a_network()
    search = search_origins(context, depth, fetcher if depth is AttemptDepth.FETCH else None)
    wanted = [_wanted(search, fetcher)]
    best = next(iter(context.ranked_builds.ranked), None)
    # A library on LIBRARY_PATH is passed over if it fails its trial.
    if best and search.source != CACHE and (everything or search.source == COMPILERS_PATH):
        wanted.append(_published(best, context, depth, fetcher))
    if best and wanted[-1].file == best.build.file:
        extra_runtimes = _runtimes_for_its_programs(best, context)
        extra_runtimes += _runtimes_of_a_bare_machine(best, context) if everything else []
        extra_runtimes = [runtime for runtime in dict.fromkeys(extra_runtimes) if runtime not in wanted[-1].artifacts]
        wanted[-1] = wanted[-1]._replace(artifacts=wanted[-1].artifacts + list(extra_runtimes))
        if depth is AttemptDepth.FETCH:
            into_cache(context.name, f"{context.name} {best.build}", extra_runtimes, fetcher)
    if best and everything and (on_cpu := _cpu_build_beside(best, context)):
        wanted.append(_published(on_cpu, context, depth, fetcher))
    return wanted


def into_cache(engine: str, label: str, artifacts: Sequence[Artifact], fetcher: Fetcher) -> Entries:
    """Fetches artifacts into the cache, and pins them there."""
    entries = fetcher.into_cache(engine, label, artifacts)
    _pin(list(entries.values()), fetcher)
    return entries


def builds_of_lock(context: LoadContext, depth: AttemptDepth, fetcher: Fetcher) -> list[WantedBuild]:
    """Lists every build of a lock, whatever machine it is for. At depth FETCH, also puts them in the cache.

    All of the runtimes are listed with the build that needs the most libraries.
    """
    manifest, wanted = context.known_engine.manifest, list[WantedBuild]()
    neediest = max(manifest.builds, key=lambda build: len(build.requirements.needs), default=None)
    for build in manifest.builds:
        artifacts, path = [build, *(manifest.runtimes if build is neediest else ())], None
        if depth is AttemptDepth.FETCH:
            entries = into_cache(manifest.name, f"{manifest.name} {build}", artifacts, fetcher)
            judged = next(
                each for each in (*context.ranked_builds.ranked, *context.ranked_builds.rejected) if each.build is build
            )
            apis = Apis(PublishedBuild(judged, context), entries, context, fetcher.cache)
            bindings = apis.bindings(build.api.as_of(build.version))
            _pin([bindings.entry] if bindings.entry else [], fetcher)
            path = entries[build].path(build.library)
        wanted.append(WantedBuild(str(build.version), build.flavor, build.file, artifacts, path, []))
    return wanted


def _published(judged: JudgedBuild, context: LoadContext, depth: AttemptDepth, fetcher: Fetcher) -> WantedBuild:
    result = attempt(PublishedBuild(judged, context), context, depth, fetcher)
    return _wanted(OriginSearch(context, depth, fetcher, attempt=result), fetcher)._replace(warnings=[])


def _wanted(search: OriginSearch, fetcher: Fetcher) -> WantedBuild:
    result, found = search.attempt, os.path.basename(search.found or "")
    if not result:
        return WantedBuild(UNKNOWN_VERSION, CUSTOM, found, [], None, search.warnings)
    _pin(result.entries, fetcher)
    return WantedBuild(
        result.summary["version"],
        result.summary["flavor"],
        result.candidate.build.file if result.candidate.build else found,
        result.candidate.artifacts(result.compatibility),
        result.path if search.depth is AttemptDepth.FETCH else None,
        search.warnings,
    )


def _pin(entries: Sequence[Entry], fetcher: Fetcher) -> None:
    for entry in filter(fetcher.cache.is_own, entries):
        mark(entry.folder, layout.PINNED)


def _runtimes_for_its_programs(best: JudgedBuild, context: LoadContext) -> list[Runtime]:
    """Lists the runtimes that a build's executables need, without those that this machine is known to have.

    The C++ library is always listed, since the machine's copy may be too old.
    """
    present = context.detection.found_by_loader - {CPP_LIBRARY} if context.is_this_machine else frozenset()
    runtimes = runtimes_for_programs(best.build, context.known_engine.manifest)
    return [runtime for runtime in runtimes if not present.issuperset(runtime.sonames)]


def _runtimes_of_a_bare_machine(best: JudgedBuild, context: LoadContext) -> list[Runtime]:
    """Lists the runtimes that a build would need if the machine had none of their libraries."""
    bare = replace(context.host, libraries=[], missing_libraries=context.known_engine.manifest.supplied)
    checker = CompatibilityChecker(Detection(bare).machine(), context.known_engine.manifest.runtimes)
    return checker.check(
        best.requirements,
        context.ranked_builds.waivers_for(best.build),
        AcceleratorOptions([best.gpu_code], is_forced=True),
    ).supply.runtimes


def _cpu_build_beside(best: JudgedBuild, context: LoadContext) -> JudgedBuild | None:
    """Returns another build of the same version that runs on the CPU, if there is one."""
    same_version = Request(context.name, version_limits=(parse_version_limit(str(best.build.version), "--all"),))
    ranked = resolve(Detection(context.host).machine(), context.known_engine.manifest, same_version).ranked
    on_cpu = next((judged for judged in ranked if not judged.gpu_code), None)
    return on_cpu if on_cpu and on_cpu.build is not best.build else None


def version_for_all(contexts: list[LoadContext]) -> Version | None:
    """Returns the newest version that lets every machine use as many GPUs as its own best build does."""

    def as_good(context: LoadContext) -> set[Version]:
        ranked = context.ranked_builds.ranked
        return {judged.build.version for judged in ranked if len(judged.covered) == len(ranked[0].covered)}

    return max(set.intersection(*map(as_good, contexts)), default=None)
