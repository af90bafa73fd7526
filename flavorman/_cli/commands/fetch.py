"""`flavorman fetch` downloads builds ahead of time, to the cache or to a mirror."""

import os
from argparse import Namespace
from functools import partial
from typing import Any

from flavorman._cli import screen
from flavorman._cli.flags import engines_and_flags
from flavorman._engines.loader.attempt import AttemptDepth
from flavorman._engines.loader.context import LoadContext, context_for_this_process
from flavorman._engines.loader.prefetch import WantedBuild, builds_of_lock, builds_to_fetch, version_for_all
from flavorman._ground.base import settings, stderr, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.host.detect import detect_platform
from flavorman._ground.host.profile import host_from
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.cache.entry import id_of
from flavorman._ground.store.fetcher import Fetcher

Judged = tuple[str, LoadContext, list[WantedBuild]]  # for one engine on one machine, by that machine's label


def run(arguments: Namespace) -> int:
    is_whole_lock = not (arguments.engines or arguments.host or arguments.flavor or arguments.require_gpu)
    arguments.engines = arguments.engines or _engines_of_the_lock(arguments)
    wanted_at = builds_of_lock if is_whole_lock else partial(builds_to_fetch, everything=arguments.all)
    hosts = {given or "this machine": host_from(given) if given else None for given in arguments.host or [None]}
    hosts = {"the lock": detect_platform()} if is_whole_lock else hosts
    mirror = arguments.to and os.path.abspath(os.path.expanduser(arguments.to))
    fetcher = Fetcher(Cache(), stderr.own_display())
    warnings: list[tuple[str, str]] = []
    judged: list[Judged] = []
    for name, flags in engines_and_flags(arguments):
        contexts = {label: context_for_this_process(name, flags=flags, host=host) for label, host in hosts.items()}
        for label, context in contexts.items():
            if mirror:  # A mirror is for other machines, so this machine's custom builds do not count.
                context = context.with_a_network()._replace(is_this_machine=False)
            wanted = wanted_at(context, AttemptDepth.JUDGE, fetcher)
            judged.append((label, context, wanted))
            for warning in wanted[0].warnings:
                warnings.append((warning.code, f"On {label}, {warning}" if arguments.host else warning.message))
        warnings += _about_versions(name, contexts)
    for code, message in warnings:
        screen.warn(code, message)

    artifacts = {_key(artifact): artifact for _, _, wanted in judged for each in wanted for artifact in each.artifacts}
    missing = {key for key, artifact in artifacts.items() if not _is_there(artifact, mirror, fetcher)}
    document: dict[str, Any] = {
        "builds": [],
        "files": [
            {"file": each.file, "size": each.size, "present": key not in missing} for key, each in artifacts.items()
        ],
        "download_size": sum(artifacts[key].size for key in missing),
    }
    if mirror and not arguments.dry_run:
        judged, about_the_mirror = _fill_mirror(mirror, judged, missing, fetcher)
        for warning in about_the_mirror:
            screen.warn(warning.code, warning.message)
            warnings.append((warning.code, warning.message))
    for label, context, wanted in judged:
        if not mirror and not arguments.dry_run:
            wanted = wanted_at(context, AttemptDepth.FETCH, fetcher)
        document["builds"] += [_as_json(each, context.name, label) for each in wanted]
    document["warnings"] = [{"code": code, "message": message} for code, message in warnings]
    if arguments.json:
        screen.emit(document)
    else:
        _show(document)
    return 0


def _engines_of_the_lock(arguments: Namespace) -> list[str]:
    from flavorman._engines.catalogue.lock import read_lock

    path = arguments.lock or settings.path("FLAVORMAN_LOCK")
    if not path:
        arguments.usage_error("name an engine, or a lock with --lock")
    return list(read_lock(os.path.abspath(str(path))).engines)


def _as_json(wanted: WantedBuild, engine: str, host: str) -> dict[str, Any]:
    return {
        "engine": engine,
        "host": host,
        "version": wanted.version,
        "flavor": wanted.flavor,
        "file": wanted.file,
        "runtimes": [runtime.file for runtime in wanted.runtimes],
        "path": wanted.path,
    }


def _is_there(artifact: Artifact, mirror: str | None, fetcher: Fetcher) -> bool:
    if not mirror:
        return fetcher.cache.find(id_of(artifact)) is not None
    from flavorman._engines.publish.mirror import Mirror

    return Mirror(mirror).holds(artifact)


def _key(artifact: Artifact) -> tuple[str, str]:
    """Returns what identifies a download. Its name is not enough, because two engines may use the same name."""
    return artifact.file, artifact.sha256


def _fill_mirror(
    folder: str, judged: list[Judged], missing: set[tuple[str, str]], fetcher: Fetcher
) -> tuple[list[Judged], list[FallbackWarning]]:
    """Downloads the builds to a mirror, and returns them with their paths there."""
    from flavorman._engines.publish.mirror import Mirror
    from flavorman._engines.publish.mirror_manifest import MirrorManifest

    mirror, filled, warnings = Mirror(folder), [], []
    try:
        try:
            for label, context, wanted in judged:
                for each in wanted:
                    lacking = [artifact for artifact in each.artifacts if _key(artifact) in missing]
                    mirror.add(f"{context.name} {each.version} {each.flavor}", lacking, fetcher)
                    missing.difference_update(map(_key, lacking))
                fetched = [artifact for each in wanted for artifact in each.artifacts]
                warnings += MirrorManifest(mirror, context.known_engine).save(fetched)
                filled.append(
                    (label, context, [each._replace(path=mirror.path_of(each.artifacts[0])) for each in wanted])
                )
        finally:  # What was downloaded is listed, even if the rest failed.
            if os.path.isdir(folder):
                mirror.write_index()
    except OSError as error:
        raise FlavormanError("cache-error", f"Cannot write to {folder}: {words.cause(error)}.") from None
    return filled, mirror.warnings + warnings


def _about_versions(name: str, contexts: dict[str, LoadContext]) -> list[tuple[str, str]]:
    if len(contexts) < 2:
        return []
    versions = {label: context.ranked_builds.ranked[0].build.version for label, context in contexts.items()}
    if len(set(versions.values())) < 2:
        return []
    each_one = words.join(f"{version} on {label}" for label, version in versions.items())
    common = version_for_all(list(contexts.values()))
    fix = (
        f"Version {common} suits them all: ask for '{name}=={common}'."
        if common
        else "No single version suits them all."
    )
    return [("versions-differ", f"These machines get different versions of {name}: {each_one}. {fix}")]


def _show(document: dict[str, Any]) -> None:
    for build in document["builds"]:
        runtimes = f" and {words.count(len(build['runtimes']), 'runtime')}" if build["runtimes"] else ""
        screen.heading(f"{build['engine']} {build['version']} {build['flavor']}{runtimes}, for {build['host']}")
        if build["path"]:
            screen.say(build["path"], "  ")
    if not any(build["path"] for build in document["builds"]):
        rows = [
            (words.size(file["size"]), "cached" if file["present"] else "fetch", words.short_file_name(file["file"]))
            for file in document["files"]
        ]
        screen.table((), rows)
        screen.say(f"{words.size(document['download_size'])} to download.")
