"""Finds NVIDIA's wheels for the libraries that a new build needs and no runtime has, as with a new CUDA major."""

import posixpath
from collections.abc import Callable, Sequence

from flavorman._engines.publish import releases
from flavorman._engines.publish.add import EntryOptions
from flavorman._engines.publish.carry_over import Keys, cuda_major_of, needs_for, read_entries
from flavorman._engines.publish.releases import PublishedFile
from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.base.versions import major
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.manifests.read import need
from flavorman._ground.model.host import Host
from flavorman._ground.model.manifest import Manifest, Runtime

Download = Callable[[PublishedFile, int | None], str]  # takes a file and a guess at its size, and returns the path


def runtimes_for(build: Keys, manifest: Manifest, host: Host, download: Download, folder: str) -> list[Keys]:
    """Returns entries for the runtimes that a new build lacks, and corrects the sonames in the build's needs.

    A library that the index lacks is skipped here, and the resolver reports it later.
    """
    cuda = build.get("cuda")
    if not cuda:
        return []
    here = [runtime for runtime in manifest.runtimes if is_for_this_platform(runtime.requirements, host)]
    supplied = {
        soname for runtime in here if cuda_major_of(runtime) in (None, major(cuda)) for soname in runtime.sonames
    }
    entries, asked = [], set()
    sonames = [need(text).soname for text in build.get("needs", [])]
    for soname in sonames:  # the list grows during the loop
        wheel = None if soname in supplied else wheels.wheel_and_series_with(soname, major(cuda))
        if not wheel:
            continue
        package, first_number = wheel
        if package in asked:
            continue
        asked.add(package)
        if release := _newest(package, first_number, host, folder):
            similar = _nearest(soname, here)
            entry = _entry(download(release, similar.size if similar else None), cuda, similar, manifest, folder)
            entries.append(entry)
            supplied.update(map(posixpath.basename, entry["provides"]))
            sonames += [need(text).soname for text in entry.get("needs", [])]
    # A name that was carried over from an older CUDA may have another number in this one.
    names = {libraries.stem(name): name for entry in entries for name in map(posixpath.basename, entry["provides"])}
    for entry in (each for each in (build, *entries) if "needs" in each):
        entry["needs"] = [
            text if need(text).soname in supplied else names.get(libraries.stem(need(text).soname), text)
            for text in entry["needs"]
        ]
    return entries


def _newest(package: str, first_number: int | None, host: Host, folder: str) -> PublishedFile | None:
    listed = next(releases.listings(package, host, [], folder))
    fitting = [each for each in listed if first_number in (None, each.version.major) and not each.version.is_prerelease]
    return max(fitting, key=lambda release: release.version, default=None)


def _nearest(soname: str, runtimes: Sequence[Runtime]) -> Runtime | None:
    alike = [runtime for runtime in runtimes if libraries.stem(soname) in map(libraries.stem, runtime.sonames)]
    return max(alike, key=lambda runtime: cuda_major_of(runtime) or 0, default=None)


def _entry(path: str, cuda: str, similar: Runtime | None, manifest: Manifest, folder: str) -> Keys:
    code = similar.requirements.code_for("cuda") if similar else None
    fits_any_gpu: Keys = {"sass": [], "ptx": []} if code and not code.targets else {}
    options = EntryOptions(runtime=True, from_index=True, corrections={"cuda": cuda, **fits_any_gpu})
    entry: Keys = read_entries(path, options, manifest, folder)["runtime"][0]
    if similar:
        entry["needs"] = entry.get("needs", []) + needs_for(cuda, similar, entry.get("needs", []), manifest)
    return {key: value for key, value in entry.items() if value}
