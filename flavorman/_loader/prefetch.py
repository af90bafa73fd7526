"""`fetch`: fills the cache ahead of time, for this machine or for others."""

import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from packaging.version import Version

from flavorman._binding.ahead import bind_ahead
from flavorman._binding.bindings import c_source_of
from flavorman._loader.candidate import headers_in, tables_of
from flavorman._loader.situation import Situation
from flavorman._model.manifest import Artifact, Build, Runtime
from flavorman._model.request import Request, parse_bound
from flavorman._resolver import explain
from flavorman._resolver.judge import Judge
from flavorman._resolver.resolve import resolve
from flavorman._store.cache import layout
from flavorman._store.cache.cache import Cache, mark
from flavorman._store.fetcher import Fetcher


class Wanted(NamedTuple):
    build: Build
    runtimes: list[Runtime]

    @property
    def artifacts(self) -> list[Artifact]:
        return [self.build, *self.runtimes]


def wanted_for(situation: Situation, everything: bool = False) -> list[Wanted]:
    """The chosen build first. `everything` adds what a fallback on that machine could come to need."""
    outcome, manifest = situation.outcome, situation.offer.manifest
    if not outcome.ranked:
        raise explain.failure(outcome)
    best = outcome.ranked[0]
    if not everything:
        return [Wanted(best.build, best.supply.runtimes)]
    bare = Judge(replace(situation.host, libraries=[]), manifest, outcome.judge.request).verdict(best.build)
    wanted = [Wanted(best.build, list(dict.fromkeys(best.supply.runtimes + bare.supply.runtimes)))]
    same_version = Request(bounds=(parse_bound(str(best.build.version), "--all"),))
    on_cpu = resolve(replace(situation.host, gpus=[]), manifest, same_version).ranked[:1]
    return wanted + [Wanted(cpu.build, cpu.supply.runtimes) for cpu in on_cpu if cpu.build is not best.build]


def fetch_into_cache(situation: Situation, wanted: Wanted, fetcher: Fetcher) -> str:
    name, build = situation.ask.name, wanted.build
    entries = fetcher.into_cache(name, f"{name} {build}", wanted.artifacts, partial(bind_ahead, name, fetcher.cache))
    home = entries[build]
    bindings = tables_of(situation, c_source_of(build.api, headers_in(home, build.api), build.sha256), fetcher.cache)
    for entry in filter(None, [*entries.values(), bindings.entry]):
        if fetcher.cache.is_own(entry):
            mark(entry.folder, layout.PINNED)
    return home.path(build.library)


def fetch_one(situation: Situation) -> str:
    path = fetch_into_cache(situation, wanted_for(situation)[0], Fetcher(Cache()))
    for warning in explain.warnings_for(situation.outcome.ranked[0], situation.outcome):
        warnings.warn(warning, stacklevel=3)
    return path


def version_for_all(situations: list[Situation]) -> Version | None:
    """The newest version that lets every machine use as many GPUs as its own best build does."""

    def as_good(situation: Situation) -> set[Version]:
        ranked = situation.outcome.ranked
        return {verdict.build.version for verdict in ranked if len(verdict.covered) == len(ranked[0].covered)}

    return max(set.intersection(*map(as_good, situations)), default=None)
