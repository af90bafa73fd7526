"""Makes a new release's entry from its bytes, and copies what they cannot show from the nearest known release."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from packaging.version import Version

from flavorman._engines.catalogue.write import keys_of_entry, manifest_text
from flavorman._engines.publish.add import EntryOptions, add_entries
from flavorman._engines.publish.releases import PublishedFile, cuda_in_name, variant_of
from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.base.documents import read_text
from flavorman._ground.base.saving import save_file
from flavorman._ground.base.versions import major
from flavorman._ground.manifests.read import need, parse_toml
from flavorman._ground.model.manifest import Artifact, Build, Manifest

Keys = dict[str, Any]

_CARRIED = ("keep", "env", "env_append", "cpu_features", "programs")
_NAMING_FILES = ("library", "more_libraries")  # keys with paths, which may contain the version


def nearest_build(release: PublishedFile, builds: Sequence[Build]) -> Build | None:
    """Returns the known build that is most similar to a release.

    The same package and variant are preferred. Among those, it is the last version that is no newer than the release,
    or else the first one after it.
    """

    def similarity(build: Build) -> tuple[bool, bool]:
        is_same = build.package == release.package
        letters = [
            re.sub("[0-9]", "", variant_of(file)) for file in (build.file, release.file) if is_same and release.file
        ]
        return is_same, len(set(letters)) == 1

    alike = [build for build in builds if similarity(build) == max(map(similarity, builds))]
    no_newer = [build for build in alike if build.version <= release.version]
    if no_newer:
        return max(no_newer, key=lambda build: build.version)
    return min(alike, key=lambda build: build.version, default=None)


def build_entry(
    path: str, release: PublishedFile, nearest: Build | None, manifest: Manifest, folder: str
) -> tuple[Keys, list[Keys]]:
    """Returns the entry for a downloaded release, and the entries of the conda packages that it links to.

    Those packages are left under `folder`.
    """
    old = nearest.keys if nearest else {}
    values = {key: old[key] for key in _CARRIED if key in old}
    if nearest:
        values |= {key: _renumbered(old[key], nearest.version, release.version) for key in _NAMING_FILES if key in old}
        is_named_alike = "flavor" in old and not nearest.accelerators and nearest.package == release.package
        values |= {"flavor": nearest.flavor} if is_named_alike else {}
    values |= {"channel": release.channel} if release.channel else {}
    toolkits = {name: str(old[name]) for name in (nearest.accelerators if nearest else ()) if name in old}
    in_name = cuda_in_name(release.file) if release.file else None
    options = EntryOptions(
        from_index=True,
        values=values,
        corrections={"cuda": in_name} if in_name else {},
        ignore=list(nearest.ignore) if nearest else [],
        toolkit=toolkits,
        packages_folder=folder,
    )
    written = read_entries(path, options, manifest, folder)
    entry = written["build"][0]
    if entry.get("cuda") and nearest:
        _complete_cuda(entry, nearest)
    if nearest and (api := keys_of_entry(nearest, manifest.api, None).get("api")):
        entry["api"] = api
    if nearest:
        entry["needs"] = entry.get("needs", []) + _on_demand(entry, nearest, manifest)
    known = {runtime.file for runtime in manifest.runtimes}
    runtimes = [each for each in written.get("runtime", []) if each["file"] not in known]
    return {key: value for key, value in entry.items() if value}, runtimes


def read_entries(path: str, options: EntryOptions, manifest: Manifest, folder: str) -> Keys:
    """Runs `manifest add` on a temporary draft manifest, and returns the draft's keys.

    The draft starts with the known conda runtimes, so that they need not be found again.
    """
    draft = os.path.join(tempfile.mkdtemp(dir=folder), "draft.toml")
    of_channels = {each.file: each for each in manifest.runtimes if each.channel and options.values.get("channel")}
    runtimes = [keys_of_entry(runtime, manifest.api, None) for runtime in of_channels.values()]
    save_file(draft, manifest_text(manifest, [], runtimes))
    add_entries(draft, manifest.name, [path], replace(options, is_a_draft=True))
    return parse_toml(read_text(draft, "bad-manifest"), draft, "bad-manifest")


def needs_for(cuda: str, similar: Artifact, linked: Sequence[str], manifest: Manifest) -> list[str]:
    """Lists the CUDA libraries that `similar` needs and `linked` lacks, by their names in this CUDA major version."""
    is_same_major = cuda_major_of(similar) == major(cuda)
    have = {libraries.stem(need(text).soname) for text in linked}
    return [
        str(each) if is_same_major else _renamed(each.soname, cuda, manifest)
        for each in similar.requirements.needs
        if libraries.kind_of(each.soname) not in (None, "driver") and libraries.stem(each.soname) not in have
    ]


def cuda_major_of(artifact: Artifact) -> int | None:
    code = artifact.requirements.code_for("cuda")
    return major(code.toolkit) if code and code.toolkit else None


def _renumbered(value: Any, old: Version, new: Version) -> Any:
    """Replaces the old version by the new one in a path, or in a list of paths."""
    if isinstance(value, list):
        return [_renumbered(each, old, new) for each in value]
    return value.replace(str(old), str(new))


def _complete_cuda(entry: Keys, nearest: Build) -> None:
    """Adds the minor version to an entry's CUDA version, if it has none.

    Some builds show only their major version, through the libraries that they link to.
    """
    code = nearest.requirements.code_for("cuda")
    theirs = code.toolkit if code else None
    if "." not in entry["cuda"]:
        entry["cuda"] = theirs if cuda_major_of(nearest) == major(entry["cuda"]) else f"{entry['cuda']}.0"
        entry["flavor"] = "cu" + entry["cuda"].replace(".", "")


def _on_demand(entry: Keys, nearest: Build, manifest: Manifest) -> list[str]:
    """Lists the libraries that the nearest build needs and the new build does not link to.

    The manifest does not record which needs were added as corrections, so all that the new bytes lack are copied.
    """
    linked = entry.get("needs", [])
    stems = {need(text).soname.partition(".")[0] for text in linked}
    supplied = {soname for runtime in manifest.runtimes if not runtime.channel for soname in runtime.sonames}
    others = [
        str(each)
        for each in nearest.requirements.needs
        if each.soname in supplied and not registry.kind_of(each.soname) and each.soname.partition(".")[0] not in stems
    ]
    return others + (needs_for(entry["cuda"], nearest, linked, manifest) if entry.get("cuda") else [])


def _renamed(soname: str, cuda: str, manifest: Manifest) -> str:
    """Returns a library's soname in another CUDA major version.

    The name comes from a runtime for that version, or else from what is known about the library.
    """
    is_dll, stem = soname.endswith(".dll"), libraries.stem(soname)
    for runtime in manifest.runtimes:
        alike = [each for each in runtime.sonames if libraries.stem(each) == stem and each.endswith(".dll") == is_dll]
        if alike and cuda_major_of(runtime) == major(cuda):
            return alike[0]
    return wheels.in_another_major(soname, major(cuda))
