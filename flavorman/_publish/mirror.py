"""Fills a folder that serves as a mirror, as it is or behind any static web server."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from flavorman._base import words
from flavorman._base.documents import read_text
from flavorman._base.errors import FlavormanError
from flavorman._base.saving import save_file
from flavorman._base.urls import is_web_url, without_secrets
from flavorman._catalogue.find import all_headers_beside, shipped_runtimes
from flavorman._catalogue.write import keys_of_entry, manifest_text
from flavorman._model.manifest import Api, Artifact, FutureEntry, Manifest
from flavorman._store.fetcher import Fetcher
from flavorman._store.transfer import sha256_of_file


def is_in_mirror(artifact: Artifact, folder: str) -> bool:
    path = os.path.join(folder, artifact.file)
    return os.path.isfile(path) and os.path.getsize(path) == artifact.size and sha256_of_file(path) == artifact.sha256


def fill_mirror(folder: str, manifest: Manifest, label: str, missing: Sequence[Artifact], fetcher: Fetcher) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
        if missing:
            fetcher.into_folder(label, missing, folder)
        destination = os.path.join(folder, f"{manifest.name}.toml")
        is_the_source = os.path.exists(destination) and os.path.exists(manifest.path)
        if manifest.is_lock or (is_the_source and os.path.samefile(destination, manifest.path)):
            return  # the lock, or that file, is all that is needed beside it
        is_a_file = manifest.is_one_file and not is_web_url(manifest.path)
        save_file(destination, _with_local_urls(manifest.path) if is_a_file else _flattened(manifest))
        _copy_headers(manifest.api, folder)
    except OSError as error:
        raise FlavormanError("cache-error", f"Cannot write to {folder}: {words.cause(error)}.") from None


def _with_local_urls(path: str) -> str:
    """Builds that the mirror lacks stay listed: without them, a fall back to the CPU would be silent."""
    document = tomlkit.parse(read_text(path, "bad-manifest"))
    for entry in (*document.get("build", ()), *document.get("runtime", ())):
        if "file" in entry:  # one that requires a later flavorman may have none
            entry["url"] = str(entry["file"])
        if isinstance(channel := entry.get("channel"), str) and without_secrets(channel) != channel:
            entry["channel"] = without_secrets(channel)
    return tomlkit.dumps(document)


def _flattened(manifest: Manifest) -> str:
    """Its layers and updates are not on the machines that use the mirror."""

    def entries(artifacts: Iterable[Artifact], future: Iterable[FutureEntry]) -> list[dict[str, Any]]:
        known = [keys_of_entry(artifact, manifest.api, artifact.file) for artifact in artifacts]
        return known + [entry.keys | ({"url": entry.file} if entry.file else {}) for entry in future]

    own_runtimes = [runtime for runtime in manifest.runtimes if runtime not in shipped_runtimes().runtimes]
    builds, runtimes = entries(manifest.builds, manifest.future_builds), entries(own_runtimes, manifest.future_runtimes)
    return manifest_text(manifest, builds, runtimes)


def _copy_headers(api: Api, folder: str) -> None:
    for inner, path in all_headers_beside(api).items():
        if not Path(path).is_relative_to(folder):
            Path(folder, inner).parent.mkdir(parents=True, exist_ok=True)
            save_file(os.path.join(folder, inner), Path(path).read_bytes())
