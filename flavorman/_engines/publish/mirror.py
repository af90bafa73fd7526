"""Fills a folder that serves as a mirror, directly or behind any static web server. No file in it is ever lost."""

import glob
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from flavorman._engines.sources.availability import MIRROR_INDEX
from flavorman._ground.base.documents import SCHEMA
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.base.saving import save_file
from flavorman._ground.manifests.values import ARCHIVE_ENDINGS
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.fetcher import Fetcher
from flavorman._ground.store.transfer import sha256_of_file
from flavorman._ground.store.transports.sources import BY_HASH, path_by_hash

SomeArtifact = TypeVar("SomeArtifact", bound=Artifact)


class Mirror:
    """A mirror's folder. An artifact is stored under its own name, or under its hash if that name was taken."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.warnings: list[FallbackWarning] = []

    def url_of(self, artifact: Artifact) -> str:
        """Returns the path at which an artifact is or would be, relative to the mirror's folder."""
        return path_by_hash(artifact) if Path(self.folder, path_by_hash(artifact)).exists() else artifact.file

    def path_of(self, artifact: Artifact) -> str:
        return str(Path(self.folder, self.url_of(artifact)))

    def holds(self, artifact: Artifact) -> bool:
        path = self.path_of(artifact)
        is_of_its_size = os.path.isfile(path) and os.path.getsize(path) == artifact.size
        return is_of_its_size and sha256_of_file(path) == artifact.sha256

    def add(self, label: str, artifacts: Sequence[Artifact], fetcher: Fetcher) -> None:
        os.makedirs(self.folder, exist_ok=True)
        if artifacts:
            fetcher.into_folder(label, artifacts, self.folder, self._put)

    def under_another_name(self, artifact: SomeArtifact) -> SomeArtifact:
        """Copies an artifact in the mirror to a second name, since one manifest cannot have two files of one name."""
        file = f"{artifact.sha256[:12]}-{artifact.file}"
        renamed = replace(artifact, file=file, keys=artifact.keys | {"file": file})
        if not self.holds(renamed):
            draft = os.path.join(self.folder, f".flavorman-{os.urandom(4).hex()}.tmp")
            try:
                self._put(renamed, shutil.copyfile(self.path_of(artifact), draft))
            finally:
                Path(draft).unlink(missing_ok=True)
        return renamed

    def write_index(self) -> None:
        """Writes the list of the mirror's files, for machines that reach it over HTTP and so cannot list them."""

        def listing() -> str:
            paths = [*os.listdir(self.folder), *glob.glob(f"{BY_HASH}/*/*", root_dir=self.folder)]
            archives = [Path(self.folder, path) for path in sorted(paths) if path.lower().endswith(ARCHIVE_ENDINGS)]
            sizes = {
                each.relative_to(self.folder).as_posix(): each.stat().st_size for each in archives if each.is_file()
            }
            return json.dumps({"schema": SCHEMA, "sizes": sizes}, indent=1) + "\n"

        save_file(os.path.join(self.folder, MIRROR_INDEX), listing)

    def _put(self, artifact: Artifact, download: str) -> None:
        """Stores a download under its own name if that is free or holds a damaged copy, or else under its hash."""
        named = os.path.join(self.folder, artifact.file)
        if self._is_a_damaged_copy(artifact):
            aside = path_by_hash(replace(artifact, sha256=sha256_of_file(named)))
            self._move(named, aside)
            message = f"{named} was not the file that the mirror's manifest lists, so it has been moved to {aside}."
            self.warnings.append(FallbackWarning("files-differ", message))
        with suppress(OSError):
            os.link(download, named)  # unlike a rename, a link fails if another run has just taken the name
        if not os.path.lexists(named):  # the file system has no hard links
            os.replace(download, named)
        elif not (os.path.isfile(named) and os.path.samefile(download, named)) or not self.holds(artifact):
            self._move(download, path_by_hash(artifact))

    def _is_a_damaged_copy(self, artifact: Artifact) -> bool:
        """Returns whether the file under this artifact's name is a damaged copy of it.

        That is so if a manifest in the mirror lists the artifact's hash, and none lists the hash of the file.
        """
        named = Path(self.folder, artifact.file)
        if not named.is_file() or self.url_of(artifact) != artifact.file:
            return False
        listed = b"".join(path.read_bytes().lower() for path in Path(self.folder).glob("*.toml") if path.is_file())
        return artifact.sha256.encode() in listed and sha256_of_file(str(named)).encode() not in listed

    def _move(self, path: str, inner: str) -> None:
        Path(self.folder, inner).parent.mkdir(parents=True, exist_ok=True)
        os.replace(path, Path(self.folder, inner))
