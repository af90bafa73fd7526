"""Receives an artifact from one source, and hashes and inflates it as it arrives."""

import os
from collections.abc import Callable
from typing import NamedTuple

from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.archives.inflate import Written, inflate_early
from flavorman._ground.store.archives.selection import selection_of
from flavorman._ground.store.background import Background, lower_priority
from flavorman._ground.store.faults import WrongBytes
from flavorman._ground.store.transfer import Transfer, sha256_of
from flavorman._ground.store.transports.sources import Source, receive

_MOST_GROWTH = 20  # at most this many times an archive's size is inflated before its hash is known

# A callback that gets an archive's path once the archive is verified, while its libraries are still being inflated.
Meanwhile = Callable[[Artifact, str], None]


class Inflating(NamedTuple):
    """The callbacks for a download that is inflated as it arrives."""

    beat: Callable[[], None]  # called whenever the work makes progress
    meanwhile: Meanwhile | None  # only for an artifact that is fetched alone


def receive_verified(
    source: Source, artifact: Artifact, transfer: Transfer, inflating: Inflating | None
) -> dict[int, Written]:
    """Receives an artifact, and returns the members that were inflated as it arrived.

    Raises WrongBytes if its size or hash differs from the manifest's.
    """
    folder, budget, selection = os.path.dirname(transfer.path), _MOST_GROWTH * artifact.size, selection_of(artifact)
    early = Background(lambda: inflate_early(transfer, folder, selection, budget, inflating.beat) if inflating else {})
    if inflating and inflating.meanwhile and source.kind != "conda":
        lower_priority()  # yields to the inflating, which takes longest; this thread has no other artifact to fetch
    digest = Background(lambda: sha256_of(transfer))
    try:
        receive(source, artifact, transfer)
        transfer.end()
        _require_to_match(artifact, transfer.received, digest.result())
        if inflating and inflating.meanwhile and early.is_running:
            inflating.meanwhile(artifact, transfer.path)
    finally:
        transfer.end()
        digest.wait()
        early.wait()
    return early.result()


def _require_to_match(artifact: Artifact, size: int, sha256: str) -> None:
    if size != artifact.size:
        raise WrongBytes(f"it is {size} bytes long, and the manifest gives {artifact.size}")
    if sha256 != artifact.sha256:
        raise WrongBytes(
            f"its SHA-256 hash is {sha256}, and the manifest gives {artifact.sha256}; the file was damaged or replaced"
        )
