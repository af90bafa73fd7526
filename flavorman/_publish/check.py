"""Validates a manifest, and holds it against those of its artifacts that are on this machine."""

import os
from typing import NamedTuple

from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._binding.bindings import compile_in_child
from flavorman._catalogue.read import read_manifest
from flavorman._model.manifest import Artifact, Manifest
from flavorman._publish.inspect import inspect_file
from flavorman._store.archives.selection import is_library
from flavorman._store.transfer import sha256_of_file


class Checked(NamedTuple):
    manifest: Manifest
    verified: int  # artifacts that were at hand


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
    faults += [f"{key}.{fault}" for key, artifact in local if (fault := _fault_of(artifact))]
    faults += [
        f"{key}.url: only a wheel can do without one" for key, a in entries if not a.url and not a.file.endswith(".whl")
    ]
    if faults:
        raise FlavormanError("bad-manifest", "\n".join(f"{path}: {fault.rstrip('.')}." for fault in faults))
    return Checked(manifest, len(local))


def _fault_of(artifact: Artifact) -> str | None:
    path = artifact.url or ""
    try:
        if (size := os.path.getsize(path)) != artifact.size:
            return f"size: {path} has {size} bytes, not {artifact.size}; run `flavorman manifest add` on it again"
        if (sha256 := sha256_of_file(path)) != artifact.sha256:
            return f"sha256: that of {path} is {sha256}; run `flavorman manifest add` on it again"
        libraries = inspect_file(path, artifact.ignore).libraries
    except OSError as error:
        return f"url: {path}: {words.cause(error)}"
    except FlavormanError as error:
        return f"file: {error}"
    absent = [inner for inner in artifact.required_files if is_library(inner) and inner not in libraries]
    return f"library: {artifact.file} holds no {words.join(absent)}" if absent else None
