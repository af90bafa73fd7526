"""Gives a custom build, or a copy that is already loaded, the care that a manifest's build gets."""

import glob
import os
from dataclasses import replace

from packaging.version import Version

from flavorman._accelerators.cuda import drivers
from flavorman._accelerators.cuda import libraries as cuda_libraries
from flavorman._accelerators.cuda.installed import find_cuda_libraries
from flavorman._base import settings, words
from flavorman._base.errors import FlavormanError
from flavorman._base.versions import major
from flavorman._binary.library import read_library
from flavorman._binding.tables import functions_in
from flavorman._engines.hooks import hook
from flavorman._loader.cached import without_the_hosts_copies
from flavorman._loader.candidate import UNKNOWN_VERSION, Candidate, as_version, settle_functions, tables_of
from flavorman._loader.custom_search import Search, is_archive, is_engines_library
from flavorman._loader.preload import require_no_clash
from flavorman._loader.recipe import Recipe
from flavorman._loader.situation import Situation
from flavorman._loader.trial import TrialFailed
from flavorman._model.manifest import Api, Artifact, Build, Manifest, Need, Runtime
from flavorman._model.platforms import tag_for
from flavorman._model.request import Request, Wish, flavors_meant
from flavorman._resolver import explain
from flavorman._resolver.judge import Judge, Verdict
from flavorman._resolver.supply import Supply
from flavorman._store.archives.selection import is_library
from flavorman._store.cache.entry import Entry
from flavorman._store.fetcher import Fetcher, OwnFileFetcher
from flavorman._store.transfer import sha256_of_file
from flavorman._survey import Survey, survey

CUSTOM = "custom"
PROCESS = "process"


def ready_custom(
    situation: Situation, hit: str, source: str, fetcher: Fetcher, held: dict[str, str], search: Search
) -> tuple[Candidate, Recipe]:
    """Raises `load-failed` or `bad-binary` with the cause; the caller says whose library it was."""
    search.looked_at.append(hit)
    archive = _unpacked(situation, hit, fetcher) if is_archive(hit) else {}
    home = next(iter(archive.values()), None)
    path = _library_in(home, situation.offer.manifest) if home else hit
    judge, verdict = _judged(situation, path, home)
    if source == PROCESS:
        verdict.supply = Supply()
    notes: list[tuple[str, str]] = []
    while True:
        require_no_clash(verdict.supply, verdict.build.cuda, held)
        # Where a need is unmet, the trial has the last word, and nothing is fetched for it.
        runtimes = [] if verdict.supply.unmet else verdict.supply.runtimes
        entries = archive | fetcher.into_cache(situation.ask.name, f"the custom {situation.ask.name}", runtimes)
        candidate = Candidate(situation, fetcher.cache, held, verdict, path, source, entries, home, list(notes))
        try:
            return candidate, _tried(candidate, search)
        except TrialFailed as error:
            retry = without_the_hosts_copies(judge, verdict, error)
            if not retry or retry[1].misfits:
                advice = [f"{misfit.problem} {misfit.fix or ''}".strip() for misfit in verdict.misfits]
                raise FlavormanError("load-failed", " ".join([error.message, *advice])) from None
            judge, verdict, note = retry
            notes.append(note)


def unmet_wish(recipe: Recipe, request: Request, with_flavor: bool) -> str | None:
    """The part of a request that a library does not meet, as a clause."""
    version = as_version(recipe["version"])
    if version and (bound := request.bound_against(version)):
        return f"its version, {version}, is outside {bound}"
    if with_flavor and (wish := request.flavor):
        built_as = drivers.flavor_name(recipe["cuda"]) if recipe["cuda"] else "cpu"
        names = {recipe["flavor"], built_as if recipe["flavor"] == CUSTOM else recipe["flavor"]}
        if not flavors_meant(wish.value, [(name, recipe["cuda"]) for name in names]):
            return f"{wish.source} forces the flavor {wish.value}"
    if request.gpu_required_by and not recipe["gpus"]:
        why = next(iter(recipe["unusable"].values()), recipe["visible"]).rstrip(".")
        return f"{request.gpu_required_by} requires a GPU, and it can use none. {why}"
    return None


