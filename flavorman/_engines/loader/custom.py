"""Makes a candidate of a custom build, or of a copy that is already loaded.

Such a library has no manifest entry, so its requirements are read from its bytes.
"""

import fnmatch
import os
import posixpath
from collections.abc import Iterable
from dataclasses import replace

from flavorman._engines.loader.candidate import Candidate, Entries, GpuUse, Headers
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.custom_search import is_archive, is_engines_library
from flavorman._engines.loader.package_version import version_of_package
from flavorman._engines.loader.source_trees import headers_near
from flavorman._engines.resolver import explain, fallbacks
from flavorman._ground.accelerators import registry
from flavorman._ground.base import recorded, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.binary.library import is_program, is_text, read_library
from flavorman._ground.fit.judge import (
    CPU,
    GPU_INCOMPATIBILITIES,
    Compatibility,
    CompatibilityChecker,
    accelerator_options,
)
from flavorman._ground.fit.supply import Supply
from flavorman._ground.libraries.survey import survey
from flavorman._ground.model.fit import Incompatibility
from flavorman._ground.model.manifest import Artifact, Build, CApi, Manifest, Runtime
from flavorman._ground.model.releases import as_version
from flavorman._ground.model.requirements import GpuCode, Need, Requirements
from flavorman._ground.store.archives.selection import is_library, matches
from flavorman._ground.store.cache.entry import Entry
from flavorman._ground.store.fetcher import Fetcher

CUSTOM = "custom"
PROCESS = "process"
UNKNOWN_VERSION = "unknown"


