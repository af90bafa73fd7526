"""Validates a manifest, and holds it against those of its artifacts that are on this machine."""

import mmap
import os
import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._base.paths import on_disk
from flavorman._binding.bindings import about_unbound, c_source_of, compile_in_child
from flavorman._catalogue.find import headers_beside
from flavorman._catalogue.read import read_manifest
from flavorman._model.manifest import Artifact, Build, Manifest
from flavorman._publish.inspect import inspect_unpacked, unpacked
from flavorman._store.archives.selection import selection_of
from flavorman._store.transfer import sha256_of_file


class Checked(NamedTuple):
    manifest: Manifest
    verified: int  # artifacts that were at hand
    unbound: list[str]  # sentences on each build whose headers are bound in part


class _Fault(Exception):
    """A key of an entry, a colon, and what is wrong with it."""


def check_manifest(path: str) -> Checked:
    """Raises `bad-manifest` with every fault at once."""
    manifest = read_manifest(path)
    faults = []
    for declarations in dict.fromkeys(api.declarations for api in (manifest.api, *(b.api for b in manifest.builds))):
        try:
            compile_in_child(declarations, [], "")
        except ValueError as error:
            faults.append(f"api.declarations: {error}")
    entries: list[tuple[str, Artifact]] = [(f"build[{i}]", build) for i, build in enumerate(manifest.builds)]
    entries += [(f"runtime[{i}]", runtime) for i, runtime in enumerate(manifest.runtimes)]
    local = [(key, artifact) for key, artifact in entries if artifact.url and "://" not in artifact.url]
    unbound = []
    for key, artifact in local:
        try:
            if lacks := _verify(artifact):
                unbound.append(f"{key}, {artifact.file}: {lacks}")
        except _Fault as fault:
            faults.append(f"{key}.{fault}")
    faults += [
        f"{key}.url: only a wheel, or a package with a `channel`, can do without one"
        for key, a in entries
        if not a.url and not a.channel and not a.file.endswith(".whl")
    ]
    if faults:
        raise FlavormanError(
            "bad-manifest", "\n".join(f"{path}: {fault.rstrip('.')}.".replace("?.", "?") for fault in faults)
        )
    return Checked(manifest, len(local), unbound)


def _verify(artifact: Artifact) -> str | None:
    """Returns what the binding of its headers would lack."""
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
            if absent := [inner for inner in artifact.required_files if not os.path.isfile(on_disk(root, inner))]:
                raise _Fault(f"library: {artifact.file} holds no {words.join(absent)}")
            return (
                _verify_headers(artifact, root, content.files)
                if isinstance(artifact, Build) and artifact.api.headers
                else None
            )
    except OSError as error:
        raise _Fault(f"url: {path}: {words.cause(error)}") from None
    except FlavormanError as error:
        raise _Fault(f"file: {error}") from None


def _verify_headers(build: Build, root: str, files: Iterable[str]) -> str | None:
    """A manifest's headers need not be in each build. But one that is nearly there is a slip."""
    present = [header for header in build.api.headers if os.path.isfile(on_disk(root, header))]
    if not present and (beside := headers_beside(build.api)):
        return _bound_in_part(build, root, beside)
    others = {posixpath.basename(file).lower(): file for file in files if file not in present}
    for header in (header for header in build.api.headers if header not in present):
        near = words.nearest(posixpath.basename(header), others, words.NEARLY_THE_SAME)
        if near or not (present or build.api.declarations):
            hint = f". Did you mean '{others[near]}'?" if near else ""
            raise _Fault(f"api.headers: {build.file} holds no '{header}'{hint}")
    if not present:
        return f"It holds no {words.join(build.api.headers, 'or')}, so only the declarations are bound."
    return _bound_in_part(build, root, [on_disk(root, header) for header in present])


def _bound_in_part(build: Build, root: str, headers: list[str]) -> str | None:
    source = c_source_of(build.api, headers)
    try:
        bound = compile_in_child("", source.headers, source.named)
    except ValueError as error:
        raise _Fault(f"api.headers: {error}") from None
    return about_unbound(bound, _named_in(on_disk(root, build.library), bound.unbound))


def _named_in(library: str, names: Iterable[str]) -> set[str]:
    """Looks among its strings, as it may be for another system, and cannot be asked what it exports."""
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {name for name in names if content.find(name.encode() + b"\0") >= 0}
