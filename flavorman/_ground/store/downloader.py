"""Downloads artifacts in parallel, into the cache or into a mirror's folder."""

import os
import shutil
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from flavorman._ground.base import log, settings, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.model.manifest import Artifact, Build
from flavorman._ground.store.archives.inflate import Written
from flavorman._ground.store.archives.selection import selection_of
from flavorman._ground.store.archives.unpack import unpack
from flavorman._ground.store.background import Background
from flavorman._ground.store.cache import layout
from flavorman._ground.store.cache.cache import Cache, stage_entry
from flavorman._ground.store.cache.download_lock import download_lock
from flavorman._ground.store.cache.entry import Entry, id_of, read_entry
from flavorman._ground.store.cache.workspace import clear_abandoned, clear_own, workspace
from flavorman._ground.store.faults import Cancelled, SourceDown, Unavailable, WrongBytes
from flavorman._ground.store.progress import Progress
from flavorman._ground.store.transfer import Transfer
from flavorman._ground.store.transports.sources import (
    Allowed,
    Source,
    allowed_sources,
    in_mirror,
    path_by_hash,
    why_no_source,
)
from flavorman._ground.store.verify import Inflating, Meanwhile, receive_verified

T = TypeVar("T")

_MOST_PARALLEL = 8
_ROOM_PER_BYTE = 3  # the archive, and libraries that are about twice its size