def is_the_override(path: str, entries: list[str]) -> bool:
    real = os.path.realpath(path)
    return any(real == root or real.startswith(root + os.sep) for root in map(os.path.realpath, entries))


def _unpacked(situation: Situation, path: str, fetcher: Fetcher) -> dict[Artifact, Entry]:
    try:
        size, sha256 = os.path.getsize(path), sha256_of_file(path)
    except OSError as error:
        raise FlavormanError("bad-binary", f"It cannot be read: {words.cause(error)}.") from None
    newest = _newest(situation.offer.manifest)
    archive = Runtime(
        provides=(), platform="any", file=os.path.basename(path), url=path, sha256=sha256, size=size,
        keep=newest.keep if newest else (), ignore=newest.ignore if newest else (),
    )  # fmt: skip
    try:
        return OwnFileFetcher(fetcher.cache).into_cache(situation.ask.name, archive.file, [archive])
    except FlavormanError as error:
        raise FlavormanError("bad-binary", error.message) if error.code == "unavailable" else error from None


def _library_in(home: Entry, manifest: Manifest) -> str:
    for inner in sorted([*home.files, *home.links], key=len):
        if is_engines_library(inner, manifest):
            return home.path(inner)
    raise FlavormanError("bad-binary", f"It holds no library of {manifest.name}.")


def _newest(manifest: Manifest, cuda: str | None = None) -> Build | None:
    builds = [b for b in manifest.builds if not cuda or (b.cuda and major(b.cuda) == major(cuda))]
    return max(builds, key=lambda build: (not build.version.is_prerelease, build.version), default=None)


def _judged(situation: Situation, path: str, home: Entry | None) -> tuple[Judge, Verdict]:
    manifest, host = situation.offer.manifest, situation.host
    folder = os.path.dirname(os.path.realpath(path))
    plugins = [
        os.path.join(folder, name)
        for pattern in hook(situation.offer.hooks, "plugins", ())
        for name in glob.glob(pattern, root_dir=folder)
    ]
    found = survey([path, *plugins], [home.path(inner) for inner in home.files if is_library(inner)] if home else [])
    uses_cuda = found.sass or found.ptx or any(cuda_libraries.is_cuda_family(n) for n in found.needs)
    cuda = found.cuda or (((host.driver and host.driver.cuda) or "12") if uses_cuda else None)
    like = _newest(manifest, cuda)
    build = Build(
        version=Version("0"),
        flavor=CUSTOM,
        library=path,
        platform=tag_for(found.os, found.arch.replace(" ", "_").replace("-", "_"), found.glibc or found.os_version),
        file=os.path.basename(path),
        sha256="",
        size=0,
        cuda=cuda,
        sass=tuple(found.sass),
        ptx=tuple(found.ptx),
        needs=_needs(found, like if cuda and hook(situation.offer.hooks, "opens_cuda_on_demand") else None),
        env=like.env if like else {},
    )
    # Folders compiled into the library are where its maker's toolkit is.
    own_folders = [entry for entry in read_library(path).search_path if os.path.isabs(entry)]
    host = replace(host, libraries=find_cuda_libraries(own_folders) + host.libraries)
    judge = Judge(host, replace(manifest, builds=(build,)), Request(flavor=Wish(CUSTOM, "")))
    verdict = judge.verdict(build)
    if wrong := [misfit for misfit in verdict.misfits if misfit.code in ("platform", "libc")]:
        raise FlavormanError("load-failed", " ".join(f"{m.problem} {m.fix or ''}".strip() for m in wrong))
    return judge, verdict


