"""Runs the last step of `manifest add`: names a new build's headers, and refuses an entry that could not load."""

import os
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import tomlkit

from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.publish.build_contents import BuildContents, is_common
from flavorman._engines.publish.inspect import unpacked
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.paths import on_disk
from flavorman._ground.host.process import this_process
from flavorman._ground.manifests.read import parse_manifest, read_manifest
from flavorman._ground.model.manifest import Artifact, Build, CApi, Manifest
from flavorman._ground.store.archives.selection import selection_of
from flavorman._ground.store.transfer import sha256_of_file

_FIRST_TABLE = re.compile(r"^(?:#.*\n)*[ \t]*\[", re.MULTILINE)


def inherited_api(engine: str, path: str) -> CApi | None:
    """Returns the API that a manifest with none of its own gets from flavorman's, or from an installed package's."""
    with suppress(FlavormanError, OSError):
        other = registration_of(engine, this_process().import_folders).manifest
        if other and os.path.realpath(other) != os.path.realpath(path):
            return read_manifest(other).api
    return None


def completed(text: str, path: str, archive: str, file: str, library: str | None) -> tuple[str, list[str]]:
    """Returns the manifest's text with this entry's headers named, and sentences about what is bound.

    `library` is None for a runtime.
    """
    inherited = inherited_api(parse_manifest(text, path).name, path)
    manifest = parse_manifest(text, path, inherited)
    builds = [build for build in manifest.builds if build.library == library]
    entry = next((each for each in (builds if library else manifest.runtimes) if each.file == file), None)
    if not entry:  # the entry requires a later flavorman
        return text, []
    _require_a_source(entry, archive)
    with unpacked(archive, selection_of(entry)) as (root, content):
        if absent := [member for member in entry.required_files if not os.path.isfile(on_disk(root, member))]:
            hint = words.suggestion(absent[0], content.files)
            raise FlavormanError("bad-binary", f"{archive} holds no {words.join(absent)}, so it is not added.{hint}")
        if not isinstance(entry, Build):
            return text, []
        contents, found = _with_its_headers(entry, root, [*content.files, *content.links])
        clauses = _about_its_api(contents, archive, found) + _about_its_needs(entry, manifest)
    if found:
        is_for_all = (
            not inherited and not manifest.extends and not manifest.api.has_declarations and "api" not in entry.keys
        )
        text = _with_headers_for_all(text, found) if is_for_all else _with_headers_for(entry, text, found)
    return text, clauses


def _require_a_source(entry: Artifact, archive: str) -> None:
    """Raises `bad-manifest` unless users could fetch this entry's file from where the entry says it is."""
    local = entry.url if entry.url and "://" not in entry.url else None
    if not entry.url and not entry.channel and not entry.file.endswith(".whl"):
        cause = "only a wheel, or a package with a --channel, can come from an index. Give its --url"
    elif local and not os.path.isfile(local):
        cause = f"its url leads to {local}, where there is no file. Copy it there first"
    elif local and sha256_of_file(local) != entry.sha256:
        cause = f"its url leads to {local}, which is another file. Copy it there, or give its --url"
    else:
        return
    raise FlavormanError("bad-manifest", f"{archive} is not added, since {cause}.")


def _with_its_headers(build: Build, root: str, files: Collection[str]) -> tuple[BuildContents, list[str]]:
    """Returns the build's contents, and any headers that were found in it and that its entry must name.

    Declarations are the publisher's choice, so found headers do not replace them.
    """
    contents, api = BuildContents(build, root, files), build.api
    if contents.headers or (api.declarations.strip() and not api.headers):
        return contents, []
    found = contents.headers_of_its_functions()
    has_moved = set(map(posixpath.basename, found)) & set(map(posixpath.basename, api.headers))
    if not found or (api.declarations.strip() and not has_moved):
        return contents, []
    return BuildContents(replace(build, api=replace(api, headers=tuple(found))), root, files), found


def _about_its_api(contents: BuildContents, archive: str, found: list[str]) -> list[str]:
    try:
        missing, lacks = contents.missing_functions(), contents.about_what_is_not_bound()
    except ValueError as error:
        raise FlavormanError("bad-manifest", f"{archive} is not added, since its C cannot be bound: {error}") from None
    if missing:
        raise FlavormanError(
            "bad-binary",
            f"{archive} is not added, since it would not load: it lacks {words.join(missing[:8])}, which the manifest "
            "declares. Export them, or list in `required` only the functions that every build has.",
        )
    is_as_declared = contents.build.api.declarations.strip() and not contents.headers
    sentences = []
    if found:
        sentences.append(f"Its API is in {words.join(found)}.")
    if lacks and not is_as_declared:
        sentences.append(lacks)
    return sentences


def _about_its_needs(build: Build, manifest: Manifest) -> list[str]:
    sonames = [need.soname for need in build.requirements.needs]
    unknown = [soname for soname in sonames if not is_common(soname) and soname not in manifest.supplied]
    message = f"It loads only where the system has {words.join(unknown)}. If that is yours, pack it in the archive."
    return [message] if unknown else []


def _with_headers_for_all(text: str, headers: list[str]) -> str:
    document: Any = tomlkit.parse(text)
    if "api" in document:
        document["api"]["headers"] = headers
        return tomlkit.dumps(document)
    first_table = _FIRST_TABLE.search(text)
    assert first_table
    return f"{text[: first_table.start()]}{tomlkit.dumps({'api': {'headers': headers}})}\n{text[first_table.start() :]}"


def _with_headers_for(build: Build, text: str, headers: list[str]) -> str:
    document: Any = tomlkit.parse(text)
    entry = next(each for each in document["build"] if each.unwrap() == build.keys)
    entry.setdefault("api", tomlkit.inline_table())
    entry["api"]["headers"] = headers
    return tomlkit.dumps(document)