class CustomBuild(Candidate):
    """A candidate that is not in the manifest.

    The constructor raises `bad-binary` or `load-failed` with only the cause. The caller adds which library it was.
    """

    def __init__(self, found: str, source: str, context: LoadContext, fetcher: Fetcher | None) -> None:
        manifest = context.known_engine.manifest
        self._context, self._found = context, found
        if fetcher and source != PROCESS:
            recorded.stamp(found)
            fetcher.cache.require_intact(found)
        self._own_entry = _unpacked(found, context, fetcher) if fetcher and is_archive(found) else None
        self._path = _library_in(self._own_entry, manifest) if self._own_entry else found
        self.source, self.label, self.flavor, self.build = source, f"the custom {context.name}", CUSTOM, None
        self.apis = list(dict.fromkeys([manifest.api, *(build.api for build in manifest.builds)]))

        requirements, similar_build = _requirements_of(self._path, self._own_entry, context)
        self.similar_build, self.key = similar_build, found
        self.ways = accelerator_options(requirements)._replace(
            refused=context.ranked_builds.checker.machine.refusals.get(found, {})
        )
        self.checker, self.waivers = _checker_for(self._path, context), GPU_INCOMPATIBILITIES
        self.compatibility = self.checker.check(requirements, self.waivers, self.ways)
        if source == PROCESS:  # a library that is already loaded has found everything that it needs
            self.compatibility = replace(self.compatibility, supply=Supply(), incompatibilities=[])
        if wrong := [
            incompatibility
            for incompatibility in self.compatibility.incompatibilities
            if incompatibility.code in ("platform", "libc")
        ]:
            raise FlavormanError("load-failed", " ".join(map(str, wrong)))

    def artifacts(self, compatibility: Compatibility) -> list[Artifact]:
        # If a needed library is missing, nothing is fetched, and the trial decides whether the build loads.
        return [] if compatibility.supply.unmet else [*compatibility.supply.runtimes]

    def own_entry(self, entries: Entries) -> Entry | None:
        return self._own_entry

    def library(self, entries: Entries) -> str:
        return self._path

    def more_libraries(self, entries: Entries) -> list[str]:
        stems = {
            posixpath.basename(path).partition(".")[0]
            for path in (self.similar_build.more_libraries if self.similar_build else ())
        }
        patterns = tuple(f"{name}.*" for stem in stems for name in (stem, stem.removeprefix("lib")))
        return sorted(set(map(os.path.realpath, filter(is_library, plugins_beside(self._path, patterns)))))

    def programs(self, entries: Entries) -> list[str]:
        names = tuple(map(posixpath.basename, self.similar_build.programs if self.similar_build else ()))
        folder = os.path.dirname(os.path.realpath(self._path))
        places = [folder, os.path.join(os.path.dirname(folder), "bin")] if names else []
        paths = [
            os.path.join(place, name) for place in dict.fromkeys(places) for name in recorded.names_in(place, [""])
        ]
        return [path for path in paths if matches(path, names) and not is_library(path) and is_program(path)]

    def headers(self, api: CApi, entries: Entries) -> Headers:
        return headers_near(self._path, api)._replace(
            identity=self._own_entry.about["sha256"] if self._own_entry else ""
        )

    def version(self, reported: str | None) -> str:
        reported_version = as_version(reported) or version_of_package(self._found, self._context.known_engine.manifest)
        return str(reported_version or reported or UNKNOWN_VERSION)

    def api_for(self, version: str) -> CApi:
        """Returns the API of the newest published build that is no newer than this version, else of the oldest."""
        manifest, own = self._context.known_engine.manifest, as_version(version)
        oldest_first = sorted(manifest.builds, key=lambda build: build.version)
        if not oldest_first or (not own and manifest.api.has_declarations):
            return manifest.api
        if not own:
            return oldest_first[-1].api
        no_newer = [build for build in oldest_first if build.version.release <= own.release]
        nearest = no_newer[-1] if no_newer else oldest_first[0]
        return nearest.api.as_of(own)

    def gpu_use(self, compatibility: Compatibility) -> GpuUse:
        ranked_builds, gpus = self._context.ranked_builds, self._context.host.gpus
        whose = "that is already loaded" if self.source == PROCESS else f"from {self.source}"
        label = f"The {self._context.name} {whose} ({self._path})"
        about_libraries = fallbacks.library_warnings(label, compatibility, self.checker.machine)
        blockers = [
            incompatibility
            for incompatibility in compatibility.waived
            if incompatibility.code != "gpu-architecture" or not compatibility.covered
        ]
        if compatibility.covered and not blockers:
            unusable = {
                device.index: f"That is {device}. {explain.why_left_out(compatibility, device, ranked_builds)}"
                for device in gpus
                if device not in compatibility.covered
            }
            warnings = fallbacks.gpu_warnings(label, compatibility, ranked_builds) + about_libraries
            return GpuUse(
                compatibility.accelerator, [device.index for device in compatibility.covered], unusable, warnings
            )

        why = self._why_on_the_cpu(blockers)
        is_fallback = fallbacks.expects_a_gpu(ranked_builds) or compatibility.coverage or compatibility.refused
        warnings = [FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {why}")] if is_fallback else []
        return GpuUse(CPU, [], {gpu.index: f"That is {gpu}. {why}" for gpu in gpus}, warnings + about_libraries)

    def _why_on_the_cpu(self, blockers: list[Incompatibility]) -> str:
        name, ranked_builds = self._context.name, self._context.ranked_builds
        devices = ranked_builds.cards
        why = " ".join(map(str, blockers)) or "It is a CPU-only build."
        if better := next((judged for judged in ranked_builds.ranked if judged.covered), None):
            undo = f"Load {name} through flavorman first" if self.source == PROCESS else f"Unset {self.source}"
            return f"{why} {undo} to get {better.build}, which can use the GPU."
        if devices and not self.ways.refused and not any(incompatibility.fixes for incompatibility in blockers):
            return f"{why} {explain.build_your_own(ranked_builds, devices)}"
        return why if blockers else f"{why} {explain.why_no_gpu(ranked_builds)}"


def _unpacked(path: str, context: LoadContext, fetcher: Fetcher) -> Entry:
    """Unpacks the user's archive into the cache, and returns its entry."""
    from flavorman._ground.store.transfer import sha256_of_file

    recorded.stamp(path)
    try:
        size, sha256 = os.path.getsize(path), sha256_of_file(path)
    except OSError as error:
        raise FlavormanError("bad-binary", f"It cannot be read: {words.cause(error)}.") from None
    newest = _newest(list(context.known_engine.manifest.builds))
    archive = Runtime(
        provides=(),
        requirements=Requirements(platform="any"),
        file=os.path.basename(path),
        url=path,
        sha256=sha256,
        size=size,
        keep=(*newest.keep, *map(posixpath.basename, newest.programs)) if newest else (),
        ignore=newest.ignore if newest else (),
    )
    try:
        return fetcher.for_own_files().into_cache(context.name, archive.file, [archive])[archive]
    except FlavormanError as error:
        if error.code == "unavailable":
            raise FlavormanError("bad-binary", error.message) from None
        raise


def _library_in(own_entry: Entry, manifest: Manifest) -> str:
    """Returns the path of the engine's library in an unpacked archive."""
    members = sorted([*own_entry.files, *own_entry.links], key=len)
    if paths := [own_entry.path(member) for member in members if is_engines_library(member, manifest)]:
        return min(paths, key=is_text)
    raise FlavormanError("bad-binary", f"It holds no library of {manifest.name}.")


def _requirements_of(path: str, own_entry: Entry | None, context: LoadContext) -> tuple[Requirements, Build | None]:
    """Reads a library's requirements from its bytes.

    Also returns the most similar published build, which supplies what the bytes cannot show.
    """
    registration = context.known_engine.registration
    bundled = [own_entry.path(member) for member in own_entry.files if is_library(member)] if own_entry else []
    found = survey([path, *plugins_beside(path, registration.plugins)], bundled).requirements
    gpu_code = [registry.accelerator_of(code).rules.assume_toolkit(code, context.host) for code in found.gpu_code]
    builds = context.known_engine.manifest.builds
    similar_build = _newest([build for build in builds if not gpu_code or _shares_a_toolkit(build, gpu_code)])
    if not similar_build and registration.plugin_loader:
        similar_build = _newest(list(builds))
    on_demand = []
    if similar_build and gpu_code and registration.opens_libraries_on_demand:
        on_demand = _opened_on_demand(found, similar_build)
    # The library gets no requirement on the C++ library: its trial shows whether that will do, and it may bring its
    # own copy. Its programs have no trial, and conda's programs need a newer C++ library than their libraries do.
    helpers = []
    if registration.is_for_programs and similar_build and similar_build.programs:
        helpers = plugins_beside(path, (f"lib{context.name}*",))
    glibcxx = survey(list(filter(is_library, helpers))).glibcxx if helpers else None
    return found._replace(glibcxx=glibcxx, gpu_code=tuple(gpu_code), needs=(*found.needs, *on_demand)), similar_build


def plugins_beside(path: str, patterns: tuple[str, ...]) -> list[str]:
    """Lists the files that match these patterns, which are relative to the library's folder."""
    folder = os.path.dirname(os.path.realpath(path))
    plugins = []
    for pattern in patterns:
        subfolder, name_pattern = os.path.split(os.path.join(folder, pattern))
        names = fnmatch.filter(recorded.names_in(subfolder, starting=[""]), name_pattern)
        plugins += [os.path.join(subfolder, name) for name in names]
    return plugins


def _shares_a_toolkit(build: Build, gpu_code: list[GpuCode]) -> bool:
    def families(codes: Iterable[GpuCode]) -> set[str]:
        return {registry.accelerator_of(code).entries.flavor_family(code) for code in codes}

    return bool(families(build.requirements.gpu_code) & families(gpu_code))


def _opened_on_demand(found: Requirements, similar_build: Build) -> list[Need]:
    """Lists the GPU vendor's libraries that the published build needs and the custom build does not link to."""

    def stem(need: Need) -> str | None:
        owner = registry.owner_of(need.soname)
        return owner.libraries.stem(need.soname) if owner else None

    linked = set(map(stem, found.needs))
    needs = [need for need in similar_build.requirements.needs if registry.is_vendor_library(need.soname)]
    return [Need(need.soname) for need in needs if stem(need) not in linked]


def _newest(builds: list[Build]) -> Build | None:
    return max(builds, key=lambda build: (not build.version.is_prerelease, build.version), default=None)


def _checker_for(path: str, context: LoadContext) -> CompatibilityChecker:
    """Returns a checker that also knows the libraries in the folders of this library's RPATH or RUNPATH.

    Those folders are where the toolkit that built the library is, so the copies in them come first.
    """
    checker = context.ranked_builds.checker
    folders = [entry for entry in read_library(path).search_path if os.path.isabs(entry)]
    copies = [copy for each in registry.ACCELERATORS for copy in each.detector.find_libraries(folders, context.host)]
    return CompatibilityChecker(
        checker.machine._replace(more_copies=(*checker.machine.more_copies, *copies), download_limit=None),
        checker.runtimes,
    )
