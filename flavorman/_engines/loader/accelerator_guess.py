"""Guesses which drivers a start will need to query, before the engine's manifest has been parsed."""

import os
from contextlib import suppress

from flavorman._ground.base import recorded, settings
from flavorman._ground.manifests.shipped import SHIPPED

_MOST_READ = 1 << 20


def guess_accelerators(engine: str, *more_manifests: object) -> list[str]:
    """Lists the accelerators that the engine's manifests seem to have builds for, by a plain text search.

    No other accelerator's driver is started early.
    """
    from flavorman._ground.host.ahead import FIRST_PROBE_REQUESTS

    text = b""
    with recorded.recording(None), suppress(OSError):
        paths = [os.path.join(folder, f"{engine}.toml") for folder in (SHIPPED, *settings.manifest_folders())]
        paths += [path for path in more_manifests if isinstance(path, str)]
        text = b"".join(recorded.read_bytes(path, _MOST_READ) for path in dict.fromkeys(paths))
    return [name for name in FIRST_PROBE_REQUESTS if f"\n{name} =".encode() in text]
