import os
from argparse import Namespace
from typing import Any

from flavorman._base import words
from flavorman._cli import screen
from flavorman._cli.wishes import wishes_of_each
from flavorman._host.profile import host_from
from flavorman._loader.prefetch import Wanted, fetch_into_cache, version_for_all, wanted_for
from flavorman._loader.situation import Situation, assess
from flavorman._model.manifest import Artifact
from flavorman._resolver import explain
from flavorman._store.cache.cache import Cache
from flavorman._store.cache.entry import id_of
from flavorman._store.fetcher import Fetcher


def run(arguments: Namespace) -> int:
    hosts = {given or "this machine": host_from(given) if given else None for given in arguments.host or [None]}
    mirror = arguments.to and os.path.abspath(os.path.expanduser(arguments.to))
    fetcher = Fetcher(Cache())
    warnings: list[tuple[str, str]] = []
    plan: list[tuple[str, Situation, Wanted]] = []
    for name, flags in wishes_of_each(arguments):
        situations = {label: assess(name, flags=flags, host=host) for label, host in hosts.items()}
        for label, situation in situations.items():
            plan += [(label, situation, wanted) for wanted in wanted_for(situation, arguments.all)]
            for warning in explain.warnings_for(situation.outcome.ranked[0], situation.outcome):
                warnings.append((warning.code, f"On {label}, {warning}" if arguments.host else warning.message))
        warnings += _about_versions(name, situations)
    for code, message in warnings:
        screen.warn(code, message)

    artifacts = {artifact.file: artifact for _, _, wanted in plan for artifact in wanted.artifacts}
    missing = {file for file, artifact in artifacts.items() if not _is_there(artifact, mirror, fetcher)}
    document: dict[str, Any] = {
        "builds": [],
        "files": [{"file": file, "size": a.size, "present": file not in missing} for file, a in artifacts.items()],
        "download_size": sum(artifacts[file].size for file in missing),
        "warnings": [{"code": code, "message": message} for code, message in warnings],
    }
    for label, situation, wanted in plan:
        path = None if arguments.dry_run else _fetch(situation, wanted, mirror, missing, fetcher)
        build = wanted.build
        document["builds"].append(
            {
                **{"engine": situation.ask.name, "host": label, "version": str(build.version), "flavor": build.flavor},
                **{"file": build.file, "runtimes": [runtime.file for runtime in wanted.runtimes], "path": path},
            }
        )
    (screen.emit if arguments.json else _show)(document)
    return 0


def _is_there(artifact: Artifact, mirror: str | None, fetcher: Fetcher) -> bool:
    if not mirror:
        return fetcher.cache.find(id_of(artifact)) is not None
    from flavorman._publish.mirror import is_in_mirror

    return is_in_mirror(artifact, mirror)


def _fetch(situation: Situation, wanted: Wanted, mirror: str | None, missing: set[str], fetcher: Fetcher) -> str:
    if not mirror:
        return fetch_into_cache(situation, wanted, fetcher)
    from flavorman._publish.mirror import fill_mirror

    artifacts = [artifact for artifact in wanted.artifacts if artifact.file in missing]
    fill_mirror(mirror, situation.offer.manifest, f"{situation.ask.name} {wanted.build}", artifacts, fetcher)
    missing -= {artifact.file for artifact in artifacts}
    return os.path.join(mirror, wanted.build.file)


def _about_versions(name: str, situations: dict[str, Situation]) -> list[tuple[str, str]]:
    versions = {label: situation.outcome.ranked[0].build.version for label, situation in situations.items()}
    if len(set(versions.values())) < 2:
        return []
    told = words.join(f"{version} on {label}" for label, version in versions.items())
    common = version_for_all(list(situations.values()))
    fix = (
        f"Version {common} suits them all: ask for '{name}=={common}'." if common else "No one version suits them all."
    )
    return [("versions-differ", f"These machines get different versions of {name}: {told}. {fix}")]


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
