"""Gives artifacts from the caches, and has those that they lack downloaded."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import Cache, mark
from flavorman._ground.store.cache.entry import Entry, id_of

if TYPE_CHECKING:
    from flavorman._ground.store.downloader import Downloader
    from flavorman._ground.store.transports.sources import Allowed
    from flavorman._ground.store.verify import Meanwhile


def limit_on_downloads(download: bool) -> "tuple[str | None, Allowed]":
    """Returns what bars the network, if anything does, and which sources are left."""
    if not download:
        return "FLAVORMAN_OFFLINE is set" if settings.offline() else "download=False", "none"
    return ("FLAVORMAN_OFFLINE is set", "files") if settings.offline() else (None, "any")


class Fetcher:
    """Serves one start."""

    def __init__(self, cache: Cache, display: Display, download: bool = True) -> None:
        self.cache, self._display = cache, display
        self.barred_by, self._allowed = limit_on_downloads(download)

    def for_own_files(self) -> "Fetcher":
        fetcher = Fetcher(self.cache, Display(lambda text: None, None))
        fetcher._allowed = "own file"
        return fetcher

    def into_cache(
        self, engine: str, label: str, artifacts: Sequence[Artifact], meanwhile: "Meanwhile | None" = None
    ) -> dict[Artifact, Entry]:
        entries = {artifact: entry for artifact in artifacts if (entry := self.cache.find(id_of(artifact)))}
        if missing := [artifact for artifact in artifacts if artifact not in entries]:
            entries |= self._downloader.into_cache(engine, label, missing, meanwhile)
        for artifact, entry in entries.items():
            if entry.about["engine"] != engine and self.cache.is_own(entry):
                mark(entry.folder, layout.USER + engine)
            for inner in artifact.required_files:
                if not os.path.isfile(entry.path(inner)):
                    near = words.suggestion(inner, entry.files)
                    raise FlavormanError(
                        "unavailable", f"{artifact.file} holds no '{inner}', which the manifest names.{near}"
                    )
        return entries

    def into_folder(
        self, label: str, artifacts: Sequence[Artifact], folder: str, put: Callable[[Artifact, str], None]
    ) -> None:
        self._downloader.into_folder(label, artifacts, folder, put)

    @cached_property
    def _downloader(self) -> "Downloader":
        from flavorman._ground.store.downloader import Downloader

        return Downloader(self.cache, self._display, self.barred_by, self._allowed)
