import os
from argparse import Namespace
from functools import partial
from typing import Any

from flavorman._base import settings, stderr, words
from flavorman._cli import screen
from flavorman._cli.flags import engines_and_flags
from flavorman._host.detect import detect_platform
from flavorman._host.profile import host_from
from flavorman._loader.attempt import Stage
from flavorman._loader.prefetch import Wanted, all_of_a_lock, version_for_all, wanted_for
from flavorman._loader.situation import Situation, assess_here
from flavorman._model.manifest import Artifact
from flavorman._store.cache.cache import Cache
from flavorman._store.cache.entry import id_of
from flavorman._store.fetcher import Fetcher


def run(arguments: Namespace) -> int:
    is_whole_lock = not (arguments.engines or arguments.host or arguments.flavor or arguments.require_gpu)
    arguments.engines = arguments.engines or _engines_of_the_lock(arguments)
    wanted_at = all_of_a_lock if is_whole_lock else partial(wanted_for, everything=arguments.all)
    hosts = {given or "this machine": host_from(given) if given else None for given in arguments.host or [None]}
    hosts = {"the lock": detect_platform()} if is_whole_lock else hosts
    mirror = arguments.to and os.path.abspath(os.path.expanduser(arguments.to))
    fetcher = Fetcher(Cache(), stderr.own_display())
    warnings: list[tuple[str, str]] = []
    judged: list[tuple[str, Situation, list[Wanted]]] = []
    for name, flags in engines_and_flags(arguments):
        situations = {label: assess_here(name, flags=flags, host=host) for label, host in hosts.items()}
        for label, situation in situations.items():
            if mirror:  # it is for other machines, which this one's overrides say nothing of
                situation = situation._replace(is_this_machine=False)
            wanted = wanted_at(situation, Stage.JUDGE, fetcher)
            judged.append((label, situation, wanted))
            for warning in wanted[0].warnings:
                warnings.append((warning.code, f"On {label}, {warning}" if arguments.host else warning.message))
        warnings += _about_versions(name, situations)
    for code, message in warnings:
        screen.warn(code, message)

    artifacts = {artifact.file: artifact for _, _, wanted in judged for each in wanted for artifact in each.artifacts}
    missing = {file for file, artifact in artifacts.items() if not _is_there(artifact, mirror, fetcher)}
    document: dict[str, Any] = {
        "builds": [],
        "files": [{"file": file, "size": a.size, "present": file not in missing} for file, a in artifacts.items()],
        "download_size": sum(artifacts[file].size for file in missing),
        "warnings": [{"code": code, "message": message} for code, message in warnings],
    }
    for label, situation, wanted in judged:
        if mirror and not arguments.dry_run:
            wanted = [_into_mirror(situation, each, mirror, missing, fetcher) for each in wanted]
        elif not arguments.dry_run:
            wanted = wanted_at(situation, Stage.FETCH, fetcher)
        document["builds"] += [_as_json(each, situation.name, label) for each in wanted]
    if arguments.json:
        screen.emit(document)
    else:
        _show(document)
    return 0


def _engines_of_the_lock(arguments: Namespace) -> list[str]:
    from flavorman._catalogue.lock import Lock

    path = arguments.lock or settings.path("FLAVORMAN_LOCK")
    if not path:
        arguments.usage_error("name an engine, or a lock with --lock")
    return list(Lock(os.path.abspath(str(path))).engines)


def _as_json(wanted: Wanted, engine: str, host: str) -> dict[str, Any]:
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
    from flavorman._publish.mirror import is_in_mirror

    return is_in_mirror(artifact, mirror)


def _into_mirror(situation: Situation, wanted: Wanted, mirror: str, missing: set[str], fetcher: Fetcher) -> Wanted:
    from flavorman._publish.mirror import fill_mirror

    artifacts = [artifact for artifact in wanted.artifacts if artifact.file in missing]
    fill_mirror(
        mirror, situation.offer.manifest, f"{situation.name} {wanted.version} {wanted.flavor}", artifacts, fetcher
    )
    missing -= {artifact.file for artifact in artifacts}
    return wanted._replace(path=os.path.join(mirror, wanted.file))


def _about_versions(name: str, situations: dict[str, Situation]) -> list[tuple[str, str]]:
    if len(situations) < 2:
        return []
    versions = {label: situation.outcome.ranked[0].build.version for label, situation in situations.items()}
    if len(set(versions.values())) < 2:
        return []
    each_one = words.join(f"{version} on {label}" for label, version in versions.items())
    common = version_for_all(list(situations.values()))
    fix = (
        f"Version {common} suits them all: ask for '{name}=={common}'." if common else "No one version suits them all."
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
            (words.size(file["size"]), "there" if file["present"] else "fetch", words.short_file_name(file["file"]))
            for file in document["files"]
        ]
        screen.table((), rows)
        screen.say(f"{words.size(document['download_size'])} to download.")
