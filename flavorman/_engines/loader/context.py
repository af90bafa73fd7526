"""Gathers everything that a load decides from: the request, the manifest, the machine and the ranked builds."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from flavorman._engines.catalogue.find import KnownEngine, with_shipped_runtimes
from flavorman._engines.catalogue.registration import Registration, registration_of
from flavorman._engines.loader.custom_search import find_directly_in, library_stems
from flavorman._engines.loader.known_engines import known_engine_without_shipped_runtimes
from flavorman._engines.loader.request import request_for
from flavorman._engines.model.options import NO_OPTIONS, Options
from flavorman._engines.model.request import Request, parse_version_limit
from flavorman._engines.resolver.resolve import RankedBuilds, resolve
from flavorman._engines.sources.availability import ArtifactAvailability
from flavorman._ground.accelerators import registry
from flavorman._ground.base import log, recorded, settings, system_libraries
from flavorman._ground.host.detect import Detection, detect_machine
from flavorman._ground.host.loaded import LoadedLibraries
from flavorman._ground.host.process import this_process
from flavorman._ground.model.host import GivenHost, Host
from flavorman._ground.model.machine import NO_REFUSALS, Machine, Refusals
from flavorman._ground.model.manifest import Build, Manifest
from flavorman._ground.model.process import ProcessState
from flavorman._ground.model.releases import as_version


class LoadContext(NamedTuple):
    """One request for one engine on one machine, with the manifest's builds ranked for it."""

    request: Request
    known_engine: KnownEngine
    process: ProcessState
    detection: Detection
    ranked_builds: RankedBuilds
    is_this_machine: bool
    availability: ArtifactAvailability | None = None  # None if the choice ignores which artifacts are available

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def host(self) -> Host:
        return self.detection.host

    def with_a_network(self) -> "LoadContext":
        """Returns this context with the builds ranked as if every artifact could be downloaded."""
        return self._replace(ranked_builds=self.ranked_builds.with_a_network or self.ranked_builds)


def context_for_this_process(
    name: str,
    arguments: Options = NO_OPTIONS,
    flags: Options = NO_OPTIONS,
    host: GivenHost = None,
    for_its_package: bool = False,
) -> LoadContext:
    """Builds the context for a request in this process, with no helper."""
    request, process = request_for(name, arguments, flags), this_process()
    return assess(request, registration_of(request.name, process.import_folders, for_its_package), process, host)


def assess(
    request: Request, registration: Registration, process: ProcessState, host: GivenHost = None, download: bool = True
) -> LoadContext:
    """Finds the engine's manifest, detects the machine unless `host` is given, and ranks the builds."""
    known_engine = known_engine_without_shipped_runtimes(request, registration, download)
    manifests = [known_engine.manifest, *([known_engine.manifest.hides] if known_engine.manifest.hides else [])]
    # A custom build may be for any accelerator, and need any library.
    is_custom = _may_be_custom(request, known_engine.manifest, process)
    with_libraries = is_custom or any(_may_use_libraries(build) for each in manifests for build in each.builds)
    known_engine = with_shipped_runtimes(known_engine) if with_libraries else known_engine
    if host is not None:
        from flavorman._ground.host.profile import host_from

        return context_of(request, known_engine, process, Detection(host_from(host)))._replace(is_this_machine=False)
    accelerators = (known_engine.manifest.accelerators or {"cuda"}) | manifests[-1].accelerators
    detection = detect_for([known_engine], process, None if is_custom else accelerators, with_libraries)
    return context_of(request, known_engine, process, detection, ArtifactAvailability(download))


def detect_for(
    known_engines: Iterable[KnownEngine],
    process: ProcessState,
    only: set[str] | None = None,
    with_libraries: bool = True,
) -> Detection:
    """Detects this machine, and looks on it for each library that these engines' runtimes could supply."""
    sonames = {soname for known_engine in known_engines for soname in known_engine.manifest.supplied}
    return detect_machine(process, sorted(name for name in sonames if not registry.kind_of(name)), with_libraries, only)


