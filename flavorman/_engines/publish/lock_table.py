"""Makes an engine's table for a lock.

The table has everything that another machine needs, but no secrets and no paths into a Python environment.
"""

import os
from pathlib import Path
from typing import Any

from flavorman._engines.catalogue.find import KnownEngine
from flavorman._engines.catalogue.write import keys_of_api, keys_of_entry
from flavorman._engines.publish.carried_headers import headers_to_carry
from flavorman._engines.publish.locking import LockedEngine
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.urls import is_ambiguous, without_secrets
from flavorman._ground.model.host import Host
from flavorman._ground.model.manifest import Artifact, CApi

_OF_INSTALLED_PACKAGES = ("site-packages", "dist-packages")


def keys_of_lock(
    locked: LockedEngine, known_engine: KnownEngine, hosts: list[Host], before: dict[str, Any]
) -> dict[str, Any]:
    """Returns the keys of an engine's table. `before` is the table that the lock had, if any.

    The lock does not pin an API that flavorman or a package provides, since that API grows with its provider. A
    package's API is still copied, for machines that do not have the package.
    """
    api, registration = known_engine.manifest.api, known_engine.registration
    api_is_provided = registration.manifest and api == known_engine.hooks_manifest.api
    still_served = before.get("hosts", []) if before.get("version") == str(locked.version) else []
    keys = {
        "name": known_engine.manifest.name,
        "version": str(locked.version),
        "hosts": sorted({f"{host.os} {host.arch} {host}" for host in hosts}.union(still_served)),
        "api": None if api_is_provided else keys_of_api(api),
        "package_api": keys_of_api(api) if api_is_provided and not registration.is_shipped else None,
        "headers": _headers([api, *(build.api for build in locked.builds)]),
        "build": [_entry(build, known_engine) for build in locked.builds],
        "runtime": [_entry(runtime, known_engine) for runtime in locked.runtimes],
    }
    return {key: value for key, value in keys.items() if value}


def _headers(apis: list[CApi]) -> dict[str, str]:
    """Returns the text of all headers that the lock must carry, by path."""
    carried: dict[str, str] = {}
    for api in {(api.folder, api.headers): api for api in apis}.values():
        for inner, text in headers_to_carry(api).items():
            if carried.setdefault(inner, text) != text:
                raise FlavormanError(
                    "bad-manifest",
                    f"The builds to lock have different copies of {inner}, and a lock can carry only one. If the lock "
                    "holds a build that its manifest has dropped, delete the lock and make it again.",
                )
    return carried


def _entry(artifact: Artifact, known_engine: KnownEngine) -> dict[str, Any]:
    if is_ambiguous(artifact.url or "") or is_ambiguous(artifact.channel or ""):
        raise FlavormanError(
            "bad-manifest",
            f"The URL of {artifact.file} has an @ after a /, so a password could end up in the lock. Write a / in a "
            "password as %2F, and an @ in a path as %40.",
        )
    is_local = artifact.url and "://" not in artifact.url
    if is_local and (inner := _path_in_package(Path(artifact.url or ""), known_engine.registration.package_folders)):
        return keys_of_entry(artifact, known_engine.manifest.api, None) | {"in_package": inner}
    return keys_of_entry(artifact, known_engine.manifest.api, artifact.url and without_secrets(artifact.url))


def _path_in_package(path: Path, package_folders: tuple[str, ...]) -> str | None:
    """Returns a file's path relative to the folder that holds its Python package, or None if it is in no package."""
    for folder in path.parents[1:]:
        inner = path.relative_to(folder)
        has_an_init = any(os.path.exists(folder / above / "__init__.py") for above in inner.parents[:-1])
        is_a_package = str(folder) in package_folders and has_an_init
        if is_a_package or folder.name in _OF_INSTALLED_PACKAGES:
            return inner.as_posix()
    return None
