"""Tells which artifacts are available to a machine that is limited to its caches, local files and mirrors."""

import json
import os

from flavorman._ground.base import log, recorded, settings, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.machine import AvailableArtifacts
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.cache.entry import id_of
from flavorman._ground.store.fetcher import limit_on_downloads

MIRROR_INDEX = "flavorman-mirror.json"


class ArtifactAvailability:
    """A view of which artifacts are available, valid for one start.

    It goes only by names and sizes. The bytes are verified when they are used.
    """

    def __init__(self, download: bool = True) -> None:
        self._cache = Cache()
        self._barred_by, self._allowed = limit_on_downloads(download)
        try:
            self._mirrors = settings.mirrors() if download else []
        except FlavormanError:  # a download will raise this error again, if one is needed
            self._barred_by, self._mirrors = None, []
        self._indexes: dict[str, dict[str, int] | None] = {}  # the sizes of each mirror's files, by the mirror's URL
        self._known: dict[Artifact, bool] = {}

    @property
    def download_limit(self) -> AvailableArtifacts | None:
        """Returns the limit on which artifacts this machine can get, or None if it may download from anywhere."""
        if not self._barred_by and not self._mirrors:
            return None
        usable = [mirror for mirror in self._mirrors if "://" not in mirror or not self._barred_by]
        if usable:
            why = f"is in neither the cache nor the mirror {words.join(map(_describe_mirror, usable), 'or')}"
        else:
            why = f"is not in the cache, and {self._barred_by}"
        return AvailableArtifacts(self.has, why, self._cache.own, usable[0] if usable else None)

    def has(self, artifact: Artifact) -> bool:
        if artifact not in self._known:
            with recorded.recording(None):
                self._known[artifact] = self._look_for(artifact)
        return self._known[artifact]

    def watch_if_missing(self, artifact: Artifact) -> None:
        """Makes the receipt invalid as soon as a missing artifact arrives in a cache or a folder."""
        if not self.has(artifact):
            has_just_come = self._look_for(artifact)  # unlike `has`, this call records each place where it looks
            if has_just_come:
                recorded.forbid_receipt()

    @property
    def has_asked_a_server(self) -> bool:
        return bool(self._indexes)

    def _look_for(self, artifact: Artifact) -> bool:
        caches = filter(None, [self._cache.own, *self._cache.shared])
        folders = [os.path.join(layout.part(cache, "entries"), id_of(artifact)) for cache in caches]
        if any(recorded.exists(os.path.join(folder, layout.INDEX)) for folder in folders):
            return True
        from flavorman._ground.store.transports.sources import allowed_sources, path_by_hash

        for source in allowed_sources(artifact, self._allowed):
            if source.kind == "file":
                is_there = _size_of(source.location) == artifact.size
            else:
                index = self._index_of(source.mirror) if source.mirror else None
                is_there = index is None or artifact.size in map(index.get, [artifact.file, path_by_hash(artifact)])
            if is_there:
                return True
        return False

    def _index_of(self, mirror: str) -> dict[str, int] | None:
        """Returns the size of each file in a mirror, or None if the mirror has no index and so may hold anything."""
        from flavorman._engines.sources.pinned_manifests import download_document
        from flavorman._ground.store.transports.sources import in_mirror

        if mirror not in self._indexes:
            try:
                index = download_document(in_mirror(mirror, MIRROR_INDEX).location, retries=False)
                self._indexes[mirror] = dict(json.loads(index)["sizes"])
            except (FlavormanError, ValueError, LookupError, TypeError, OSError) as error:
                log.info("the mirror %s does not say what it holds: %s", mirror, error)
                self._indexes[mirror] = None
        return self._indexes[mirror]


def _describe_mirror(mirror: str) -> str:
    return mirror if "://" in mirror or os.path.isdir(mirror) else f"{mirror} (there is no such folder)"


def _size_of(path: str) -> int | None:
    recorded.stamp(path)
    return os.path.getsize(path) if os.path.isfile(path) else None
