"""`flavorman cache` lists, verifies and removes what has been downloaded."""

import os
import sys
import time
from argparse import Namespace
from typing import Any

from flavorman._cli import screen
from flavorman._cli.flags import name_and_specifier
from flavorman._engines.catalogue.find import engine_names
from flavorman._engines.model.request import parse_version_limit
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.store import receipt_files
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.cache.housekeeping import ListedEntry, cached_engines, discard, list_entries, prune


def run(arguments: Namespace) -> int:
    {"dir": _dir, "list": _list, "verify": _verify, "prune": _prune}[arguments.action](arguments, Cache())
    return 0


def _as_json(listed: ListedEntry) -> dict[str, Any]:
    last_used = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(listed.last_used))
    facts = {"size": listed.size, "last_used": last_used, "fetched": listed.pinned, "shared": not listed.is_own}
    return {"path": listed.folder, **listed.about, **facts}


def _rows(entries: list[ListedEntry]) -> list[tuple[str, ...]]:
    return [
        (
            words.size(listed.size).rjust(7),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(listed.last_used)),
            f"{listed}{' (fetched)' if listed.pinned else ''}{'' if listed.is_own else ' (shared)'}",
        )
        for listed in entries
    ]


def _total(entries: list[ListedEntry]) -> str:
    return f"{words.count(len(entries), 'entry', 'entries')}, {words.size(sum(listed.size for listed in entries))}"


def _dir(arguments: Namespace, cache: Cache) -> None:
    cache.part("")  # which raises if there is no folder
    if arguments.json:
        screen.emit({"path": cache.own})
    else:
        sys.stdout.buffer.write(os.fsencode(f"{cache.own}\n"))


def _list(arguments: Namespace, cache: Cache) -> None:
    entries = list_entries(cache)
    if arguments.json:
        screen.emit({"path": cache.own, "size": sum(e.size for e in entries), "entries": [*map(_as_json, entries)]})
        return
    screen.heading(f"{cache.own or 'No cache folder'}: {_total(entries)}")
    if entries:
        screen.table(("   Size", "Last used", "Entry"), _rows(entries))


def _verify(arguments: Namespace, cache: Cache) -> None:
    entries = list_entries(cache)
    damaged = [(listed, damage) for listed in entries if (damage := listed.damage())]
    document = {
        "checked": len(entries),
        "damaged": [_as_json(listed) | {"damage": damage} for listed, damage in damaged],
    }
    if damaged:
        causes = [f"{listed} ({listed.folder}): {'; '.join(damage[:3])}." for listed, damage in damaged]
        for listed, _ in damaged:
            discard(listed)
        fix = (
            "The next load or fetch downloads the damaged files again. If you cannot write to this cache, ask its "
            "owner to run one."
        )
        error = FlavormanError("cache-error", "\n".join(["The cache is damaged.", *causes, fix]))
        error._details = document
        raise error
    if arguments.json:
        screen.emit(document)
    else:
        screen.say(f"{_total(entries)}: all whole.")


def _prune(arguments: Namespace, cache: Cache) -> None:
    engines = [
        (name, parse_version_limit(specifier, "the command line").specifier if specifier else None)
        for name, specifier in map(name_and_specifier, arguments.engines)
    ]
    cached = cached_engines(cache)
    for name in (name for name, _ in engines if name not in cached):
        hint = words.suggestion(name, {*cached, *engine_names()} - {name})
        screen.say(f"The cache holds nothing for the engine '{name}'.{hint}", stream=sys.stderr)
    result = prune(cache, engines, arguments.older_than, arguments.all, arguments.dry_run)
    if not arguments.dry_run and not engines and (arguments.all or arguments.older_than is not None):
        receipt_files.sweep(cache.part("receipts"), arguments.older_than or 0)
    freed = sum(listed.size for listed in result.removed) + sum(result.abandoned.values())
    if arguments.json:
        entries = {"removed": [*map(_as_json, result.removed)], "in_use": [*map(_as_json, result.in_use)]}
        screen.emit({**entries, "abandoned": list(result.abandoned), "freed": freed, "dry_run": arguments.dry_run})
        return
    what = (
        f"{words.count(len(result.removed), 'entry', 'entries')} and "
        f"{words.count(len(result.abandoned), 'abandoned folder')}"
    )
    screen.heading(f"{'Would remove' if arguments.dry_run else 'Removed'} {what}: {words.size(freed)}")
    screen.table((), _rows(result.removed))
    if result.in_use:
        screen.say(f"These are in use, so they were kept: {words.join(result.in_use)}.")
    if not (engines or arguments.all or arguments.older_than is not None):
        screen.say("To remove entries, give an ENGINE, --older-than AGE or --all.")
