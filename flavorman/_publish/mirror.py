"""Fills a folder that serves as a mirror, as it is or behind any static web server."""

import os
from collections.abc import Sequence

import tomlkit

from flavorman._base import words
from flavorman._base.documents import read_text
from flavorman._base.errors import FlavormanError
from flavorman._model.manifest import Artifact, Manifest
from flavorman._publish.saving import save_text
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
        if not (os.path.exists(destination) and os.path.samefile(destination, manifest.path)):
            save_text(destination, _with_local_urls(manifest.path))
    except OSError as error:
        raise FlavormanError("cache-error", f"Cannot write to {folder}: {words.cause(error)}.") from None


def _with_local_urls(path: str) -> str:
    """Builds that the mirror lacks stay listed: without them, a fall back to the CPU would be silent."""
    document = tomlkit.parse(read_text(path, "bad-manifest"))
    for entry in (*document.get("build", ()), *document.get("runtime", ())):
        if "file" in entry:  # one that requires a later flavorman may have none
            entry["url"] = str(entry["file"])
    return tomlkit.dumps(document)
