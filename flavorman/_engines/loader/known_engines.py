"""Finds the known engine for a request, from the engine's manifests or from a lock."""

import os
from dataclasses import replace
from typing import TypeVar

from flavorman._engines.catalogue.find import KnownEngine, find_engine, with_shipped_runtimes
from flavorman._engines.catalogue.registration import Registration
from flavorman._engines.model.request import Request
from flavorman._ground.base import documents, recorded
from flavorman._ground.base.cpp_library import glibcxx_of_release
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import CPP_LIBRARY, OF_CONDA_PROGRAMS
from flavorman._ground.base.urls import is_web_url, well_formed, without_secrets
from flavorman._ground.base.versions import older
from flavorman._ground.manifests.read import parse_manifest, read_manifest
from flavorman._ground.model.conda import subdir_of
from flavorman._ground.model.manifest import Artifact, Build, CApi, Manifest, Runtime
from flavorman._ground.model.requirements import Need

SomeArtifact = TypeVar("SomeArtifact", bound=Artifact)


def known_engine_for(request: Request, registration: Registration, download: bool = True) -> KnownEngine:
    """Returns the known engine for a request, including the runtimes that ship with flavorman."""
    return with_shipped_runtimes(known_engine_without_shipped_runtimes(request, registration, download))


def known_engine_without_shipped_runtimes(request: Request, registration: Registration, download: bool) -> KnownEngine:
    """Returns the known engine without the shipped runtimes, which take longer to read than most manifests."""
    known_engine = (
        _locked(request, registration, download) if request.lock else _unlocked(request, registration, download)
    )
    return (
        known_engine._replace(manifest=_as_programs_need_it(known_engine.manifest))
        if registration.is_for_programs
        else known_engine
    )


def manifest_at(location: str, default_api: CApi | None = None, download: bool = True) -> Manifest:
    """Reads the manifest at a path or a pinned URL."""
    if not is_web_url(location):
        return read_manifest(location, default_api)
    from flavorman._engines.sources.pinned_manifests import manifest_bytes

    location = well_formed(location)
    url = location.partition("#")[0]
    text = documents.decoded(manifest_bytes(location, download), url, "bad-manifest")
    return parse_manifest(text, without_secrets(url), default_api, url)


def _unlocked(request: Request, registration: Registration, download: bool) -> KnownEngine:
    return find_engine(request.name, registration, request.manifest, lambda path, api: manifest_at(path, api, download))


def _locked(request: Request, registration: Registration, download: bool) -> KnownEngine:
    from flavorman._engines.catalogue.lock import read_lock
    from flavorman._ground.store.cache.own_entries import entry_of_headers

    assert request.lock
    lock = read_lock(request.lock.value)
    if request.override and request.name not in lock:
        return _unlocked(request, registration, download)
    try:
        usual = _unlocked(request, registration, download=False)
    except FlavormanError:  # A lock is self-contained, except for the API of an engine that a package provides.
        if registration.manifest:
            raise
        usual = None
    headers = lock.headers(request.name)
    entry = entry_of_headers(request.name, headers) if headers else None
    own_api = usual.hooks_manifest.api if usual else None
    manifest = lock.manifest(request.name, own_api, entry.root if entry else None)
    manifest = manifest._replace(
        builds=tuple(_found_in_its_package(build, registration) for build in manifest.builds),
        runtimes=tuple(_found_in_its_package(runtime, registration) for runtime in manifest.runtimes),
        hides=usual.manifest if usual else None,
    )
    hooks_manifest = usual.hooks_manifest if usual and registration.manifest else manifest
    return KnownEngine(manifest, registration, hooks_manifest, headers_entry=entry.folder if entry else None)


def _found_in_its_package(artifact: SomeArtifact, registration: Registration) -> SomeArtifact:
    """Sets the URL of a locked artifact that is shipped inside an installed package to its path on this machine."""
    if not artifact.in_package:
        return artifact
    paths = (os.path.join(folder, *artifact.in_package.split("/")) for folder in registration.package_folders)
    return replace(artifact, url=next(filter(recorded.is_file, paths), None))


def runtimes_for_programs(build: Build, manifest: Manifest) -> list[Runtime]:
    """Lists the runtimes that a conda build's executables need in addition to those of its libraries.

    They may need a newer libstdc++ than the libraries do, and OpenSSL too.
    """
    if not build.programs or not build.channel:
        return []
    subdir = subdir_of(build.requirements.platform)
    offered = [runtime for runtime in manifest.runtimes if subdir_of(runtime.requirements.platform) == subdir]
    first_for = {soname: runtime for runtime in reversed(offered) for soname in runtime.sonames}
    return list(dict.fromkeys(first_for[name] for name in (CPP_LIBRARY, *OF_CONDA_PROGRAMS) if name in first_for))


def _as_programs_need_it(manifest: Manifest) -> Manifest:
    """Returns the manifest with each build's requirements raised to what its executables need."""

    def raised(build: Build) -> Build:
        needs, glibcxx = build.requirements.needs, build.requirements.glibcxx
        for runtime in runtimes_for_programs(build, manifest):
            needs += tuple(Need(soname) for soname in runtime.sonames if soname in OF_CONDA_PROGRAMS)
            if CPP_LIBRARY in runtime.sonames and older(glibcxx, glibcxx_of_release(runtime.version)):
                glibcxx = glibcxx_of_release(runtime.version)
        return replace(build, requirements=build.requirements._replace(needs=needs, glibcxx=glibcxx))

    return manifest._replace(builds=tuple(map(raised, manifest.builds)))
