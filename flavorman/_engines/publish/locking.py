"""Chooses what a lock holds for an engine: one version, with every artifact that the given machines need."""

from dataclasses import replace
from typing import Any, NamedTuple

from packaging.version import Version

from flavorman._engines.loader.known_engines import runtimes_for_programs
from flavorman._engines.model.request import Request, Setting, parse_version_limit
from flavorman._engines.resolver import no_build
from flavorman._engines.resolver.fallbacks import warnings_for
from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds, flavors_among, resolve
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning, FlavormanError
from flavorman._ground.fit.judge import CPU
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.manifest import Build, Manifest, Runtime


class LockedEngine(NamedTuple):
    """The version, builds and runtimes that were chosen for a lock."""

    version: Version
    newest: Version  # the newest version that would serve the machines as well
    chosen: dict[str, JudgedBuild]  # the best build for each machine, by the machine's label
    builds: list[Build]
    runtimes: list[Runtime]
    warnings: list[FallbackWarning]


class _VersionScore(NamedTuple):
    """How well one version serves all machines. Scores are compared field by field, and the greater wins."""

    machines_served: int
    gpus_covered: int
    accelerator_tiers: int


def lock_engine(
    request: Request, manifest: Manifest, machines: dict[str, Machine], earlier: Manifest | None
) -> LockedEngine:
    """Chooses the version that serves these machines best, and the artifacts that each machine needs.

    `earlier` is what the lock holds now. Its version and its files are kept unless others would serve the machines
    better.
    """
    replaced = _replaced_files(manifest, earlier) if earlier and not request.pins_a_version() else set()
    if earlier:
        # The manifest's entry for a file overrides the lock's, since it may have a newer URL or say that the file is
        # yanked.
        manifest = _without_files(replaced, manifest)
        manifest, held = manifest.over(earlier), _hashes_of(earlier)
        manifest = manifest._replace(
            runtimes=tuple(sorted(manifest.runtimes, key=lambda each: each.sha256 not in held))
        )
    machines = {label: _bare(machine, manifest) for label, machine in machines.items()}
    ranked_by_machine = {label: resolve(machine, manifest, request) for label, machine in machines.items()}
    for label, ranked_builds in ranked_by_machine.items():
        if not ranked_builds.ranked:
            error = no_build.failure(ranked_builds)
            raise type(error)(error._code, f"On {label}: {error}")

    scores = _scores_of_versions(list(ranked_by_machine.values()))
    most = max(scores.values())
    as_good = {version for version in scores if scores[version] == most}
    kept = [build.version for build in earlier.builds if build.version in as_good] if earlier else []
    version = kept[0] if kept else max(as_good)

    locked = LockedEngine(version, max(as_good), {}, [], [], [])
    pinned = request._replace(
        version_limits=(
            *request.version_limits,
            parse_version_limit(f">={version.public},<={version.public}", "the lock"),
        )
    )
    for label, machine in machines.items():
        ranked_builds = resolve(machine, manifest, pinned)
        best = _best(ranked_builds, earlier)
        if not best and (request.gpu_required_by or request.flavor):
            raise _no_one_version(request, label, version, ranked_by_machine[label])
        locked.warnings.extend(_warnings(label, version, best, ranked_by_machine[label]))
        cpu_request = pinned._replace(flavor=Setting(CPU, "the lock"), gpu_required_by=None)
        on_cpu = _best(resolve(machine, manifest, cpu_request), earlier)
        for judged in filter(None, [best, on_cpu]):
            locked.builds.append(judged.build)
            locked.runtimes.extend([*judged.supply.runtimes, *runtimes_for_programs(judged.build, manifest)])
        if best:
            locked.chosen[label] = best
    if earlier and kept:  # also keep what the lock holds for machines that are not named this time
        still_held = [each for each in manifest.builds if each.sha256 in held and not each.yanked]
        flavors = flavors_among(request.flavor.value, still_held) if request.flavor else None
        locked.builds.extend(each for each in still_held if flavors is None or each.flavor in (CPU, *flavors))
        locked.runtimes.extend(each for each in manifest.runtimes if each.sha256 in held)
    if kept_anyway := sorted(replaced.intersection(each.file for each in (*locked.builds, *locked.runtimes))):
        message = (
            f"The manifest now has a different hash for {words.join(kept_anyway)}. The lock keeps the old files, "
            "which may now be only in caches and mirrors. If you trust the new ones, lock "
            f"'{request.name}=={version}'."
        )
        locked.warnings.append(FallbackWarning("files-differ", message))
    return locked._replace(
        builds=_in_order(locked.builds, manifest.builds), runtimes=_in_order(locked.runtimes, manifest.runtimes)
    )


def _no_one_version(request: Request, label: str, version: Version, unrestricted: RankedBuilds) -> FlavormanError:
    message = (
        f"No single version of {request.name} meets this request on all these machines. {version} serves most, but "
        f"not {label}, where {unrestricted.ranked[0].build} would do. Give that machine a lock of its own."
    )
    return FlavormanError("gpu-required" if request.gpu_required_by else "no-build", message)


