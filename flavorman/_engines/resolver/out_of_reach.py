"""Describes a better build that a machine with no network cannot get, and says how to bring it there."""

import os

from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds
from flavorman._ground.base import words
from flavorman._ground.model.manifest import Build


def what_is_lacking(best: JudgedBuild, ranked_builds: RankedBuilds) -> str:
    """Names the first file of a build that this machine cannot get, and says how to fetch it."""
    limit = ranked_builds.checker.machine.download_limit
    assert limit
    lacking = next(artifact for artifact in best.artifacts if not limit.has(artifact))
    return f"{lacking.file} {limit.why_not}. {how_to_fetch(best.build, ranked_builds, limit.cache, limit.mirror)}"


def better_build(ranked_builds: RankedBuilds, devices_in_use: int = 0) -> str | None:
    """Returns a message if the best build would use more GPUs than are in use, but is not available."""
    best = ranked_builds.with_a_network.ranked[0] if ranked_builds.with_a_network else None
    if not best or len(best.covered) <= devices_in_use:
        return None
    return f"{best.build} would use {words.join(best.covered)}, but {what_is_lacking(best, ranked_builds)}"


def how_to_fetch(build: Build, ranked_builds: RankedBuilds, cache: str | None, mirror: str | None = None) -> str:
    """Returns a sentence with the `flavorman fetch` command to run on a machine that has a network."""
    request = ranked_builds.request
    command = ["flavorman", "fetch", f"{request.name}=={build.version}", "--host", str(ranked_builds.host)]
    command += ["--flavor", build.flavor] if request.flavor else []
    command += ["--manifest", request.manifest] if request.manifest else []
    command += ["--lock", request.lock.value] if request.lock else []
    if mirror:
        if not request.manifest and not request.lock and os.path.dirname(ranked_builds.manifest.path) == mirror:
            command += ["--manifest", "THE_PUBLISHERS_MANIFEST"]  # the mirror's manifest names no other source
        command += ["--to", "THE_MIRRORS_FOLDER" if "://" in mirror else mirror]
        return f"On a machine like this one that has a network and no FLAVORMAN_MIRROR, run: {words.command(command)}"
    cache = cache or "a folder that FLAVORMAN_CACHE_DIR names"
    return (
        f"On a machine like this one that has a network and shares the cache ({cache}), run: {words.command(command)}"
    )
