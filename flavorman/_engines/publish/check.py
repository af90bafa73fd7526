"""Implements `manifest check`, which validates a manifest and compares it with its artifacts on this machine."""

import os
import posixpath
from typing import NamedTuple

from flavorman._engines.binding.bindings import compile_in_child
from flavorman._engines.publish.build_contents import BuildContents
from flavorman._engines.publish.inspect import inspect_unpacked, unpacked
from flavorman._engines.publish.new_entries import inherited_api
from flavorman._engines.sources.availability import MIRROR_INDEX
from flavorman._ground.base import words
from flavorman._ground.base.documents import read_text
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.paths import on_disk
from flavorman._ground.manifests.read import parse_manifest
from flavorman._ground.model.manifest import Artifact, Build, Manifest
from flavorman._ground.store.archives.selection import selection_of
from flavorman._ground.store.transfer import sha256_of_file


class ManifestCheck(NamedTuple):
    """The result of checking a manifest that has no faults."""

    manifest: Manifest
    verified: int  # the number of artifacts that were on this machine
    unbound: list[str]  # sentences on each build that is bound in part, or not at all


class _Fault(Exception):
    """A fault in one entry. Its text is the key, a colon, and what is wrong with the key's value."""


def check_manifest(path: str) -> ManifestCheck:
    """Checks the manifest at a path. Raises `bad-manifest` with all of its faults at once."""
    text = read_text(path, "bad-manifest")
    manifest = parse_manifest(text, path, inherited_api(parse_manifest(text, path).name, path))
    faults = []
    for declarations in dict.fromkeys(api.declarations for api in (manifest.api, *(b.api for b in manifest.builds))):
        try:
            compile_in_child(declarations, [], "")
        except ValueError as error:
            faults.append(f"api.declarations: {error}")
    entries: list[tuple[str, Artifact]] = [(f"build[{i}]", build) for i, build in enumerate(manifest.builds)]
    entries += [(f"runtime[{i}]", runtime) for i, runtime in enumerate(manifest.runtimes)]
    local = [(key, artifact) for key, artifact in entries if artifact.url and "://" not in artifact.url]
    if os.path.exists(os.path.join(os.path.dirname(path), MIRROR_INDEX)):  # a mirror's manifest also lists absent files
        local = [(key, artifact) for key, artifact in local if os.path.exists(artifact.url or "")]
    unbound = []
    for key, artifact in local:
        try:
            if lacks := _verify(artifact):
                unbound.append(f"{key}, {artifact.file}: {lacks}")
        except _Fault as fault:
            faults.append(f"{key}.{fault}")
    on_this_machine = {artifact for _, artifact in local}
    if bare := [build for build in manifest.builds if build not in on_this_machine and not build.api.has_declarations]:
        unbound.append(
            f"No function could be called in {words.join(bare[:6])}: [api] has no `headers` or `declarations`."
        )
    faults += [
        f"{key}.url: only a wheel, or a package with a `channel`, can do without one"
        for key, artifact in entries
        if not artifact.url and not artifact.channel and not artifact.file.endswith(".whl")
    ]
    if faults:
        raise FlavormanError(
            "bad-manifest", "\n".join(f"{path}: {fault.rstrip('.')}.".replace("?.", "?") for fault in faults)
        )
    return ManifestCheck(manifest, len(local), unbound)


def _verify(artifact: Artifact) -> str | None:
    """Checks an entry against its local file, and raises _Fault if they differ.

    Returns a description of what would not be bound, if anything.
    """
    path = artifact.url or ""
    try:
        if (size := os.path.getsize(path)) != artifact.size:
            raise _Fault(
                f"size: {path} has {size} bytes, not {artifact.size}; run `flavorman manifest add` on it again"
            )
        if (sha256 := sha256_of_file(path)) != artifact.sha256:
            raise _Fault(f"sha256: that of {path} is {sha256}; run `flavorman manifest add` on it again")
        with unpacked(path, selection_of(artifact)) as (root, content):
            inspect_unpacked(root, content, artifact.library if isinstance(artifact, Build) else None)
            if absent := [member for member in artifact.required_files if not os.path.isfile(on_disk(root, member))]:
                raise _Fault(f"library: {artifact.file} holds no {words.join(absent)}")
            files = [*content.files, *content.links]
            return _verify_api(artifact, root, files) if isinstance(artifact, Build) else None
    except OSError as error:
        raise _Fault(f"url: {path}: {words.cause(error)}") from None
    except FlavormanError as error:
        raise _Fault(f"file: {error}") from None


def _verify_api(build: Build, root: str, files: list[str]) -> str | None:
    contents = BuildContents(build, root, files)
    if contents.own_headers or not contents.headers:
        _refuse_misnamed_headers(build, contents.own_headers, files)
    try:
        if missing := contents.missing_functions():
            raise _Fault(f"library: it lacks {words.join(missing[:8])}, which the manifest declares")
        return contents.about_what_is_not_bound()
    except ValueError as error:
        if not contents.headers:  # faults in the declarations are reported once, and not for each build
            return None
        raise _Fault(f"api.headers: {error}") from None


def _refuse_misnamed_headers(build: Build, present: list[str], files: list[str]) -> None:
    """Raises _Fault for a header that is probably named wrongly.

    A manifest's headers need not be in every build. But a missing header is a mistake if a file has nearly its name, or
    if there would be nothing else to bind.
    """
    others = {posixpath.basename(file).lower(): file for file in files if file not in present}
    for header in build.api.headers:
        if not set(build.spellings_of((header,))).intersection(present):
            near = words.nearest(posixpath.basename(header), others, words.NEARLY_THE_SAME)
            if near or not (present or build.api.declarations):
                hint = f". Did you mean '{others[near]}'?" if near else ""
                raise _Fault(f"api.headers: {build.file} holds no '{header}'{hint}")
