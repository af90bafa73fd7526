"""Finds an engine's manifest: the one given, then the manifest path, installed packages, and the shipped ones."""

import importlib.metadata
import os
from dataclasses import dataclass, replace
from functools import cache

from flavorman._base import settings, words
from flavorman._base.errors import FlavormanError
from flavorman._catalogue.read import read_manifest
from flavorman._engines.hooks import import_hooks
from flavorman._model.manifest import Manifest

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_IN_A_WHEEL, _IN_A_CHECKOUT = os.path.join(_PACKAGE, "manifests"), os.path.join(os.path.dirname(_PACKAGE), "manifests")

SHIPPED = _IN_A_WHEEL if os.path.isdir(_IN_A_WHEEL) else _IN_A_CHECKOUT
_SHIPPED_RUNTIMES = os.path.join(SHIPPED, "runtimes", "nvidia.toml")
_GROUP = "flavorman.engines"


@dataclass(frozen=True)
class Offer:
    """An engine that can be asked for."""

    manifest: Manifest  # with the shipped runtimes after its own
    hooks: str | None  # `module` or `module:object`
    hooks_manifest: Manifest  # the one that the hooks were written against
    consulted: list[str]


def find_engine(name: str, given: str | None = None) -> Offer:
    path = given or _on_manifest_path().get(name)
    hooks, own_path = _installed(name) or _shipped(name) or (None, None)
    if not path and not own_path:
        known = engine_names()
        raise FlavormanError(
            "unknown-engine",
            f"No engine is named '{name}'.{words.suggestion(name, known)} Known: {', '.join(known)}. For another, "
            "give its manifest with --manifest or FLAVORMAN_MANIFEST_PATH.",
        )
    own = _named(name, read_manifest(own_path)) if own_path else None
    manifest = _named(name, read_manifest(path, own.api if own else None)) if path else own
    assert manifest
    hooks_file = getattr(import_hooks(hooks.partition(":")[0]), "__file__", None) if hooks else None
    return Offer(
        replace(manifest, runtimes=manifest.runtimes + _shipped_runtimes().runtimes),
        hooks,
        own or manifest,
        [*filter(None, [path, own_path, hooks_file]), _SHIPPED_RUNTIMES, *settings.manifest_folders()],
    )


def engine_names() -> list[str]:
    installed = (entry.name.lower() for entry in _entry_points())
    return sorted({*_on_manifest_path(), *installed, *_manifests_in(SHIPPED)})


def _named(name: str, manifest: Manifest) -> Manifest:
    if manifest.name != name:
        raise FlavormanError(
            "unknown-engine",
            f"{manifest.path} is the manifest of '{manifest.name}', not of '{name}'."
            + words.suggestion(name, [manifest.name]),
        )
    return manifest


@cache
def _shipped_runtimes() -> Manifest:
    return read_manifest(_SHIPPED_RUNTIMES)


def _manifests_in(folder: str) -> dict[str, str]:
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        names = []
    return {name[:-5].lower(): os.path.join(folder, name) for name in names if name.lower().endswith(".toml")}


def _on_manifest_path() -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in reversed(settings.manifest_folders()):
        try:
            if os.path.isfile(folder):
                raise NotADirectoryError("it is a file; name the folder that holds it")
            found |= _manifests_in(folder)
        except OSError as error:
            raise FlavormanError(
                "bad-setting", f"FLAVORMAN_MANIFEST_PATH names {folder}: {words.cause(error)}."
            ) from None
    return found


def _entry_points() -> list[importlib.metadata.EntryPoint]:
    found: list[importlib.metadata.EntryPoint] = []
    for distribution in importlib.metadata.distributions():
        try:
            found += distribution.entry_points.select(group=_GROUP)
        except Exception:  # one package's damaged metadata must not spoil the rest
            continue
    return found


def _shipped(name: str) -> tuple[str, str] | None:
    path = _manifests_in(SHIPPED).get(name)
    return (f"flavorman._engines.{name}", path) if path else None


def _installed(name: str) -> tuple[str, str] | None:
    entry = next((entry for entry in _entry_points() if entry.name.lower() == name), None)
    if entry is None:
        return None
    try:
        hooks = import_hooks(entry.value)
        path = getattr(hooks, "manifest", hooks)
        path = path() if callable(path) else path
        if not isinstance(path, str | os.PathLike):
            raise TypeError("it is neither a manifest's path nor has one as its `manifest`")
    except Exception as error:  # importing another package can raise anything
        raise FlavormanError(
            "bad-manifest",
            f"The entry point '{name} = {entry.value}' cannot be used: {type(error).__name__}: {error}. "
            "Reinstall or remove the package that brings it.",
        ) from None
    return entry.value, os.path.abspath(path)
