"""Takes a library that is on disk, cached or custom, through preloading, binding and the trial to a recipe."""

import os
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._base.system_libraries import comparable
from flavorman._binding.bindings import Bindings, CSource, bindings_for, c_source_of
from flavorman._binding.tables import functions_in, without
from flavorman._engines.hooks import hook
from flavorman._loader.preload import Preload
from flavorman._loader.recipe import Recipe
from flavorman._loader.situation import Situation
from flavorman._loader.trial import Passed, Plan, TrialFailed, run_trial
from flavorman._model.host import HostLibrary
from flavorman._model.manifest import Api, Artifact
from flavorman._resolver.judge import Verdict
from flavorman._store.archives.selection import is_library
from flavorman._store.cache.cache import Cache, require_executable
from flavorman._store.cache.entry import Entry

UNKNOWN_VERSION = "unknown"


@dataclass
class Candidate:
    situation: Situation
    cache: Cache
    held: dict[str, str]
    verdict: Verdict  # of a manifest's build, or of one made up from a custom library
    path: str
    source: str
    entries: dict[Artifact, Entry]
    home: Entry | None  # the entry that the library itself is in
    warnings: list[tuple[str, str]] = field(default_factory=list)
    watched: dict[str, str | None] = field(default_factory=dict)  # variables that the recipe depends on
    plan: Plan | None = None

    def try_out(self, api: Api, headers: list[str], also_look_for: list[str]) -> tuple[Recipe, Passed]:
        """`api` and `headers` are what the trial, and so the engine's hooks, are bound with."""
        for entry in self.entries.values():
            require_executable(os.path.dirname(entry.folder))
        preload = self._preload()
        held = Preload(self.held)
        for soname in self.held:
            held.add(soname)
        recipe = self._recipe(preload)
        self.bind(recipe, api, headers)
        self.plan = Plan(recipe.copy(), preload, held.order, api, [*functions_in(recipe["tables"]), *also_look_for])
        return recipe, run_trial(self.plan)

    def bind(self, recipe: Recipe, api: Api, headers: list[str]) -> None:
        source = self.source_of(api, headers)
        recipe["tables"] = tables_of(self.situation, source, self.cache).tables
        recipe["c_source"] = tuple(source)
        recipe["last_error"] = api.last_error

    def source_of(self, api: Api, headers: list[str]) -> CSource:
        return c_source_of(api, headers, self.home.about["sha256"] if self.home else str(os.path.getmtime(self.path)))

    def _preload(self) -> Preload:
        providers = {}
        for soname, source in self.verdict.supply.sources.items():
            if isinstance(source, HostLibrary):
                providers[soname] = source.path
            elif source in self.entries:
                paths = dict(zip(source.sonames, map(self.entries[source].path, source.provides), strict=True))
                providers |= paths
        inner = [*self.home.files, *self.home.links] if self.home else []
        bundled = {
            comparable(os.path.basename(path)): self.home.path(path) for path in inner if self.home and is_library(path)
        }
        preload = Preload(providers, bundled, self.held)
        driver = self.situation.detection.driver_to_preload
        if driver and self.verdict.build.cuda and os.path.basename(driver) not in self.held:
            preload.order.append(driver)
        for soname in self.verdict.supply.sources:
            preload.add(soname)
        preload.add_file(self.path, open_it=False)
        for need in self.verdict.build.needs:
            if need.soname not in bundled:
                preload.add(need.soname)
        return preload

    def _recipe(self, preload: Preload) -> Recipe:
        build, host = self.verdict.build, self.situation.host
        seen = f"This process sees {words.join(host.gpus)}." if host.gpus else "This process sees no GPU."
        return Recipe(
            name=self.situation.ask.name,
            version=str(build.version),
            flavor=build.flavor,
            cuda=build.cuda,
            path=self.path,
            source=self.source,
            gpus=self.verdict.gpus,
            unusable={},
            visible=" ".join([seen, *(problem.message for problem in host.problems)]),
            warnings=[],
            rejected="[]",
            by_name=[soname for soname in self.situation.detection.pythons_own if soname in preload.left_to_the_loader],
            preload=preload.order,
            variables=self._variables(),
            exports={},
            tables={},
            c_source=(),
            last_error=None,
            hooks=self.situation.offer.hooks,
            entries=[(entry.folder, self.cache.is_own(entry)) for entry in self.entries.values()],
        )

    def _variables(self) -> dict[str, str | None]:
        wanted: dict[str, tuple[str, str | None]] = {}
        for artifact in (*self.verdict.supply.runtimes, self.verdict.build):
            entry = self.entries.get(artifact, self.home)
            for variable, value in artifact.env.items():
                if entry or "{root}" not in value:
                    wanted[variable] = value.replace("{root}", entry.root if entry else ""), None
        if adjust := hook(self.situation.offer.hooks, "_settings_for"):
            wanted |= adjust(self.verdict, self.situation.host)

        # What a parent set for its own build is not the user's word.
        parents = self.situation.ask.inherited.variables
        self.watched = {variable: os.environ.get(variable) for variable in (*parents, *wanted)}
        variables: dict[str, str | None] = {name: None for name in parents if self.watched[name] == parents[name]}
        for variable, (value, why) in wanted.items():
            if variable in variables or not self.watched[variable]:
                variables[variable] = value
                self.warnings += [("engine-setting", why)] if why else []
        return variables


def tables_of(situation: Situation, source: CSource, cache: Cache) -> Bindings:
    try:
        return bindings_for(situation.ask.name, source, cache)
    except (ValueError, OSError) as error:
        key = "headers" if source.headers else "declarations"
        raise FlavormanError(
            "bad-manifest", f"{situation.offer.manifest.path}: api.{key}: this C cannot be bound: {error}"
        ) from None


def headers_in(entry: Entry, api: Api) -> list[str]:
    return [path for path in map(entry.path, api.headers) if os.path.isfile(path)]


def settle_functions(recipe: Recipe, passed: Passed, from_headers: bool) -> None:
    """Headers promise more than libraries export; a manifest's own declarations must all be there."""
    absent = passed.absent.intersection(functions_in(recipe["tables"]))
    required = absent & {recipe["last_error"]} if from_headers else absent
    if required:
        raise TrialFailed(f"It lacks {words.join(sorted(map(str, required))[:8])}, which its manifest declares.", None)
    recipe["tables"] = without(recipe["tables"], absent)


def as_version(text: str | None) -> Version | None:
    try:
        return Version(text or "")
    except InvalidVersion:
        return None
