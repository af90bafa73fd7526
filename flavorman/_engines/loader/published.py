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

    def __init__(self, judged: JudgedBuild, context: LoadContext) -> None:
        self._ranked_builds = context.ranked_builds
        self.build = self.key = judged.build
        self.source, self.label, self.flavor = CACHE, f"{context.name} {judged.build}", judged.build.flavor
        self.similar_build, self.ways = judged.build, self._ranked_builds.ways_for(judged.build)
        self.apis = [judged.build.api.as_of(judged.build.version)]
        self._hooks = context.known_engine.registration.hooks
        self.checker, self.waivers, self.compatibility = (
            self._ranked_builds.checker,
            self._ranked_builds.waivers_for(judged.build),
            judged,
        )

    def artifacts(self, compatibility: Compatibility) -> list[Artifact]:
        return [self.build, *compatibility.supply.runtimes]

    def own_entry(self, entries: Entries) -> Entry:
        return entries[self.build]

    def library(self, entries: Entries) -> str:
        return self.own_entry(entries).path(self.build.library)

    def more_libraries(self, entries: Entries) -> list[str]:
        return list(map(self.own_entry(entries).path, self.build.more_libraries))

    def programs(self, entries: Entries) -> list[str]:
        own_entry = self.own_entry(entries)
        named = [
            member
            for member in [*own_entry.files, *own_entry.links]
            if matches(member, self.build.spellings_of(self.build.programs))
        ]
        return list(filter(is_program, map(own_entry.path, named)))

    def headers(self, api: CApi, entries: Entries) -> Headers:
        paths = map(self.own_entry(entries).path, self.build.spellings_of(api.headers))
        return Headers(list(filter(os.path.isfile, paths)), self.build.sha256)

    def version(self, reported: str | None) -> str:
        listed, own = self.build.version, as_version(reported)
        # An engine's own number has no room for the `b1` of 2.0.0b1.
        if not own or own in (listed, as_version(listed.base_version)):
            return str(listed)
        if limit := self._ranked_builds.request.limit_excluding(own):
            raise FlavormanError("load-failed", f"It reports the version {own}, which is outside {limit}.")
        return str(own)

    def api_for(self, version: str) -> CApi:
        return self.apis[0]

    def gpu_use(self, compatibility: Compatibility) -> GpuUse:
        unusable = {
            device.index: f"That is {device}. {self._why_unusable(device, compatibility)}"
            for device in self._ranked_builds.host.gpus
            if device.index not in compatibility.gpus
        }
        warnings = warnings_for(self.build, compatibility, self._ranked_builds)
        if not compatibility.devices:
            slow_on_the_cpu = own_hooks_of(self._hooks).slow_on_the_cpu
            why = slow_on_the_cpu(self.build, self._ranked_builds.host) if slow_on_the_cpu else None
            if why:
                warnings.append(FallbackWarning("slow-cpu-build", f"{self.label} is slow on the CPU: {why}"))
        return GpuUse(compatibility.accelerator, compatibility.devices, unusable, warnings)

    def _why_unusable(self, device: Device, compatibility: Compatibility) -> str:
        if compatibility.accelerator not in ("cuda", "cpu"):
            accelerator = compatibility.accelerator
            return f"This build is used through {accelerator}, which has its own device numbers. See `devices`."
        if compatibility.gpu_code:
            return explain.why_left_out(compatibility, device, self._ranked_builds)
        if flavor := self._ranked_builds.request.flavor:
            return f"This is a CPU build, which {flavor.set_by} forces."
        return f"This is a CPU build. {explain.why_no_gpu(self._ranked_builds)}"
