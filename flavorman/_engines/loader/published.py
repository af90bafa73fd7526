"""Makes a candidate of one of a manifest's builds."""

import os

from flavorman._engines.hooks.reading import own_hooks_of
from flavorman._engines.loader.candidate import Candidate, Entries, GpuUse, Headers
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.resolver import explain
from flavorman._engines.resolver.fallbacks import warnings_for
from flavorman._engines.resolver.resolve import JudgedBuild
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.binary.library import is_program
from flavorman._ground.fit.judge import Compatibility
from flavorman._ground.model.host import Device
from flavorman._ground.model.manifest import Artifact, Build, CApi
from flavorman._ground.model.releases import as_version
from flavorman._ground.store.archives.selection import matches
from flavorman._ground.store.cache.entry import Entry

CACHE = "cache"


class PublishedBuild(Candidate):
    """A candidate that is listed in the manifest, and is fetched into the cache."""

    build: Build

    def __init__(self, verdict: JudgedBuild, situation: LoadContext) -> None:
        self._outcome = situation.outcome
        self.build = self.key = verdict.build
        self.source, self.label, self.flavor = CACHE, f"{situation.name} {verdict.build}", verdict.build.flavor
        self.like, self.ways = verdict.build, self._outcome.ways_for(verdict.build)
        self.apis = [verdict.build.api.as_of(verdict.build.version)]
        self._hooks = situation.offer.registration.hooks
        self.judge, self.waivers, self.verdict = self._outcome.judge, self._outcome.waivers_for(verdict.build), verdict

    def artifacts(self, verdict: Compatibility) -> list[Artifact]:
        return [self.build, *verdict.supply.runtimes]

    def home(self, entries: Entries) -> Entry:
        return entries[self.build]

    def library(self, entries: Entries) -> str:
        return self.home(entries).path(self.build.library)

    def more_libraries(self, entries: Entries) -> list[str]:
        return list(map(self.home(entries).path, self.build.more_libraries))

    def programs(self, entries: Entries) -> list[str]:
        home = self.home(entries)
        named = [
            inner
            for inner in [*home.files, *home.links]
            if matches(inner, self.build.spellings_of(self.build.programs))
        ]
        return list(filter(is_program, map(home.path, named)))

    def headers(self, api: CApi, entries: Entries) -> Headers:
        paths = map(self.home(entries).path, self.build.spellings_of(api.headers))
        return Headers(list(filter(os.path.isfile, paths)), self.build.sha256)

    def version(self, reported: str | None) -> str:
        listed, own = self.build.version, as_version(reported)
        # An engine's own number has no room for the `b1` of 2.0.0b1.
        if not own or own in (listed, as_version(listed.base_version)):
            return str(listed)
        if bound := self._outcome.request.bound_against(own):
            raise FlavormanError("load-failed", f"It calls itself version {own}, which is outside {bound}.")
        return str(own)

    def api_for(self, version: str) -> CApi:
        return self.apis[0]

    def gpu_use(self, verdict: Compatibility) -> GpuUse:
        unusable = {
            device.index: f"That is {device}. {self._why_unusable(device, verdict)}"
            for device in self._outcome.host.gpus
            if device.index not in verdict.gpus
        }
        warnings = warnings_for(self.build, verdict, self._outcome)
        if not verdict.devices:
            slow_on_the_cpu = own_hooks_of(self._hooks).slow_on_the_cpu
            why = slow_on_the_cpu(self.build, self._outcome.host) if slow_on_the_cpu else None
            if why:
                warnings.append(FallbackWarning("slow-cpu-build", f"{self.label} is slow on the CPU: {why}"))
        return GpuUse(verdict.accelerator, verdict.devices, unusable, warnings)

    def _why_unusable(self, device: Device, verdict: Compatibility) -> str:
        if verdict.accelerator not in ("cuda", "cpu"):
            return f"This build is used through {verdict.accelerator}, which numbers its devices apart; see `devices`."
        if verdict.gpu_code:
            return explain.why_left_out(verdict, device, self._outcome)
        if flavor := self._outcome.request.flavor:
            return f"This is a CPU build, which {flavor.set_by} forces."
        return f"This is a CPU build. {explain.why_no_gpu(self._outcome)}"
