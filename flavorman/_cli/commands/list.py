from argparse import Namespace
from typing import Any

from flavorman._cli import screen
from flavorman._cli.flags import engine_and_flags
from flavorman._engines.catalogue.find import KnownEngine, engine_names
from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.loader.context import detect_for, situation_of
from flavorman._engines.loader.offers import manifest_at, offer_for
from flavorman._engines.loader.request import request_for
from flavorman._engines.model.options import NO_OPTIONS, Options
from flavorman._engines.model.request import Request, parse_bound
from flavorman._engines.resolver.explain import needs_upgrade
from flavorman._engines.resolver.resolve import RankedBuilds, flavors_among
from flavorman._engines.sources.holdings import Holdings
from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.process import this_process
from flavorman._ground.model import platforms
from flavorman._ground.model.manifest import Build, Manifest


def run(arguments: Namespace) -> int:
    engine = arguments.engine or (arguments.manifest and manifest_at(arguments.manifest).name)
    process, listed = this_process(), dict[str, dict[str, Any]]()
    offers: dict[str, tuple[Request, KnownEngine, Options]] = {}
    for given in [engine] if engine else engine_names():
        name, flags = engine_and_flags(arguments, given)
        try:
            request = request_for(name, NO_OPTIONS, flags)
            offers[name] = request, offer_for(request, registration_of(name, process.import_folders)), flags
        except FlavormanError as error:
            if engine:
                raise
            if error.code != "not-locked":
                listed[name] = {"name": name, "builds": [], "error": {"code": error.code, "message": error.message}}
                screen.warn(error.code, error.message)
    detection = detect_for([offer for _, offer, _ in offers.values()], process)
    holdings = Holdings()
    for name, (request, offer, flags) in offers.items():
        for warning in offer.warnings:
            screen.warn(warning.code, warning.message)
        outcome = situation_of(request, offer, process, detection, holdings).outcome
        builds, here = _matching(offer.manifest, flags), _here(outcome)
        as_json = [_as_json(build) | {"here": here[build]} for build in builds]
        listed[name] = {"name": name, "manifest": offer.manifest.path, "builds": as_json}
        if not arguments.json:
            show = _show_builds if engine else _show_summary
            shown = [build for build in builds if arguments.verbose or here[build] != "platform"] or builds
            show(name, shown, here)
            if engine and (folded := len(builds) - len(shown)):
                screen.say(f"{words.count(folded, 'build')} for other platforms not shown; -v shows them.")
        for entry in offer.manifest.future_builds:
            screen.warn("needs-upgrade", f"{name} {entry} is not listed. {needs_upgrade(entry)}")
    if arguments.json:
        screen.emit({"engines": [listed[name] for name in sorted(listed)]})
    elif not engine:
        screen.say("`flavorman list ENGINE` shows each build.")
    return 0


def _here(outcome: RankedBuilds) -> dict[Build, str]:
    """Says of each build whether it is `chosen` on this machine, or `runs`, or else the code of the first reason."""
    here = {verdict.build: str(verdict.incompatibilities[0].code) for verdict in outcome.rejected}
    return here | {verdict.build: "runs" if rank else "chosen" for rank, verdict in enumerate(outcome.ranked)}


def _matching(manifest: Manifest, flags: Options) -> list[Build]:
    bound = parse_bound(flags.version or "", "the command line")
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
