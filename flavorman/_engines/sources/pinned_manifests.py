"""Downloads and caches manifests that are given by URL.

A manifest names native code and sets variables, so its URL must include its hash. It is cached under that hash.
"""

import hashlib
import os
import re
import tempfile
import threading
from contextlib import suppress

from flavorman._ground.base import documents, settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import save_file
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.faults import Unavailable
from flavorman._ground.store.transfer import Transfer

_PART = "manifests"


def manifest_bytes(location: str, download: bool) -> bytes:
    """Returns the verified content of the manifest at `URL#sha256=HASH`, from a cache if possible."""
    url, _, fragment = location.partition("#")
    if settings.offline():
        barred_by = "FLAVORMAN_OFFLINE is set"
    elif not download:
        barred_by = "download=False"
    else:
        barred_by = None
    if not re.fullmatch(r"sha256=[0-9a-f]{64}", fragment.lower()):
        raise _unpinned(url, barred_by)
    digest, cache = fragment.lower().removeprefix("sha256="), Cache()
    for folder in filter(None, [cache.own, *cache.shared]):
        with suppress(FlavormanError):
            data = documents.read_bytes(os.path.join(layout.part(folder, _PART), f"{digest}.toml"), "bad-manifest")
            if _sha256(data) == digest:
                return data
    if barred_by:
        raise FlavormanError("unavailable", f"The manifest {url} is not in the cache, and {barred_by}.")
    data = download_document(url)
    if _sha256(data) != digest:
        raise FlavormanError(
            "bad-manifest",
            f"{url} has the SHA-256 {_sha256(data)}, not the one that it is pinned to. It has changed, or "
            "the server is not to be trusted; ask its publisher for the right hash.",
        )
    with suppress(FlavormanError, OSError):  # a cache that cannot be written only costs time
        os.makedirs(cache.part(_PART), exist_ok=True)
        save_file(os.path.join(cache.part(_PART), f"{digest}.toml"), data)
    return data


def _unpinned(url: str, barred_by: str | None) -> FlavormanError:
    """Returns the error for a URL with no hash. If the file can be downloaded, the message gives the pinned URL."""
    rule = "A manifest decides which native code is run, so its URL must end in #sha256= and its hash."
    try:
        if barred_by:
            raise FlavormanError("unavailable", f"The hash cannot be computed now, because {barred_by}.")
        line = f"{url}#sha256={_sha256(download_document(url))}"
    except FlavormanError as error:
        return FlavormanError("bad-manifest", f"{rule} {error}")
    return FlavormanError("bad-manifest", f"{rule} If you trust what is there now, give {line}")


def download_document(url: str, retries: bool = True) -> bytes:
    from flavorman._ground.store.transports.web import download

    with tempfile.TemporaryDirectory(prefix="flavorman-") as folder:
        path = os.path.join(folder, "manifest")
        try:
            transfer = Transfer(path, documents.LARGEST_DOCUMENT, lambda done: None, threading.Event())
            download(url, transfer, at_most=True, retries=retries)
        except Unavailable as fault:
            raise FlavormanError("unavailable", f"Cannot get the manifest {url}: {fault}.") from None
        with open(path, "rb") as file:
            return file.read()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
