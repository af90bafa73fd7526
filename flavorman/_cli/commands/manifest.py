"""`flavorman manifest` adds archives to a manifest, or checks a manifest."""

import posixpath
from argparse import Namespace
from typing import Any

from flavorman._cli import screen
from flavorman._cli.output_file import report_beside
from flavorman._ground.base import words


def run(arguments: Namespace) -> int:
    document, lines = _add(arguments) if arguments.action == "add" else _check(arguments)
    with report_beside(arguments.file):
        if arguments.json:
            screen.emit(document)
        else:
            screen.say("\n".join(lines))
    return 0


def _add(arguments: Namespace) -> tuple[dict[str, Any], list[str]]:
    from flavorman._engines.publish.add import EntryOptions, add_entries

    if arguments.url and not arguments.url.endswith("/") and len(arguments.artifacts) > 1:
        arguments.usage_error("with several artifacts, --url must be a folder's, ending in /")
    values = {
        key: getattr(arguments, key)
        for key in ("version", "flavor", "library", "provides", "min_driver", "yanked", "keep", "channel")
    }
    values["library"] = arguments.library and posixpath.normpath(arguments.library)
    values |= {"cpu_features": arguments.cpu_feature, "env": dict(arguments.env)}
    values |= {"programs": arguments.program_pattern, "more_libraries": arguments.more_library}
    corrections = {key: value for key in ("cuda", "rocm", "vulkan", "platform") if (value := getattr(arguments, key))}
    given = EntryOptions(
        runtime=arguments.runtime,
        url=arguments.url,
        from_index=arguments.from_index or bool(arguments.channel),
        values={key: value for key, value in values.items() if value},
        corrections=corrections | ({"sass": [], "ptx": []} if arguments.any_gpu else {}),
        needs=arguments.needs,
        ignore=arguments.ignore,
        cpu=arguments.cpu,
    )
    lines = add_entries(arguments.file, arguments.name, arguments.artifacts, given)
    return {"manifest": arguments.file, "entries": lines}, lines


def _check(arguments: Namespace) -> tuple[dict[str, Any], list[str]]:
    from flavorman._engines.publish.check import check_manifest
    from flavorman._engines.resolver.explain import needs_upgrade

    manifest, verified, unbound = check_manifest(arguments.file)
    builds, runtimes = len(manifest.builds), len(manifest.runtimes)
    line = (
        f"{arguments.file} is valid: {words.count(builds, 'build')} and {words.count(runtimes, 'runtime')} of "
        f"{manifest.name}; {words.count(verified, 'local artifact')} verified."
    )
    for entry in (*manifest.future_builds, *manifest.future_runtimes):
        screen.warn("needs-upgrade", f"{entry} is not checked. {needs_upgrade(entry)}")
    for lacks in unbound:
        screen.warn("not-bound", lacks)
    return {
        "engine": manifest.name,
        "builds": builds,
        "runtimes": runtimes,
        "verified": verified,
        "unbound": unbound,
    }, [line]
