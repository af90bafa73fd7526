"""`flavorman list` lists the engines and their builds."""

from argparse import Namespace
from typing import Any

from flavorman._cli import screen
from flavorman._cli.flags import engine_and_flags
from flavorman._engines.catalogue.find import KnownEngine, engine_names
from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.loader.context import context_of, detect_for
from flavorman._engines.loader.known_engines import known_engine_for, manifest_at
from flavorman._engines.loader.request import request_for
from flavorman._engines.model.options import NO_OPTIONS, Options
from flavorman._engines.model.request import Request, parse_version_limit
from flavorman._engines.resolver.explain import needs_upgrade
from flavorman._engines.resolver.resolve import RankedBuilds, flavors_among
from flavorman._engines.sources.availability import ArtifactAvailability
from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.process import this_process
from flavorman._ground.model import platforms
from flavorman._ground.model.manifest import Build, Manifest


def run(arguments: Namespace) -> int:
    engine = arguments.engine or (arguments.manifest and manifest_at(arguments.manifest).name)
    process, listed = this_process(), dict[str, dict[str, Any]]()
    known_engines_by_name: dict[str, tuple[Request, KnownEngine, Options]] = {}
    for given in [engine] if engine else engine_names():
        name, flags = engine_and_flags(arguments, given)
        try:
            request = request_for(name, NO_OPTIONS, flags)
            known_engines_by_name[name] = (
                request,
                known_engine_for(request, registration_of(name, process.import_folders)),
                flags,
            )
        except FlavormanError as error:
            if engine:
                raise
            if error.code != "not-locked":
                listed[name] = {"name": name, "builds": [], "error": {"code": error.code, "message": error.message}}
                screen.warn(error.code, error.message)
    detection = detect_for([known_engine for _, known_engine, _ in known_engines_by_name.values()], process)
    availability = ArtifactAvailability()
    for name, (request, known_engine, flags) in known_engines_by_name.items():
        for warning in known_engine.warnings:
            screen.warn(warning.code, warning.message)
        ranked_builds = context_of(request, known_engine, process, detection, availability).ranked_builds
        builds, here = _matching(known_engine.manifest, flags), _here(ranked_builds)
        as_json = [_as_json(build) | {"here": here[build]} for build in builds]
        listed[name] = {"name": name, "manifest": known_engine.manifest.path, "builds": as_json}
        if not arguments.json:
            show = _show_builds if engine else _show_summary
            shown = [build for build in builds if arguments.verbose or here[build] != "platform"] or builds
            show(name, shown, here)
            if engine and (folded := len(builds) - len(shown)):
                screen.say(f"{words.count(folded, 'build')} for other platforms not shown; -v shows them.")
        for entry in known_engine.manifest.future_builds:
            screen.warn("needs-upgrade", f"{name} {entry} is not listed. {needs_upgrade(entry)}")
    if arguments.json:
        screen.emit({"engines": [listed[name] for name in sorted(listed)]})
    elif not engine:
        screen.say("`flavorman list ENGINE` shows each build.")
    return 0


def _here(ranked_builds: RankedBuilds) -> dict[Build, str]:
    """Returns `chosen`, `runs` or the code of the first reason against it, for each build on this machine."""
    here = {judged.build: str(judged.incompatibilities[0].code) for judged in ranked_builds.rejected}
    return here | {judged.build: "runs" if rank else "chosen" for rank, judged in enumerate(ranked_builds.ranked)}


def _matching(manifest: Manifest, flags: Options) -> list[Build]:
    bound = parse_version_limit(flags.version or "", "the command line")
    flavors = flavors_among(flags.flavor, list(manifest.builds)) if flags.flavor else None
    return [
        build
        for build in sorted(manifest.builds, key=lambda build: build.version, reverse=True)
        if bound.specifier.contains(build.version, prereleases=True)
        and (flavors is None or build.flavor in flavors or ("cpu" in flavors and build.requirements.runs_on_cpu))
        and (build.accelerators or not flags.require_gpu)
    ]


def _as_json(build: Build) -> dict[str, Any]:
    requirements = build.requirements
    return {
        "version": str(build.version),
        "flavor": build.flavor,
        "platform": requirements.platform,
        "file": build.file,
        "sha256": build.sha256,
        "size": build.size,
        **registry.keys_of(requirements),
        "cpu": requirements.runs_on_cpu or not requirements.gpu_code,
        "cpu_features": requirements.cpu_features,
        "yanked": build.yanked,
        "needs": [str(need) for need in requirements.needs],
    }


def _show_summary(name: str, builds: list[Build], here: dict[Build, str]) -> None:
    flavors: dict[str, dict[str, None]] = {}
    for build in builds:
        flavors.setdefault(str(build.version), {})[build.flavor] = None
    chosen = next((build for build in here if here[build] == "chosen"), None)
    screen.heading(f"{name}: {f'this machine gets {chosen}' if chosen else 'no build fits this machine'}")
    screen.fields(((version, ", ".join(names)) for version, names in flavors.items()), indent=2)


def _show_builds(name: str, builds: list[Build], here: dict[Build, str]) -> None:
    screen.heading(f"{name}: {words.count(len(builds), 'build')}")
    rows = [(str(b.version), b.flavor, _system(b), words.size(b.size), here[b], _code(b)) for b in builds]
    screen.table(("Version", "Flavor", "System", "Size", "Here", "GPU code"), rows)


def _system(build: Build) -> str:
    platform = platforms.parse(build.requirements.platform)[0]
    return f"{platform.os} {'/'.join(platform.arches)}" if platform.os else "any"


def _code(build: Build) -> str:
    parts = [registry.accelerator_of(code).entries.in_brief(code) for code in build.requirements.gpu_code]
    parts += ["also the CPU"] if build.requirements.runs_on_cpu else []
    if build.yanked:
        parts.append(f"yanked: {build.yanked}")
    return "; ".join(filter(None, parts))
