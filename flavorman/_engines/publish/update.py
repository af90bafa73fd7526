"""Implements `update`, which adds an engine's newest release from the user's index to the catalogue in the cache."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flavorman._engines.catalogue.find import KnownEngine
from flavorman._engines.catalogue.updates import folder_of
from flavorman._engines.catalogue.write import toml_text
from flavorman._engines.loader.attempt import AttemptDepth, attempt
from flavorman._engines.loader.context import context_of, detect_for
from flavorman._engines.loader.published import PublishedBuild
from flavorman._engines.model.request import Request, Setting, parse_version_limit
from flavorman._engines.publish import releases
from flavorman._engines.publish.carry_over import Keys, build_entry, nearest_build
from flavorman._engines.publish.new_runtimes import runtimes_for
from flavorman._engines.publish.releases import PublishedFile
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._ground.fit.judge import CPU
from flavorman._ground.fit.platform_rules import is_for_this_platform, platform_name
from flavorman._ground.host.process import this_process
from flavorman._ground.manifests.read import parse_manifest
from flavorman._ground.model.host import Host
from flavorman._ground.model.manifest import Build, Manifest
from flavorman._ground.store.downloader import require_within_limit
from flavorman._ground.store.faults import Unavailable
from flavorman._ground.store.fetcher import Fetcher


class Update:
    """One update of one engine, for one platform."""

    def __init__(
        self, request: Request, known_engine: KnownEngine, host: Host, fetcher: Fetcher, say: Callable[[str], None]
    ) -> None:
        self._request, self._known_engine, self._host, self._fetcher, self._say = (
            request,
            known_engine,
            host,
            fetcher,
            say,
        )
        self._manifest, self._name = known_engine.manifest, request.name
        self._here = [build for build in self._manifest.builds if is_for_this_platform(build.requirements, host)]
        self._folder = ""
        self.version = ""  # the newest version that the index has
        self.warnings: list[FallbackWarning] = []

    def run(self) -> list[Build]:
        """Runs the update, and returns the builds that it added. Nothing is added unless all of them could be read."""
        with self._fetcher.cache.workspace() as self._folder:
            try:
                new = [release for release in self._newest() if not self._is_known(release)]
                text = self._entries_of(new) if new else ""
            except Unavailable as fault:
                raise FlavormanError("unavailable", f"Cannot update {self._name} from the index: {fault}.") from None
            if not text:
                return []
            added = parse_manifest(text, self._manifest.path, self._manifest.api)
            self._keep_downloads(added)
            self._require_its_api(added)
            self._publish(text)
        return list(added.builds)

    def _newest(self) -> list[PublishedFile]:
        """Returns the files of the newest release that meets the request, from every package that has it."""
        request, found, others = self._request, [], set()
        for package in self._manifest.packages:
            try:
                for listed in releases.listings(package, self._host, self._manifest.builds, self._folder):
                    others |= {each.version for each in listed}
                    fitting = [each for each in listed if not request.limit_excluding(each.version)]
                    fitting = [
                        each for each in fitting if request.names_a_prerelease() or not each.version.is_prerelease
                    ]
                    found += fitting
                    if fitting:
                        break
            except Unavailable as fault:
                # An engine that also has wheels can do without its conda packages.
                if "::" not in package or all("::" in each for each in self._manifest.packages):
                    raise
                self.warnings.append(FallbackWarning("release-skipped", f"{package} was skipped: {fault}."))
        if not found:
            wanted = f" that meets {words.join(request.version_limits)}" if request.version_limits else ""
            offered = f" Its newest are {words.join(sorted(others, reverse=True)[:6])}." if others else ""
            where = platform_name(self._host.os, self._host.arch)
            packages = words.join(self._manifest.packages, "or")
            raise FlavormanError("no-build", f"The index has no release of {packages} for {where}{wanted}.{offered}")
        newest = max(release.version for release in found)
        self.version = str(newest)
        return [release for release in found if release.version == newest]

    def _is_known(self, release: PublishedFile) -> bool:
        return any(
            (build.package, build.version) == (release.package, release.version)
            and (not release.file or releases.variant_of(build.file) == releases.variant_of(release.file))
            for build in self._here
        )

    def _entries_of(self, new: list[PublishedFile]) -> str:
        """Downloads these files, and returns the text of a manifest with their builds and runtimes."""
        nearest = {release: nearest_build(release, self._here) for release in new}
        sizes = [release.size or (similar.size if similar else 0) for release, similar in nearest.items()]
        self._announce(f"{words.count(len(new), 'build')} of {self._name} {self.version}", sum(sizes), all(sizes))
        builds: list[Keys] = []
        runtimes: list[Keys] = []
        for release, similar in nearest.items():
            path = releases.download(release, self._host, self._folder)
            so_far = self._manifest.over(parse_manifest(self._text([], runtimes), self._manifest.path))
            try:
                entry, linked = build_entry(
                    path, release, similar or self._from_elsewhere(release), so_far, self._folder
                )
            except FlavormanError as error:
                if error.code != "bad-binary":
                    raise
                raise FlavormanError("bad-binary", f"{self._name} {self.version} is not added. {error}") from None
            builds.append(entry)
            runtimes += linked + runtimes_for(entry, so_far, self._host, self._download_runtime, self._folder)
        has_cpu_build = any(not each.accelerators and str(each.version) == self.version for each in self._here)
        if has_cpu_build or not all(parse_manifest(self._text([each], []), "").accelerators for each in builds):
            builds = [{key: value for key, value in entry.items() if key != "cpu"} for entry in builds]
        return self._text(builds, runtimes)

    def _from_elsewhere(self, release: PublishedFile) -> Build | None:
        """Returns the nearest build for another platform, with only the keys that carry over to this one.

        Such a build shows which files to leave out and which variables to set, but not what the files are called.
        """
        similar = nearest_build(release, self._manifest.builds)
        if not similar:
            return None
        is_laid_out_alike = similar.channel and release.channel  # all builds of a conda package have the same layout
        carried = ("keep", "env", "env_append", "cuda", *(["programs"] if is_laid_out_alike else []))
        keys = {key: value for key, value in similar.keys.items() if key in carried}
        return replace(similar, keys=keys, requirements=similar.requirements._replace(needs=()))

    def _download_runtime(self, release: PublishedFile, size: int | None) -> str:
        self._announce(f"{release.package} {release.version}, which it needs", size or 0, bool(size))
        return releases.download(release, self._host, self._folder)

    def _announce(self, what: str, size: int, is_known: bool) -> None:
        """Checks a download against the size limit, and tells the user about it."""
        require_within_limit(f"The update of {self._name}", size)
        # pip reports a size only once it downloads, so a wheel's size is estimated from the nearest release.
        self._say(f"downloading {what} ({f'about {words.size(size)}' if is_known else 'size unknown'})")

    def _text(self, builds: list[Keys], runtimes: list[Keys]) -> str:
        keys = {"schema": 1, "name": self._name, "build": builds, "runtime": runtimes}
        return toml_text({key: value for key, value in keys.items() if value})

    def _keep_downloads(self, added: Manifest) -> None:
        """Unpacks the downloaded files into the cache, so that a load need not download them again."""
        paths = {path.name: str(path) for path in Path(self._folder).rglob("*") if path.is_file()}
        artifacts = [replace(each, url=paths[each.file]) for each in (*added.builds, *added.runtimes)]
        self._fetcher.for_own_files().into_cache(self._name, f"{self._name} {self.version}", artifacts)

    def _require_its_api(self, added: Manifest) -> None:
        """Runs the trial of a new build that works on this machine's CPU, and raises `load-failed` if it fails.

        The other builds are tried by `load`, which skips any that fails.
        """
        manifest = added.over(self._manifest)._replace(api=self._manifest.api)
        known_engine, process = self._known_engine._replace(manifest=manifest), this_process()
        known_engine = known_engine._replace(registration=known_engine.registration._replace(package_version=None))
        request = Request(self._name, (parse_version_limit(f"==={self.version}", "update"),), Setting(CPU, "update"))
        context = context_of(request, known_engine, process, detect_for([known_engine], process, only=set()))
        judged = next((each for each in context.ranked_builds.ranked if each.build in added.builds), None)
        try:
            if judged:
                attempt(PublishedBuild(judged, context), context, AttemptDepth.TRY, self._fetcher)
        except FlavormanError as error:
            if error.code == "load-failed":
                raise FlavormanError(
                    "load-failed",
                    f"{self._name} {self.version} was not added, because it failed to load in a test process. {error} "
                    "If its C API has changed, it needs a newer manifest; the releases that were listed are still "
                    "used.",
                ) from None
            self.warnings.append(
                FallbackWarning("build-skipped", f"{self._name} {self.version} was not tested. {error}")
            )

    def _publish(self, text: str) -> None:
        folder = folder_of(self._fetcher.cache.own or "", self._name)
        os.makedirs(folder, exist_ok=True)
        save_file(os.path.join(folder, f"{self.version}-{hashlib.sha256(text.encode()).hexdigest()[:16]}.toml"), text)
