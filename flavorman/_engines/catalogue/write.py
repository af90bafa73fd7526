"""Writes entries that were read from manifests into another document: a lock, a mirror's manifest, or an update."""

from collections.abc import Iterable
from typing import Any

from flavorman._ground.base.documents import SCHEMA
from flavorman._ground.base.urls import without_secrets
from flavorman._ground.model.manifest import Artifact, Build, CApi, Manifest

_WIDEST = 100


def keys_of_api(api: CApi) -> dict[str, Any]:
    """Returns the TOML keys of an API, without those that are empty."""
    keys = {"check": api.check, "last_error": api.last_error, "version": api.version, "headers": list(api.headers)}
    more = {"required": list(api.required), "declarations": api.declarations, "since": dict(api.since)}
    return {key: value for key, value in (keys | more).items() if value}


def keys_of_entry(artifact: Artifact, base: CApi, url: str | None) -> dict[str, Any]:
    """Returns the TOML keys of a build or a runtime.

    `base` is the API of the document that the entry goes into. Only the differences from it are written.
    """
    keys = {key: value for key, value in artifact.keys.items() if key not in ("url", "api")}
    if url:
        keys["url"] = url
        keys.pop("in_package", None)
    if artifact.channel:
        keys["channel"] = without_secrets(artifact.channel)
    if isinstance(artifact, Build):
        own, inherited = keys_of_api(artifact.api), keys_of_api(base)
        emptied = {
            key: type(inherited[key])() for key in ("declarations", "headers", "required", "since") if key in inherited
        }
        if differences := {key: value for key, value in (emptied | own).items() if value != inherited.get(key)}:
            keys["api"] = differences
    return keys


def manifest_text(
    manifest: Manifest,
    builds: Iterable[dict[str, Any]],
    runtimes: Iterable[dict[str, Any]],
    more_api: dict[str, Any] | None = None,
) -> str:
    top = {"schema": SCHEMA, "name": manifest.name, "packages": list(manifest.packages)}
    keys = top | {"api": keys_of_api(manifest.api) | (more_api or {}), "build": list(builds), "runtime": list(runtimes)}
    return toml_text({key: value for key, value in keys.items() if value})


def toml_text(keys: dict[str, Any]) -> str:
    """Formats plain data as TOML, with long arrays and multi-line strings spread over several lines."""
    import tomlkit

    def item(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item(inner) for key, inner in value.items()}
        if isinstance(value, list) and value and all(isinstance(inner, dict) for inner in value):
            return list(map(item, value))
        if isinstance(value, list):
            array: Any = tomlkit.item(list(map(item, value)))
            return array.multiline(len(array.as_string()) > _WIDEST)
        if isinstance(value, str):  # this includes numbers with a decimal point, which are kept as text
            return tomlkit.string(str(value), multiline="\n" in value.strip() and "\r" not in value)
        return value

    return tomlkit.dumps(item(keys))
