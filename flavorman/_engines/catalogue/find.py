"""Finds an engine's manifest.

The search order is: the manifest that was given, FLAVORMAN_MANIFEST_PATH, installed packages, and the shipped
manifests. The first manifest that is found hides the next, unless it sets `extends`.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from flavorman._engines.catalogue.registration import Registration, registered_names
from flavorman._engines.catalogue.updates import with_updates
from flavorman._ground.base import recorded, settings, words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.manifests.read import read_manifest
from flavorman._ground.manifests.runtimes import shipped_runtimes
from flavorman._ground.manifests.shipped import SHIPPED, manifests_in
from flavorman._ground.model.manifest import CApi, Manifest


class KnownEngine(NamedTuple):
    """An engine that can be requested: its manifest, and what the installed packages say about it."""

    manifest: Manifest
    registration: Registration
    hooks_manifest: Manifest  # the manifest that the hooks were written against
    warnings: tuple[FallbackWarning, ...] = ()
    headers_entry: str | None = None  # the cache's entry with the headers that a lock carries


def find_engine(
    name: str,
    registration: Registration,
    given: str | None = None,
    read: Callable[[str, CApi | None], Manifest] = read_manifest,
) -> KnownEngine:
    """Finds an engine by name, and adds the builds from `flavorman update`.

    Raises `unknown-engine` if there is none.
    """
    if registration.manifest and not os.path.exists(registration.manifest):
        raise FlavormanError(
            "bad-manifest",
            f"An installed package names {registration.manifest} as the manifest of {name}, but that file does not "
            "exist. Include it in the package's data files, and install the package again.",
        )
    own = _named(name, read_manifest(registration.manifest)) if registration.manifest else None
    paths = [given, *(manifests_in(folder).get(name) for folder in _manifest_folders())]
    manifest = _layered(name, list(dict.fromkeys(filter(None, paths))), own, read)
    if not manifest:
        known = engine_names()
        raise FlavormanError(
            "unknown-engine",
            f"No engine is named '{name}'.{words.suggestion(name, known)} The known engines are {', '.join(known)}. "
            "For another, give its manifest with --manifest, manifest= or FLAVORMAN_MANIFEST_PATH.",
        )
    manifest, warnings = with_updates(manifest)
    return KnownEngine(manifest, registration, own or manifest, tuple(warnings))


def _layered(
    name: str, paths: list[str], own: Manifest | None, read: Callable[[str, CApi | None], Manifest]
) -> Manifest | None:
    """Reads the manifests at `paths`, each of which extends or hides the next. `own` comes last."""
    if not paths:
        return own
    manifest = _named(name, read(paths[0], own.api if own else None))
    try:
        lower = _layered(name, paths[1:], own, read)
    except FlavormanError:
        if manifest.extends:
            raise
        lower = own  # a hidden manifest need not be readable
    if not lower or not manifest.extends:
        return manifest._replace(hides=lower)
    if lower is not own:
        manifest = read(paths[0], lower.api)
    return manifest.over(lower)._replace(hides=lower.hides)


def with_shipped_runtimes(known_engine: KnownEngine) -> KnownEngine:
    """Adds the runtimes that ship with flavorman after the manifest's own. A lock gets none of them."""
    manifest = known_engine.manifest
    hides = _append_shipped_runtimes(manifest.hides) if manifest.hides else None
    if not manifest.is_lock:
        manifest = _append_shipped_runtimes(manifest)
    return known_engine._replace(manifest=manifest._replace(hides=hides))


def _append_shipped_runtimes(manifest: Manifest) -> Manifest:
    shipped = shipped_runtimes().runtimes
    files = {runtime.file for runtime in shipped}
    # A runtime that `update` added may have been shipped since, and then gives way. An entry that the manifest's author
    # wrote always stays.
    own = [runtime for runtime in manifest.runtimes if not (runtime.is_from_update and runtime.file in files)]
    return manifest._replace(runtimes=(*own, *shipped))


def headers_beside(api: CApi) -> list[str]:
    """Lists the API's headers that lie beside its manifest, for artifacts that have none."""
    paths = [os.path.join(api.folder, *header.split("/")) for header in api.headers] if api.folder else []
    return list(filter(recorded.is_file, paths))


def engine_names() -> list[str]:
    """Lists the names of all engines that can be requested."""
    return sorted(
        {
            *(name for folder in _manifest_folders() for name in manifests_in(folder)),
            *registered_names(),
            *manifests_in(SHIPPED),
        }
    )


def _manifest_folders() -> list[str]:
    """Returns the folders of FLAVORMAN_MANIFEST_PATH. Raises `bad-setting` for an entry that cannot be used."""
    for folder in settings.manifest_folders():
        if "://" in folder:
            raise _bad_folder(folder, "it is a URL; give that with --manifest or manifest=")
        if recorded.is_file(folder):
            raise _bad_folder(folder, "it is a file; name the folder that holds it")
        if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
            raise _bad_folder(folder, "Permission denied")
    return settings.manifest_folders()


def _bad_folder(folder: str, cause: str) -> FlavormanError:
    return FlavormanError("bad-setting", f"FLAVORMAN_MANIFEST_PATH names {folder}: {cause}.")


def _named(name: str, manifest: Manifest) -> Manifest:
    """Returns the manifest if it is for this engine, and otherwise raises `unknown-engine`."""
    if manifest.name != name:
        raise FlavormanError(
            "unknown-engine",
            f"{manifest.path} is the manifest of '{manifest.name}', not of '{name}'."
            + words.suggestion(name, [manifest.name]),
        )
    return manifest
