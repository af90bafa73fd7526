"""Gathers a request from flags, variables, arguments and a parent process, and checks a library against it."""

import os

from flavorman._engines import Engine
from flavorman._engines.model.options import Options
from flavorman._engines.model.plan import Summary
from flavorman._engines.model.request import Request, Setting, flavors_meant, parse_version_limit
from flavorman._ground.base import export_note, settings
from flavorman._ground.base.export_note import ExportNote
from flavorman._ground.manifests.shipped import manifests_in
from flavorman._ground.model.releases import as_version

_PARENT = "the program that started this one"


def request_for(name: str, arguments: Options, flags: Options) -> Request:
    """Merges everything that is asked of an engine into one request.

    All version limits apply together. For the flavor and the lock, the first source that has a value wins.
    """
    name = str(name).strip().lower()
    inherited = export_note.inherited(name)
    parent = inherited or ExportNote()

    given_versions = [(flags.version, "the command line"), (arguments.version, "the program")]
    given_versions += [(text, _PARENT) for text in parent.specifiers]
    version_variable = settings.version_variable(name)
    versions = [*given_versions, (settings.text(version_variable), version_variable)]
    flavors = [
        (flags.flavor, "--flavor"),
        (parent.flags.get("flavor"), f"--flavor of {_PARENT}"),
        *((settings.text(variable), variable) for variable in settings.flavor_variables(name)),
        (arguments.flavor, "the program's flavor="),
        (parent.arguments.get("flavor"), _PARENT),
    ]
    gpu_required = [
        (flags.require_gpu, "--require-gpu"),
        (settings.require_gpu(), "FLAVORMAN_REQUIRE_GPU"),
        (arguments.require_gpu, "the program"),
        (parent.require_gpu, _PARENT),
    ]

    locks = [
        (flags.lock, "--lock"),
        (parent.flags.get("lock"), f"--lock of {_PARENT}"),
        (settings.path("FLAVORMAN_LOCK"), "FLAVORMAN_LOCK"),
        (arguments.lock, "the program's lock="),
        (parent.arguments.get("lock"), _PARENT),
    ]

    all_flags, all_arguments = parent.flags | _for_a_note(flags), parent.arguments | _for_a_note(arguments)
    manifest = all_flags.get("manifest")
    if not manifest and not any(name in manifests_in(folder) for folder in settings.manifest_folders()):
        manifest = all_arguments.get("manifest")
    users_override = parent.override if inherited else settings.text(settings.override_variable(name))
    override = settings.split_paths(users_override or "")
    return Request(
        name,
        version_limits=tuple(parse_version_limit(text, set_by) for text, set_by in versions if text),
        flavor=next((Setting(text, set_by) for text, set_by in flavors if text), None),
        gpu_required_by=next((set_by for is_required, set_by in gpu_required if is_required), None),
        manifest=manifest,
        lock=next((Setting(path, set_by) for path, set_by in locks if path), None),
        override=tuple(override),
        inherited=parent,
        to_repeat=ExportNote(
            override=os.pathsep.join(override) or None,
            specifiers=list(dict.fromkeys(text for text, _ in given_versions if text)),
            flags=all_flags,
            arguments=all_arguments,
            require_gpu=flags.require_gpu or arguments.require_gpu or parent.require_gpu,
        ),
    )


def request_variables(name: str) -> list[str]:
    """Lists the environment variables that are part of a request for this engine."""
    return [
        settings.override_variable(name),
        *settings.flavor_variables(name),
        settings.version_variable(name),
        "FLAVORMAN_REQUIRE_GPU",
        "FLAVORMAN_LOCK",
    ]


def unmet_by(summary: Summary, request: Request, with_flavor: bool) -> str | None:
    """Returns a clause that says which part of a request a library does not meet, or None if it meets all of it."""
    version = as_version(summary["version"])
    if version and (limit := request.limit_excluding(version)):
        return f"its version, {version}, is outside {limit}"
    if with_flavor and request.flavor and not flavors_meant(request.flavor.value, summary["flavor_names"]):
        return f"{request.flavor.set_by} forces the flavor {request.flavor.value}"
    if request.gpu_required_by and not summary["devices"]:
        why = next(iter(summary["unusable_gpus"].values()), summary["visible_gpus"]).rstrip(".")
        return f"{request.gpu_required_by} requires a GPU, and it can use none. {why}"
    return None


def unmet_by_open_engine(engine: Engine, request: Request) -> str | None:
    """Returns a clause that says why an engine that is already open does not meet a new request, or None if it does."""
    variable = settings.override_variable(engine.name)
    if request.override and not is_under(engine.path, request.override) and engine.source != variable:
        return f"{variable} now names another"
    if request.lock and engine.source == "cache":
        from flavorman._engines.catalogue.lock import read_lock

        locked = read_lock(request.lock.value).manifest(engine.name, None)
        hashes = {artifact.sha256 for artifact in (*locked.builds, *locked.runtimes)}
        if not_in_the_lock := [each["file"] for each in engine.artifacts if each["sha256"] not in hashes]:
            return f"the lock {request.lock.value} does not hold {not_in_the_lock[0]}"
    return unmet_by(engine._plan["summary"], request, with_flavor=not request.override)


def is_under(path: str, entries: tuple[str, ...] | list[str]) -> bool:
    """Returns whether a file is one of these paths, or is inside one of them."""
    real = os.path.realpath(path)
    return any(real == root or real.startswith(root + os.sep) for root in map(os.path.realpath, entries))


def _for_a_note(options: Options) -> dict[str, str]:
    """Returns the options that are passed on to child processes by name."""
    keys = {"flavor": options.flavor, "manifest": options.manifest, "lock": options.lock}
    return {key: value for key, value in keys.items() if value}