class Downloader:
    """Downloads the artifacts for one start, and remembers for that long which servers are down."""

    def __init__(self, cache: Cache, display: Display, barred_by: str | None, allowed: Allowed) -> None:
        self.cache, self._display, self._barred_by, self._allowed = cache, display, barred_by, allowed
        self._down: dict[str, str] = {}
        self._failed: dict[str, FlavormanError] = {}

    def into_cache(
        self, engine: str, label: str, artifacts: Sequence[Artifact], meanwhile: Meanwhile | None
    ) -> dict[Artifact, Entry]:
        """Downloads, verifies and unpacks the artifacts, and returns their cache entries."""
        self._require_sources(artifacts)
        remote = [each for each in artifacts if any(source.kind != "file" for source in self._sources(each))]
        require_within_limit(label, sum(artifact.size for artifact in remote))
        self.cache.require_room(_ROOM_PER_BYTE * sum(artifact.size for artifact in artifacts))
        meanwhile = meanwhile if len(artifacts) == 1 else None  # with several artifacts, no processor is idle
        return self._in_parallel(label, artifacts, partial(self._one_into_cache, engine, meanwhile))

    def into_folder(
        self, label: str, artifacts: Sequence[Artifact], folder: str, put: Callable[[Artifact, str], None]
    ) -> None:
        """Downloads and verifies the artifacts, and passes the path of each to `put`.

        The file is on the same file system as `folder`, and is removed when `put` returns.
        """

        def one(artifact: Artifact, on_progress: Callable[[int], None], cancel: threading.Event) -> None:
            with workspace(folder, hidden=True) as scratch:
                path, _ = self._from_any_source(artifact, scratch, on_progress, cancel)
                put(artifact, path)

        self._require_sources(artifacts)
        clear_abandoned(folder)
        self._in_parallel(label, artifacts, one)

    def _sources(self, artifact: Artifact) -> list[Source]:
        return allowed_sources(artifact, self._allowed)

    def _require_sources(self, artifacts: Sequence[Artifact]) -> None:
        for artifact in artifacts:
            if artifact.sha256 in self._failed:
                raise self._failed[artifact.sha256]
            if not self._sources(artifact):
                why = self._barred_by or why_no_source(artifact)
                raise FlavormanError("unavailable", f"{artifact.file} is not in the cache, and {why}.")

    def _in_parallel(
        self,
        label: str,
        artifacts: Sequence[Artifact],
        work: Callable[[Artifact, Callable[[int], None], threading.Event], T],
    ) -> dict[Artifact, T]:
        """Runs `work` on each artifact in threads, the largest first. The first failure cancels the others."""
        progress, cancel = Progress(label, artifacts, self._display), threading.Event()
        waiting = iter(sorted(artifacts, key=lambda artifact: -artifact.size))
        done: dict[Artifact, T] = {}

        def work_through() -> None:
            try:
                for artifact in waiting:
                    if not cancel.is_set():
                        done[artifact] = work(artifact, partial(progress.update, artifact), cancel)
            except Cancelled:
                pass
            except BaseException:
                cancel.set()
                raise

        workers: list[Background[None]] = []
        try:
            workers += (Background(work_through) for _ in artifacts[:_MOST_PARALLEL])
            for worker in workers:
                worker.result()
        except KeyboardInterrupt:
            cancel.set()
            clear_own()
            raise
        finally:
            cancel.set()
            for worker in workers:
                worker.wait(0.5)  # time to clean up; a stalled worker is left behind
            progress.close()
        return done

    def _one_into_cache(
        self,
        engine: str,
        meanwhile: Meanwhile | None,
        artifact: Artifact,
        on_progress: Callable[[int], None],
        cancel: threading.Event,
    ) -> Entry:
        entry_id = id_of(artifact)
        published = os.path.join(self.cache.part("entries"), entry_id)
        was_there = os.path.exists(published)
        lock = os.path.join(self.cache.part("locks"), entry_id)
        with download_lock(lock, lambda: not was_there and bool(read_entry(published)), cancel) as beat:
            if entry := self.cache.find(entry_id):
                return entry

            def on_received(received: int) -> None:
                beat()
                on_progress(received)

            with self.cache.workspace() as scratch:
                archive, early = self._from_any_source(
                    artifact, scratch, on_received, cancel, Inflating(beat, meanwhile)
                )
                staged = os.path.join(scratch, "entry")
                root = os.path.join(staged, layout.FILES)
                try:
                    content = unpack(archive, root, selection_of(artifact), early, beat)
                except Unavailable as fault:
                    raise self._record_failure(artifact, f"{artifact.file} cannot be used: {fault}.") from None
                log.info("unpacked %s", artifact.file)
                stage_entry(staged, _about(engine, artifact), content)
                return self.cache.publish(staged, entry_id)

    def _from_any_source(
        self,
        artifact: Artifact,
        scratch: str,
        on_progress: Callable[[int], None],
        cancel: threading.Event,
        inflating: Inflating | None = None,
    ) -> tuple[str, dict[int, Written]]:
        """Tries each source in turn. Returns the verified archive's path, and the members inflated as it arrived."""
        faults = []
        guesses: list[Source] = []  # the places where a mirror would have the file if another file had taken its name
        sources = self._sources(artifact)
        for position, source in enumerate(sources):  # the list may grow during the loop
            if source.server in self._down:
                faults.append(f"from {source}: {self._down[source.server]}")
                continue
            on_progress(0)
            folder = os.path.join(scratch, "download")
            os.mkdir(folder)
            log.info("fetching %s from %s", artifact.file, source)
            transfer = Transfer(os.path.join(folder, artifact.file), artifact.size, on_progress, cancel)
            try:
                return transfer.path, receive_verified(source, artifact, transfer, inflating)
            except Unavailable as fault:
                log.info("no %s from %s: %s", artifact.file, source, fault)
                shutil.rmtree(folder)
                if isinstance(fault, SourceDown):
                    self._down[source.server] = str(fault)
                # pip's file is read as it grows, so if pip restarted, the bytes are a mix of two downloads. Try once
                # more.
                if isinstance(fault, WrongBytes) and source.kind == "pip" and sources.count(source) == 1:
                    sources.append(source)
                if isinstance(fault, WrongBytes) and source.kind == "web" and source.mirror and source not in guesses:
                    guesses.append(in_mirror(source.mirror, path_by_hash(artifact)))
                    sources.insert(position + 1, guesses[-1])
                if source not in guesses:
                    faults.append(f"from {source}: {fault}")
        raise self._record_failure(artifact, f"Cannot get {artifact.file} {'; nor '.join(dict.fromkeys(faults))}.")

    def _record_failure(self, artifact: Artifact, message: str) -> FlavormanError:
        return self._failed.setdefault(artifact.sha256, FlavormanError("unavailable", message))


def require_within_limit(label: str, size: int) -> None:
    """Raises `unavailable` if a download of this size exceeds FLAVORMAN_MAX_DOWNLOAD."""
    limit = settings.max_download()
    if limit is not None and size > limit:
        as_given = settings.text("FLAVORMAN_MAX_DOWNLOAD")
        raise FlavormanError(
            "unavailable",
            f"{label} needs a download of {words.size(size)}, more than FLAVORMAN_MAX_DOWNLOAD={as_given} allows. "
            "Raise that, or run `flavorman fetch` without it.",
        )


def _about(engine: str, artifact: Artifact) -> dict[str, str]:
    about = {
        "kind": "runtime" if artifact.required_files else "custom",
        "engine": engine,
        "file": artifact.file,
        "sha256": artifact.sha256,
    }
    if isinstance(artifact, Build):
        about |= {"kind": "build", "version": str(artifact.version), "flavor": artifact.flavor}
    return about