def lock_change_warnings(name: str, before: dict[str, Any], now: dict[str, Any]) -> list[FallbackWarning]:
    """Returns warnings about everything that the lock held for this engine and no longer holds."""
    if not before:
        return []
    if before["version"] != now["version"]:
        message = f"The lock had {name} {before['version']}, and now has {now['version']}."
        if dropped := [host for host in before.get("hosts", []) if host not in now["hosts"]]:
            message += f" It is no longer made for {words.join(dropped)}; name every machine with --host."
        return [FallbackWarning("versions-differ", message)]
    earlier, present = _contents_of(before), _contents_of(now)
    changes = [
        f"{what} {'has changed' if what in present else 'is left out'}"
        for what, content in earlier.items()
        if present.get(what) != content
    ]
    message = f"The lock still has {name} {now['version']}, but {words.join(changes)}."
    return [FallbackWarning("files-differ", message)] if changes else []


def _contents_of(keys: dict[str, Any]) -> dict[str, object]:
    """Returns the things that an engine's table pins, under names that suit a message."""
    artifacts = {each["file"]: each["sha256"] for each in (*keys.get("build", ()), *keys.get("runtime", ()))}
    return {**artifacts, **keys.get("headers", {}), "its C API": keys.get("api")}


def _replaced_files(manifest: Manifest, earlier: Manifest) -> set[str]:
    """Returns the names of the files that have different bytes in the manifest and in the lock."""
    locked = {artifact.file: artifact.sha256 for artifact in (*earlier.builds, *earlier.runtimes)}
    listed = (*manifest.builds, *manifest.runtimes)
    unchanged = {each.file for each in listed if locked.get(each.file) == each.sha256}
    return {each.file for each in listed if each.file in locked} - unchanged


def _without_files(files: set[str], manifest: Manifest) -> Manifest:
    return manifest._replace(
        builds=tuple(build for build in manifest.builds if build.file not in files),
        runtimes=tuple(runtime for runtime in manifest.runtimes if runtime.file not in files),
    )


def _hashes_of(manifest: Manifest) -> set[str]:
    return {artifact.sha256 for artifact in (*manifest.builds, *manifest.runtimes)}


def _bare(machine: Machine, manifest: Manifest) -> Machine:
    """Returns the machine set to use runtimes, since another machine of its kind may have none of its libraries."""
    host = replace(machine.host, missing_libraries=[*machine.host.missing_libraries, *manifest.supplied])
    return machine._replace(host=host, prefers_runtimes=True)


def _scores_of_versions(ranked_for_each_machine: list[RankedBuilds]) -> dict[Version, _VersionScore]:
    """Scores each version by its best build on each machine."""
    served: dict[Version, list[JudgedBuild]] = {}
    for ranked_builds in ranked_for_each_machine:
        best_of_each = {judged.build.version: judged for judged in reversed(ranked_builds.ranked)}
        for version, judged in best_of_each.items():
            served.setdefault(version, []).append(judged)
    return {
        version: _VersionScore(
            machines_served=len(judged_builds),
            gpus_covered=sum(len(each.covered) for each in judged_builds),
            accelerator_tiers=sum(each.tier for each in judged_builds),
        )
        for version, judged_builds in served.items()
    }


def _best(ranked_builds: RankedBuilds, earlier: Manifest | None) -> JudgedBuild | None:
    """Returns the best build, but prefers one that is already locked if that uses the GPUs equally well."""
    if not ranked_builds.ranked:
        return None
    best = ranked_builds.ranked[0]
    for each in ranked_builds.ranked:
        is_as_good = each.tier == best.tier and len(each.covered) == len(best.covered)
        if is_as_good and earlier and each.build.sha256 in _hashes_of(earlier):
            return each
    return best


def _warnings(
    label: str, version: Version, best: JudgedBuild | None, unrestricted: RankedBuilds
) -> list[FallbackWarning]:
    name, own_best = unrestricted.manifest.name, unrestricted.ranked[0]
    if best and len(best.covered) >= len(own_best.covered):
        return [
            FallbackWarning(each._code, f"On {label}, {each}") for each in warnings_for(best.build, best, unrestricted)
        ]
    idle = words.join([device for device in own_best.covered if not best or device not in best.covered])
    loss = f"cannot use {idle}" if best else "has no build"
    message = (
        f"No single version of {name} serves all these machines, and {version} serves most. On {label} it {loss}; "
        f"{own_best.build} would do. Give that machine a lock of its own."
    )
    if not best:
        return [FallbackWarning("versions-differ", message)]
    return [FallbackWarning("gpu-left-out" if best.covered else "cpu-fallback", message)]


def _in_order(chosen: list[Any], listed: tuple[Any, ...]) -> list[Any]:
    """Returns the chosen artifacts in the manifest's order, which must be kept because it breaks ties."""
    wanted = set(chosen)
    return [artifact for artifact in listed if artifact in wanted]
