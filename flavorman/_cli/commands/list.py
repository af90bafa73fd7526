from argparse import Namespace
from typing import Any

from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._catalogue.find import engine_names, find_engine
from flavorman._catalogue.read import read_manifest
from flavorman._cli import screen
from flavorman._cli.wishes import wishes_of
from flavorman._model import platforms
from flavorman._model.manifest import Build, Manifest
from flavorman._model.request import flavors_meant, parse_bound


def run(arguments: Namespace) -> int:
    engine = arguments.engine or (arguments.manifest and read_manifest(arguments.manifest).name)
    listed: list[dict[str, Any]] = []
    for name, (specifier, flavor, require_gpu, given) in (
        wishes_of(arguments, e) for e in ([engine] if engine else engine_names())
    ):
        try:
            manifest = find_engine(name, given).manifest
        except FlavormanError as error:
            if engine:
                raise
            listed.append({"name": name, "builds": [], "error": {"code": error.code, "message": error.message}})
            screen.warn(error.code, error.message)
            continue
        builds = _matching(manifest, specifier, flavor, require_gpu)
        listed.append({"name": name, "manifest": manifest.path, "builds": [_as_json(build) for build in builds]})
        if not arguments.json:
            (_show_builds if engine else _show_summary)(name, builds)
    if arguments.json:
        screen.emit({"engines": listed})
    elif not engine:
        screen.say("`flavorman list ENGINE` shows each build.")
    return 0


def _matching(manifest: Manifest, specifier: str | None, flavor: str | None, require_gpu: bool) -> list[Build]:
    bound = parse_bound(specifier or "", "the command line")
    flavors = flavors_meant(flavor, [(build.flavor, build.cuda) for build in manifest.builds]) if flavor else None
    return [
        build
        for build in sorted(manifest.builds, key=lambda build: build.version, reverse=True)
        if bound.specifier.contains(build.version, prereleases=True)
        and (flavors is None or build.flavor in flavors)
        and (build.cuda or not require_gpu)
    ]


def _as_json(build: Build) -> dict[str, Any]:
    keys = ("flavor", "platform", "file", "sha256", "size", "cuda", "sass", "ptx", "cpu_features", "yanked")
    return {
        "version": str(build.version),
        **{key: getattr(build, key) for key in keys},
        "needs": [*map(str, build.needs)],
    }


def _show_summary(name: str, builds: list[Build]) -> None:
    flavors: dict[str, dict[str, None]] = {}
    for build in builds:
        flavors.setdefault(str(build.version), {})[build.flavor] = None
    screen.heading(name)
    screen.fields(((version, ", ".join(names)) for version, names in flavors.items()), indent=2)


def _show_builds(name: str, builds: list[Build]) -> None:
    screen.heading(f"{name}: {words.count(len(builds), 'build')}")
    rows = [(str(b.version), b.flavor, _system(b), words.size(b.size), _code(b)) for b in builds]
    screen.table(("Version", "Flavor", "System", "Size", "GPU code"), rows)


def _system(build: Build) -> str:
    platform = platforms.parse(build.platform)[0]
    return f"{platform.os} {'/'.join(platform.arches)}" if platform.os else "any"


def _code(build: Build) -> str:
    kinds = (("sm", build.sass), ("PTX", build.ptx))
    told = [f"{kind} {' '.join(name.partition('_')[2] for name in names)}" for kind, names in kinds if names]
    return "; ".join(told + ([f"yanked: {build.yanked}"] if build.yanked else []))