def _needs(found: Survey, like: Build | None) -> tuple[Need, ...]:
    """What a library opens on demand is not in its bytes, so a published build for its CUDA stands in."""
    named = {cuda_libraries.stem(soname) for soname in found.needs}
    on_demand = [n for n in like.needs if cuda_libraries.is_cuda_family(n.soname)] if like else []
    return *map(Need, found.needs), *(Need(n.soname) for n in on_demand if cuda_libraries.stem(n.soname) not in named)


def _tried(candidate: Candidate, search: Search) -> Recipe:
    situation, path = candidate.situation, candidate.path
    manifest = situation.offer.manifest
    trial_api = situation.offer.hooks_manifest.api
    if manifest.path != situation.offer.hooks_manifest.path:
        trial_api = replace(trial_api, check=manifest.api.check, version=manifest.api.version)

    # Which declarations suit it depends on its version, which only the trial can tell.
    headers = {api: search.headers_near(path, api) for api in {manifest.api, *(b.api for b in manifest.builds)}}
    functions = set()
    for api in headers:
        functions.update(
            functions_in(tables_of(situation, candidate.source_of(api, headers[api]), candidate.cache).tables)
        )
    recipe, passed = candidate.try_out(trial_api, search.headers_near(path, trial_api), sorted(functions))
    version = as_version(passed.version)
    api = _api_for(manifest, version)
    candidate.bind(recipe, api, headers[api])
    settle_functions(recipe, passed, from_headers=bool(headers[api]))
    recipe["version"] = str(version) if version else passed.version or UNKNOWN_VERSION
    _tell_about_gpus(candidate, recipe)
    return recipe


def _api_for(manifest: Manifest, version: Version | None) -> Api:
    """That of the newest published build that is no newer, else of the oldest."""
    if not version or not manifest.builds:
        return manifest.api
    in_order = sorted(manifest.builds, key=lambda build: build.version)
    return [in_order[0], *(build for build in in_order if build.version.release <= version.release)][-1].api


def _tell_about_gpus(candidate: Candidate, recipe: Recipe) -> None:
    situation, verdict = candidate.situation, candidate.verdict
    outcome, name = situation.outcome, situation.ask.name
    blockers = [misfit for misfit in verdict.waived if misfit.code != "gpu-architecture" or not verdict.covered]
    recipe["gpus"] = [] if blockers else [gpu.index for gpu in verdict.covered]
    whose = "that is already loaded" if candidate.source == PROCESS else f"from {candidate.source}"
    label = f"The {name} {whose} ({candidate.path})"
    if recipe["gpus"]:
        recipe["warnings"] = explain.gpu_warnings(label, verdict, outcome)
        for gpu in set(verdict.code) - set(verdict.covered):
            recipe["unusable"][gpu.index] = f"That is {gpu}. {explain.why_left_out(verdict, gpu, outcome)}"
    else:
        why = " ".join(f"{m.problem} {m.fix or ''}".strip() for m in blockers) or "It is a CPU-only build."
        if better := next((each for each in outcome.ranked if each.covered), None):
            undo = (
                f"Load {name} through flavorman first" if candidate.source == PROCESS else f"Unset {candidate.source}"
            )
            why += f" {undo} to get {better.build}, which can use the GPU."
        elif situation.host.gpus and not any(misfit.fix for misfit in blockers):
            why += (
                f" Build it with CUDA for {situation.host.gpus[0].sm}, "
                f"and set {settings.override_variable(name)} to that."
            )
        elif not blockers:
            why += f" {explain.why_no_gpu(outcome)}"
        recipe["unusable"] = {gpu.index: f"That is {gpu}. {why}" for gpu in situation.host.gpus}
        if explain.expects_a_gpu(outcome) or (verdict.build.cuda and situation.host.gpus):
            recipe["warnings"] = [("cpu-fallback", f"{label} will run on the CPU. {why}")]
    recipe["warnings"] += candidate.warnings
