"""Decides which library a start uses: a copy already loaded, an override, or the best build that works."""

import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict

from flavorman import _warm
from flavorman._base import settings, words
from flavorman._base.errors import FlavormanError
from flavorman._engines.hooks import hook
from flavorman._loader.cached import ready_build
from flavorman._loader.candidate import Candidate, as_version
from flavorman._loader.custom import PROCESS, is_the_override, ready_custom, unmet_wish
from flavorman._loader.custom_search import Search, is_archive, library_stems
from flavorman._loader.grounds import grounds_for
from flavorman._loader.handover import variables_for
from flavorman._loader.preload import held_by_this_process
from flavorman._loader.recipe import Prepared, Recipe
from flavorman._loader.situation import Situation
from flavorman._resolver import explain
from flavorman._resolver.judge import Verdict
from flavorman._resolver.resolution import rejection_of, resolution_of
from flavorman._store.cache.cache import Cache
from flavorman._store.fetcher import Fetcher
from flavorman._system import system

_Ready = tuple[Candidate, Recipe]

_COMPILERS_PATH = "LIBRARY_PATH"
_CAUSES = ("load-failed", "bad-binary")


def prepare(situation: Situation, download: bool = True, not_copies: Sequence[str] = ()) -> Prepared:
    return Preparation(situation, download, not_copies).run()


