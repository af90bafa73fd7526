"""Binds a build's headers while its libraries are still being unpacked, so that the bindings are cached early."""

import os
from contextlib import suppress

from flavorman._engines.binding.bindings import bindings_for, c_source_of
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.paths import on_disk
from flavorman._ground.model.manifest import Artifact, Build
from flavorman._ground.store.archives.selection import selection_of
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.faults import Unavailable

_SMALLEST_WORTHWHILE_SIZE = 64 << 20


def bind_ahead(engine: str, cache: Cache, build: Artifact, archive: str) -> None:
    """Unpacks only the headers of a large wheel or zip file, and puts their bindings in the cache."""
    if not isinstance(build, Build) or build.size < _SMALLEST_WORTHWHILE_SIZE or not archive.endswith((".whl", ".zip")):
        return
    from flavorman._ground.store.archives.unpack import unpack

    # Any error here will happen again, and be reported, when the entry is unpacked or bound.
    with suppress(FlavormanError, Unavailable, ValueError), cache.workspace() as scratch:
        root = os.path.join(scratch, "headers")
        if build.api.headers:
            unpack(archive, root, selection_of(build)._replace(libraries=False))
        headers = list(filter(os.path.isfile, (on_disk(root, header) for header in build.api.headers)))
        bindings_for(engine, c_source_of(build.api.as_of(build.version), headers, build.sha256), cache)
