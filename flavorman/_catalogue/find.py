"""Finds an engine's manifest: the one given, then the manifest path, installed packages, and the shipped ones."""

import os
from dataclasses import dataclass, replace
from functools import cache

from flavorman._base import recorded, settings, words
from flavorman._base.errors import FlavormanError
from flavorman._catalogue.read import read_manifest
from flavorman._catalogue.registration import Registration, registered_names
from flavorman._catalogue.shipped import SHIPPED, SHIPPED_RUNTIMES, manifests_in
from flavorman._model.manifest import Manifest


@dataclass(frozen=True)
class Offer:
    """An engine that can be asked for."""

    manifest: Manifest  # with the shipped runtimes after its own
    registration: Registration
    hooks_manifest: Manifest  # the one that the hooks were written against


def find_engine(name: str, registration: Registration, given: str | None = None) -> Offer:
    path = given or on_manifest_path().get(name)
    own = _named(name, read_manifest(registration.manifest)) if registration.manifest else None
    manifest = _named(name, read_manifest(path, own.api if own else None)) if path else own
    if not manifest:
        known = engine_names()
        raise FlavormanError(
            "unknown-engine",
            f"No engine is named '{name}'.{words.suggestion(name, known)} Known: {', '.join(known)}. For another, "
            "give its manifest with --manifest or FLAVORMAN_MANIFEST_PATH.",
        )
    runtimes = manifest.runtimes + shipped_runtimes().runtimes
    return Offer(replace(manifest, runtimes=runtimes), registration, own or manifest)


def engine_names() -> list[str]:
    return sorted({*on_manifest_path(), *registered_names(), *manifests_in(SHIPPED)})


def on_manifest_path() -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in reversed(settings.manifest_folders()):
        if recorded.is_file(folder):
            raise _bad_folder(folder, "it is a file; name the folder that holds it")
        if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
            raise _bad_folder(folder, "Permission denied")
        found |= manifests_in(folder)
    return found


def _bad_folder(folder: str, cause: str) -> FlavormanError:
    return FlavormanError("bad-setting", f"FLAVORMAN_MANIFEST_PATH names {folder}: {cause}.")


def _named(name: str, manifest: Manifest) -> Manifest:
    if manifest.name != name:
        raise FlavormanError(
            "unknown-engine",
            f"{manifest.path} is the manifest of '{manifest.name}', not of '{name}'."
            + words.suggestion(name, [manifest.name]),
        )
    return manifest


@cache
def shipped_runtimes() -> Manifest:
    """A helper serves one start, so only a process that writes no receipt ever reads this twice."""
    return read_manifest(SHIPPED_RUNTIMES)
