"""`flavorman update` adds newer releases of engines to the catalogue."""

from argparse import Namespace

from flavorman._cli import screen
from flavorman._cli.flags import engines_and_flags, hosts_of
from flavorman._engines.catalogue.find import engine_names
from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.loader.known_engines import known_engine_for, manifest_at
from flavorman._engines.loader.request import request_for
from flavorman._engines.model.options import NO_OPTIONS, Options
from flavorman._engines.publish.update import Update
from flavorman._ground.base import settings, stderr, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.host.process import this_process
from flavorman._ground.model.host import Host
from flavorman._ground.model.manifest import Build
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.fetcher import Fetcher


def run(arguments: Namespace) -> int:
    if settings.offline():
        raise FlavormanError(
            "unavailable", "An update needs the package index, but FLAVORMAN_OFFLINE is set. Unset it, and try again."
        )
    are_named = bool(arguments.engines or arguments.manifest)
    if not arguments.engines:
        arguments.engines = [manifest_at(arguments.manifest).name] if arguments.manifest else engine_names()
    hosts = {(host.os, host.arch, host.libc): host for host in hosts_of(arguments).values()}
    added: list[tuple[str, Build]] = []
    warnings: list[FallbackWarning] = []
    failures: list[FlavormanError] = []
    for name, flags in engines_and_flags(arguments):
        for host in hosts.values():
            try:
                added += [(name, build) for build in _update(name, flags, host, warnings, arguments.json)]
            except FlavormanError as error:  # one engine's fault does not hold up the others
                if are_named or error.code not in ("no-build", "bad-setting"):
                    failures.append(error)
                elif error.code == "no-build":
                    warnings.append(FallbackWarning("release-skipped", error.message))
    for warning in warnings:
        screen.warn(warning.code, warning.message)
    document = {
        "added": [
            {"engine": name, "version": str(build.version), "flavor": build.flavor, "file": build.file}
            for name, build in added
        ],
        "warnings": [{"code": warning.code, "message": warning.message} for warning in warnings],
    }
    if failures:
        failure = FlavormanError(failures[0]._code, "\n".join(dict.fromkeys(each.message for each in failures)))
        failure._details = dict(document)
        raise failure
    if arguments.json:
        screen.emit(document)
    return 0


def _update(name: str, flags: Options, host: Host, warnings: list[FallbackWarning], is_quiet: bool) -> list[Build]:
    request, display = request_for(name, NO_OPTIONS, flags)._replace(lock=None), stderr.own_display()
    known_engine = known_engine_for(request, registration_of(name, this_process().import_folders))
    if not known_engine.manifest.packages:
        fix = 'Name them at its top, as in packages = ["acme", "conda-forge::acme"].'
        raise FlavormanError("bad-setting", f"{known_engine.manifest.path} has no `packages` to look for. {fix}")
    update = Update(
        request, known_engine, host, Fetcher(Cache(), display), lambda line: display.write(f"flavorman: {line}\n")
    )
    builds = update.run()
    warnings += [*known_engine.warnings, *update.warnings]
    if not is_quiet:
        what = f"added {words.join([build.flavor for build in builds])}" if builds else "already in the catalogue"
        screen.say(f"{name} {update.version} for {host.os} on {host.arch}: {what}.")
    return builds
