"""Compiles the bindings of a build once, and keeps them in the cache."""

import ast
import hashlib
import time
from collections.abc import Container, Sequence
from typing import NamedTuple

from flavorman._engines.binding.tables import BoundApi
from flavorman._ground.base import log, recorded, settings, words
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.manifest import CApi
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.cache.entry import Entry
from flavorman._ground.store.cache.own_entries import publish_files

_TABLES_VERSION = 3  # increase this number whenever the same C would give different tables
_FILE = "tables.txt"
_MOST_CAUSES = 5


class CSource(NamedTuple):
    """The C that one binding is compiled from."""

    declarations: str
    headers: list[str]
    named: str  # prototypes of the functions that the manifest names but may not declare
    identity: str = ""  # the hash of the artifact that holds the headers and everything that they include
    include_folders: Sequence[str] = ()  # folders to search in addition to the headers' parent folders


class Bindings(NamedTuple):
    """A compiled API, and the cache entry that holds it, if there is one."""

    bound: BoundApi
    entry: Entry | None


def c_source_of(api: CApi, headers: list[str], identity: str = "") -> CSource:
    shapes = ((api.check, "int"), (api.last_error, "const char *"), (api.version, "const char *"))
    return CSource(
        api.declarations, headers, "".join(f"{kind} {name}(void);" for name, kind in shapes if name), identity
    )


def bindings_for(engine: str, source: CSource, cache: Cache, extra: str = "") -> Bindings:
    """Returns the bindings for this C, from the cache if possible. Raises ValueError if the C is invalid."""
    extra = f"{source.named}\n{extra}"
    if source.headers and not source.identity:
        # What a custom build's headers include is known only once they are read. So these bindings have no key in the
        # cache, and only a receipt keeps them.
        log.info("binding the C API of %s", engine)
        since = time.time_ns()
        bound = compile_in_child(source.declarations, source.headers, extra, source.include_folders)
        recorded.stamp_after_reading(bound.looked_at, since)
        return Bindings(bound, None)

    digest = hashlib.sha256(ascii((_TABLES_VERSION, source.declarations, extra)).encode())
    for header in source.headers:
        from flavorman._engines.binding import target

        recorded.stamp(header)
        with open(header, "rb") as file:
            digest.update(f"{target.NAME} {source.identity}".encode() + file.read())
    entry_id = f"{digest.hexdigest()[:32]}-api"
    if entry := cache.find(entry_id):
        with open(entry.path(_FILE), encoding="ascii") as stored:
            return Bindings(BoundApi(*ast.literal_eval(stored.read())), entry)

    log.info("binding the C API of %s", engine)
    bound = compile_in_child(source.declarations, source.headers, extra)._replace(looked_at=[])
    return Bindings(bound, _save_in_cache(bound, engine, cache, entry_id))


def _save_in_cache(bound: BoundApi, engine: str, cache: Cache, entry_id: str) -> Entry | None:
    """Saves bindings in the cache, and returns the entry, or None if they cannot be saved."""
    files, about = {_FILE: ascii(tuple(bound)).encode()}, {"kind": "bindings", "engine": engine}
    try:
        return publish_files(files, about, cache, entry_id)
    except FlavormanError as error:
        log.info("the bindings are not kept: %s", error)
        return None


def compile_in_child(
    declarations: str, headers: list[str], extra: str, include_folders: Sequence[str] = ()
) -> BoundApi:
    """Compiles C in a child process. Raises ValueError if the C is invalid, or takes too long to parse."""
    from flavorman._engines.binding import binder_child

    deadline = Deadline(settings.bind_timeout())
    with Child(binder_child.main, binder_child.BindTask(declarations, headers, extra, include_folders)) as child:
        for message in child.messages(deadline):
            if isinstance(message, binder_child.BindFailed):
                raise ValueError(message.cause)
            return message
        if child.timed_out:
            raise ValueError(
                f"parsing it took more than {deadline.seconds:g} s. If the machine is only slow, raise "
                "FLAVORMAN_BIND_TIMEOUT."
            )
        raise ValueError(f"the parser {child.ending()}.{child.quoted_output()}")


def about_unbound(bound: BoundApi, exported: Container[str]) -> str | None:
    """Describes what a library's headers declare and the binding lacks. Returns None if the binding is complete."""
    unbound = {name: cause for name, cause in bound.unbound.items() if name in exported}
    sentences = []
    if unbound:
        named = [f"{name} ({cause})" for name, cause in list(unbound.items())[:_MOST_CAUSES]]
        named += list(unbound)[_MOST_CAUSES:]
        sentences.append(
            f"{words.count(len(unbound), 'function')} of its headers cannot be called through cffi: "
            f"{words.join(named)}."
        )
    if bound.doubts:
        sentences.append(f"Types from its headers may be wrong: {'; '.join(bound.doubts)}.")
    return " ".join(sentences) or None