def _may_be_custom(request: Request, manifest: Manifest, process: ProcessState) -> bool:
    """Returns whether a library from outside the manifest may be used: one that is loaded, or that a variable names."""
    loaded = LoadedLibraries(process.mapped).starting_with(f"{stem}." for stem in library_stems(manifest))
    return bool(loaded or request.override or find_directly_in(settings.paths("LIBRARY_PATH"), manifest))


def _may_use_libraries(build: Build) -> bool:
    """Returns whether an accelerator's libraries can matter to a build.

    If they matter to no build, a start neither reads nor watches them.
    """
    beyond_the_systems = [need for need in build.requirements.needs if not system_libraries.how_to_get(need.soname)]
    return bool(beyond_the_systems) or "rocm" in build.accelerators  # ROCm's rules look at rocBLAS


def context_of(
    request: Request,
    known_engine: KnownEngine,
    process: ProcessState,
    detection: Detection,
    availability: ArtifactAvailability | None = None,
    refusals: Refusals = NO_REFUSALS,
) -> LoadContext:
    """Ranks an engine's builds for a machine that has already been detected, and returns the context."""
    host, manifest = detection.host, known_engine.manifest
    machine = detection.machine()._replace(
        loaded_copy=partial(detection.loaded.copy_of, host=host, runtimes=manifest.runtimes),
        more_copies=tuple(detection.loaded.neighbours(host, manifest.runtimes)) if detection.with_libraries else (),
        prefers_runtimes=manifest.is_lock,
        chosen=tuple(device for device in detection.chosen if device.api in manifest.accelerators),
        refusals=refusals,
    )
    ranked_builds = _rank_builds(machine, known_engine, request)
    if availability and not request.override:
        ranked_builds = _rank_available(ranked_builds, known_engine, availability)
    log.info("%s on %s: in rank, %s", request.name, host, [str(judged.build) for judged in ranked_builds.ranked])
    return LoadContext(
        request, known_engine, process, detection, ranked_builds, is_this_machine=True, availability=availability
    )


def _rank_builds(machine: Machine, known_engine: KnownEngine, request: Request) -> RankedBuilds:
    """Ranks the builds. If the version of the engine's installed Python package can run, only that version counts."""
    ranked_builds = resolve(machine, known_engine.manifest, request)
    if package := as_version(known_engine.registration.package_version):
        limit = parse_version_limit(package.public, f"the installed {request.name} package")
        matching_it = resolve(
            machine, known_engine.manifest, request._replace(version_limits=(*request.version_limits, limit))
        )
        return matching_it if matching_it.ranked else ranked_builds
    return ranked_builds


def _rank_available(
    unrestricted: RankedBuilds, known_engine: KnownEngine, availability: ArtifactAvailability
) -> RankedBuilds:
    """Ranks the builds again among those that the machine can get, if it cannot get the best build."""
    limit = availability.download_limit
    if not limit or not unrestricted.ranked or all(map(availability.has, unrestricted.ranked[0].artifacts)):
        return unrestricted
    machine = unrestricted.checker.machine._replace(download_limit=limit)
    limited = _rank_builds(machine, known_engine, unrestricted.request)
    chosen = limited.ranked[0] if limited.ranked else None
    for judged in unrestricted.ranked:
        for artifact in judged.artifacts:
            availability.watch_if_missing(artifact)
        if chosen and judged.build is chosen.build:
            break
    if availability.has_asked_a_server:  # a receipt cannot watch a server's files
        recorded.forbid_portable_receipt()
        best = unrestricted.ranked[0]
        if chosen and (chosen.tier, len(chosen.covered)) < (best.tier, len(best.covered)):
            recorded.forbid_receipt()
    return limited._replace(with_a_network=unrestricted)
