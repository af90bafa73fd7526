"""Reads the runtimes that flavorman ships, which serve every engine and package."""

from functools import cache

from flavorman._ground.manifests.read import read_manifest
from flavorman._ground.manifests.shipped import SHIPPED_RUNTIMES
from flavorman._ground.model.manifest import Manifest


@cache
def shipped_runtimes() -> Manifest:
    """Returns the shipped manifest of runtimes.

    Caching it hides no read from a receipt. A helper serves one start, so only a process that writes no receipt ever
    calls this twice.
    """
    return read_manifest(SHIPPED_RUNTIMES)
