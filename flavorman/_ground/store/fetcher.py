"""Returns artifacts from the caches, and downloads those that the caches lack."""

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
    """Returns the setting that forbids the network, if any does, and which sources are still allowed."""
    is_offline = settings.offline()
    if not download:
        return ("FLAVORMAN_OFFLINE is set" if is_offline else "download=False"), "none"
    return ("FLAVORMAN_OFFLINE is set", "files") if is_offline else (None, "any")


class Fetcher:
    """Fetches the artifacts for one start."""

    def __init__(self, cache: Cache, display: Display, download: bool = True) -> None:
        self.cache, self._display = cache, display
        self.barred_by, self._allowed = limit_on_downloads(download)

    def for_own_files(self) -> "Fetcher":
        """Returns a fetcher for archives that the user has named, which uses no mirror and shows no progress."""
        fetcher = Fetcher(self.cache, Display(lambda text: None, None))
        fetcher._allowed = "own file"
        return fetcher

    def into_cache(
        self, engine: str, label: str, artifacts: Sequence[Artifact], meanwhile: "Meanwhile | None" = None
    ) -> dict[Artifact, Entry]:
        """Returns a cache entry for each artifact, and downloads those that are missing."""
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