class Preparation:
    def __init__(self, situation: Situation, download: bool = True, not_copies: Sequence[str] = ()) -> None:
        self._situation, self._ask = situation, situation.ask
        self._fetcher = Fetcher(Cache(), download)
        self._search = Search(situation.offer.manifest)
        self._held = held_by_this_process()
        self._stems = library_stems(situation.offer.manifest)
        self._copies = _warm.copies_among(system.mapped_libraries(), self._stems)
        self._not_copies = {os.path.realpath(path) for path in not_copies}  # other engines with this file name
        self._warnings: list[tuple[str, str]] = []
        self._rejected = [asdict(rejection) for rejection in resolution_of(situation.outcome).rejected]
        self._shaped_by_failure = False
        self.candidate: Candidate | None = None

    def run(self) -> Prepared:
        try:
            candidate, recipe = self._loaded_copy() or self._override() or self._on_compilers_path() or self._build()
        except FlavormanError as error:
            warnings = [{"code": code, "message": message} for code, message in self._warnings]
            error._details = {"engine": self._ask.name, "rejected": self._rejected, "warnings": warnings}
            raise
        self.candidate = candidate
        recipe["warnings"] = self._warnings + recipe["warnings"] + self._about_its_package(recipe)
        recipe["rejected"] = json.dumps(self._rejected)
        if hook(self._situation.offer.hooks, "package_reads_variable", False) and recipe["source"] != PROCESS:
            recipe["exports"] = variables_for(self._ask, recipe)
        if self._shaped_by_failure:
            return Prepared(recipe, None)
        return Prepared(recipe, grounds_for(candidate, recipe, self._search.looked_at, self._copies))

    def _custom(self, hit: str, source: str) -> _Ready:
        return ready_custom(self._situation, hit, source, self._fetcher, self._held, self._search)

    def _loaded_copy(self) -> _Ready | None:
        path = next((path for path in self._copies if os.path.realpath(path) not in self._not_copies), None)
        if not path:
            return None
        ask, variable = self._ask, settings.override_variable(self._ask.name)
        try:
            ready = self._custom(path, PROCESS)
            unmet = unmet_wish(ready[1], ask.request, with_flavor=not ask.override)
        except FlavormanError as error:
            if error.code not in _CAUSES:
                raise
            unmet = f"it cannot be used. {error.message.rstrip('.')}"
        is_exported = is_the_override(path, settings.paths(variable))
        if (
            ask.override
            and not is_exported
            and not is_the_override(path, [self._search.in_entries(ask.override) or path + "?"])
        ):
            unmet = f"{variable} names another"
        if unmet:
            raise FlavormanError(
                "already-loaded",
                f"Another copy of {ask.name} is already loaded in this process ({path}), but {unmet}. A second "
                "copy could abort the process; call flavorman.load before anything else imports the engine.",
            )
        return ready

    def _override(self) -> _Ready | None:
        if not self._ask.override:
            return None
        variable = settings.override_variable(self._ask.name)
        hit = self._search.in_entries(self._ask.override)
        if not hit:
            told = [
                f"{entry} {'holds none' if os.path.exists(entry) else 'does not exist'}" for entry in self._ask.override
            ]
            raise FlavormanError(
                "bad-override",
                f"{variable} leads to no {words.join(self._stems, 'or')} library: {'; '.join(told)}. Set it to the "
                "library, its folder, a prefix with lib/, lib64/ or build/, or a wheel; or unset it.",
            )
        whose = f"{variable} names {hit}"
        try:
            ready = self._custom(hit, variable)
        except FlavormanError as error:
            if error.code not in _CAUSES:
                raise
            raise FlavormanError("bad-override", f"{whose}, which cannot be used. {error}") from None
        request = self._ask.request
        if unmet := unmet_wish(ready[1], request, with_flavor=False):
            version = as_version(ready[1]["version"])
            code = "bad-override" if version and request.bound_against(version) else "gpu-required"
            raise FlavormanError(code, f"{whose}, but {unmet}.")
        return ready

    def _on_compilers_path(self) -> _Ready | None:
        hit = None if self._ask.request.flavor else self._search.directly_in(settings.paths(_COMPILERS_PATH))
        if not hit or is_archive(hit):
            return None
        best = next(iter(self._situation.outcome.ranked), None)
        try:
            ready = self._custom(hit, _COMPILERS_PATH)
        except FlavormanError as error:
            if error.code not in (*_CAUSES, "unavailable"):
                raise
            self._shaped_by_failure = True
            unmet: str | None = f"it cannot be used. {error.message.rstrip('.')}"
        else:
            unmet = unmet_wish(ready[1], self._ask.request, with_flavor=False)
            if not unmet and best and len(ready[1]["gpus"]) < len(best.gpus):
                unmet = f"it covers fewer GPUs than {best.build}"
            if not unmet:
                return ready
        fix = (
            f"To insist on it, set {settings.override_variable(self._ask.name)}; "
            f"or take its folder off {_COMPILERS_PATH}."
        )
        self._warnings.append(("override-skipped", f"{hit}, on {_COMPILERS_PATH}, is passed over: {unmet}. {fix}"))
        return None

    def _build(self) -> _Ready:
        outcome = self._situation.outcome
        if not outcome.ranked:
            raise explain.failure(outcome)
        failures: list[tuple[Verdict, FlavormanError]] = []
        for verdict in outcome.ranked:
            try:
                ready = ready_build(self._situation, verdict, self._fetcher, self._held)
            except FlavormanError as error:
                if error.code not in ("load-failed", "unavailable", "cache-error"):
                    raise
                failures.append((verdict, error))
                code = "load-failed" if error.code == "load-failed" else "unavailable"
                self._rejected.append(asdict(rejection_of(verdict, [(code, error.message)])))
                continue
            if failures:
                self._shaped_by_failure = True
                used = (
                    f"{self._ask.name} {verdict.build} is used in place of a better build, "
                    "which the next start tries again."
                )
                self._warnings.append(("build-skipped", f"{used} {self._account(failures)}"))
            return ready
        raise FlavormanError(
            failures[0][1].code, f"No build of {self._ask.name} could be loaded. {self._account(failures)}"
        )

    def _account(self, failures: list[tuple[Verdict, FlavormanError]]) -> str:
        """The best build's failure in full, and that of others where it is of another kind."""
        first_of_kind = {error.code: (verdict, error) for verdict, error in reversed(failures)}
        shown = [
            failure for failure in failures if failure[1].code == "load-failed" or failure in first_of_kind.values()
        ][:3]
        told = [f"{verdict.build}: {error}" for verdict, error in shown]
        if rest := [verdict.build for verdict, error in failures if (verdict, error) not in shown]:
            told.append(f"{words.join(rest[:6])} failed too.")
        if self._fetcher.barred_by and "unavailable" in first_of_kind:
            told.append(self._fetch_advice(first_of_kind["unavailable"][0]))
        return " ".join(told)

    def _fetch_advice(self, verdict: Verdict) -> str:
        ask = self._ask
        command = ["flavorman", "fetch", f"{ask.name}=={verdict.build.version}", "--host", str(self._situation.host)]
        command += ["--flavor", verdict.build.flavor] if ask.request.flavor else []
        command += ["--manifest", ask.manifest] if ask.manifest else []
        cache = self._fetcher.cache.own or "a folder that FLAVORMAN_CACHE_DIR names"
        return (
            f"On a machine like this one that has a network and shares the cache ({cache}), run: {shlex.join(command)}"
        )

    def _about_its_package(self, recipe: Recipe) -> list[tuple[str, str]]:
        theirs, ours = self._situation.package_version, as_version(recipe["version"])
        reads_it = hook(self._situation.offer.hooks, "package_reads_variable", False)
        if not (theirs and ours and reads_it) or theirs.release == ours.release or recipe["source"] == PROCESS:
            return []
        name = self._ask.name
        return [
            (
                "package-mismatch",
                f"The installed {name} package is version {theirs}, and works only with its own library; "
                f"the one in use is {ours}. To import it, install {name}=={ours}.",
            )
        ]
