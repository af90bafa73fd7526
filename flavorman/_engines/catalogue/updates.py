"""Reads the entries that `flavorman update` has saved in the cache, in one small manifest for each run.

Each file appears by one rename and never changes, so concurrent or killed runs cannot damage the catalogue.
"""

import os
from dataclasses import replace

from flavorman._ground import receipts
from flavorman._ground.base import recorded, settings
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.manifests.read import read_manifest
from flavorman._ground.model import platforms
from flavorman._ground.model.manifest import Build, Manifest


def folder_of(cache: str, engine: str) -> str:
    """Returns the folder in a cache that holds an engine's updates."""
    return os.path.join(cache, receipts.CACHE_FORMAT, "catalogue", engine)


def with_updates(manifest: Manifest) -> tuple[Manifest, list[FallbackWarning]]:
    """Returns the manifest with the entries from its updates added, and a warning for each unreadable update.

    The manifest's own entry for a file wins, since a later flavorman may have corrected it.
    """
    warnings = []
    caches = dict.fromkeys(filter(None, [settings.cache_dir(), *settings.shared_caches()]))
    folders = [folder_of(cache, manifest.name) for cache in caches] if manifest.packages else []
    for folder in folders:
        for name in recorded.names_in(folder, ending=[".toml"]):
            try:
                update = read_manifest(os.path.join(folder, name), manifest.api)
            except FlavormanError as error:
                fix = f"Delete that file, and run `flavorman update {manifest.name}` again."
                warnings.append(
                    FallbackWarning(
                        "build-skipped",
                        f"The builds that an earlier `flavorman update` added are ignored. {error} {fix}",
                    )
                )
                continue
            # The update may have been made for another manifest of the same name.
            ours = [build for build in update.builds if build.package in manifest.packages]
            known = set(map(_identity_of, manifest.builds))
            if ours:
                new = tuple(build for build in ours if _identity_of(build) not in known)
                runtimes = tuple(replace(runtime, is_from_update=True) for runtime in update.runtimes)
                manifest = manifest.over(update._replace(builds=new, runtimes=runtimes, packages=()))
    return manifest, warnings


def _identity_of(build: Build) -> object:
    """Returns a key that identifies a build. The file name would not do, as a build has a wheel for each Python."""
    platform = platforms.parse(build.requirements.platform)[0]
    return build.package, build.version, build.flavor, platform._replace(minimum=None)
