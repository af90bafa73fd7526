"""`flavorman lock` pins one version of each engine in a lock file."""

import os
from argparse import Namespace
from typing import Any

from flavorman._cli import screen
from flavorman._cli.flags import engines_and_flags, hosts_of
from flavorman._cli.output_file import report_beside
from flavorman._engines.catalogue.find import KnownEngine
from flavorman._engines.catalogue.lock import Lock, lock_text, read_lock, require_readable
from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.loader.known_engines import known_engine_for
from flavorman._engines.loader.request import request_for
from flavorman._engines.model.options import NO_OPTIONS
from flavorman._engines.model.request import Request, Setting
from flavorman._engines.publish.lock_table import keys_of_lock
from flavorman._engines.publish.locking import LockedEngine, lock_change_warnings, lock_engine
from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.saving import is_stream, save_file
from flavorman._ground.host.detect import Detection
from flavorman._ground.host.process import this_process
from flavorman._ground.model.host import Host, words_for
from flavorman._ground.model.manifest import Manifest
from flavorman._ground.store.cache.own_entries import entry_of_headers


def run(arguments: Namespace) -> int:
    output = arguments.output or settings.path("FLAVORMAN_LOCK") or "flavorman.lock"
    path = os.path.abspath(os.path.expanduser(output))
    hosts, known_engines_by_name = hosts_of(arguments), _offers(arguments)
    results: dict[str, LockedEngine] = {}

    def new_text() -> str:
        earlier = read_lock(path) if os.path.exists(path) and not is_stream(path) and os.path.getsize(path) else None
        engines = earlier.engines if earlier else {}
        for name, (request, known_engine) in known_engines_by_name.items():
            results[name], engines[name] = _lock_one(request, known_engine, hosts, earlier, engines.get(name, {}))
        text = lock_text(engines, earlier)
        require_readable(text, path)
        return text

    try:
        save_file(path, new_text)
    except (OSError, UnicodeError) as error:
        raise FlavormanError("bad-lock", f"Cannot write {path}: {words.cause(error)}.") from None

    warnings = [warning for locked in results.values() for warning in locked.warnings]
    for warning in warnings:
        screen.warn(warning.code, warning.message)
    with report_beside(path):
        if arguments.json:
            coded = [{"code": warning.code, "message": warning.message} for warning in warnings]
            screen.emit({"lock": path, "engines": [_as_json(*each) for each in results.items()], "warnings": coded})
            return 0
        for name, locked in results.items():
            _show(name, locked)
        screen.say(f"Wrote {output}.")
    return 0


def _offers(arguments: Namespace) -> dict[str, tuple[Request, KnownEngine]]:
    known_engines_by_name = {}
    for name, flags in engines_and_flags(arguments):
        if name in known_engines_by_name:
            arguments.usage_error(f"{name} is named twice; a lock holds one version of it")
        # This machine's variables for a flavor or a library are no part of a lock.
        flavor = Setting(flags.flavor, "--flavor") if flags.flavor else None
        request = request_for(name, NO_OPTIONS, flags)._replace(lock=None, flavor=flavor, override=())
        known_engines_by_name[name] = (
            request,
            known_engine_for(request, registration_of(name, this_process().import_folders)),
        )
    return known_engines_by_name


def _lock_one(
    request: Request, known_engine: KnownEngine, hosts: dict[str, Host], earlier: Lock | None, before: dict[str, Any]
) -> tuple[LockedEngine, dict[str, Any]]:
    """Locks one engine, and also returns its new table for the lock file. `before` is its old table."""
    machines = {label: Detection(host).machine() for label, host in hosts.items()}
    held = _as_locked(request.name, earlier, known_engine) if earlier and before else None
    locked = lock_engine(request, known_engine.manifest, machines, held)
    keys = keys_of_lock(locked, known_engine, list(hosts.values()), before)
    locked.warnings.extend([*known_engine.warnings, *lock_change_warnings(request.name, before, keys)])
    return locked, keys


def _as_locked(name: str, lock: Lock, known_engine: KnownEngine) -> Manifest:
    """Returns the manifest that the lock holds, with its headers unpacked for builds that only the lock lists."""
    headers = lock.headers(name)
    return lock.manifest(name, known_engine.manifest.api, entry_of_headers(name, headers).root if headers else None)


def _as_json(name: str, locked: LockedEngine) -> dict[str, Any]:
    return {
        "engine": name,
        "version": str(locked.version),
        "hosts": [{"host": label, "file": each.build.file, "gpus": each.gpus} for label, each in locked.chosen.items()],
        "artifacts": [{"file": each.file, "sha256": each.sha256} for each in (*locked.builds, *locked.runtimes)],
    }


def _show(name: str, locked: LockedEngine) -> None:
    size = words.size(sum(each.size for each in (*locked.builds, *locked.runtimes)))
    counts = f"{words.count(len(locked.builds), 'build')} and {words.count(len(locked.runtimes), 'runtime')}"
    screen.heading(f"{name} {locked.version}: {counts} ({size})", "good")
    rows = [
        (label, f"{each.build.flavor}, on {words_for(each.devices, each.accelerator)}")
        for label, each in locked.chosen.items()
    ]
    screen.fields(rows, indent=2)
    if locked.newest != locked.version:
        screen.say(
            f"The locked version is kept. To upgrade it, lock '{name}=={locked.newest}' for all its machines.", "  "
        )
