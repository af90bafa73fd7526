"""The catalogue in the cache folder: the entries that `flavorman update` has added, in one small manifest for each run.

A file appears by one rename and never changes, so runs at the same time, and kills, leave the catalogue whole.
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
    return os.path.join(cache, receipts.CACHE_FORMAT, "catalogue", engine)


def with_updates(manifest: Manifest) -> tuple[Manifest, list[FallbackWarning]]:
    """The manifest's own entry for a file wins, as a later flavorman may have corrected it."""
    warnings = []
    caches = dict.fromkeys(filter(None, [settings.cache_dir(), *settings.shared_caches()]))
    folders = [folder_of(cache, manifest.name) for cache in caches] if manifest.packages else []
    for folder in folders:
        for name in recorded.names_in(folder, ending=[".toml"]):
            try:
                update = read_manifest(os.path.join(folder, name), manifest.api)
            except FlavormanError as error:
                fix = f"Delete that file, and run `flavorman update {manifest.name}` again."
                warnings.append(FallbackWarning("build-skipped", f"An update's builds are left out. {error} {fix}"))
                continue
            # Another manifest of this name may have been the one that was updated.
            ours = [build for build in update.builds if build.package in manifest.packages]
            known = set(map(_kind_of, manifest.builds))
            if ours:
                new = tuple(build for build in ours if _kind_of(build) not in known)
                runtimes = tuple(replace(runtime, is_from_update=True) for runtime in update.runtimes)
                manifest = manifest.over(update._replace(builds=new, runtimes=runtimes, packages=()))
    return manifest, warnings


def _kind_of(build: Build) -> object:
    """One build comes in a wheel for each Python."""
    platform = platforms.parse(build.requirements.platform)[0]
    return build.package, build.version, build.flavor, platform._replace(minimum=None)
