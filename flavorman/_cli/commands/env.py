"""`flavorman env` prints the variables that give another program the chosen build."""

import os
import posixpath
import re
import shlex
import sys
from argparse import Namespace
from typing import NamedTuple

from flavorman._cli import screen
from flavorman._cli.flags import engines_and_flags
from flavorman._engines.loader.attempt import AttemptDepth
from flavorman._engines.loader.context import LoadContext, context_for_this_process
from flavorman._engines.loader.handover import variables_for
from flavorman._engines.loader.origins import search_origins
from flavorman._engines.loader.plans import plan_of
from flavorman._engines.model.plan import Opening
from flavorman._ground.base import export_note, stderr, words
from flavorman._ground.base.codes import WarningCode
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.process import ProcessState
from flavorman._ground.store.cache.cache import Cache
from flavorman._ground.store.cache.links import fits_on_a_search_path
from flavorman._ground.store.fetcher import Fetcher
from flavorman._ground.system import system


class Handover(NamedTuple):
    variables: dict[str, str | None]  # None unsets one
    programs: list[str]  # the builds' own
    program_patterns: list[str]  # what the engines' programs are called, in any of their builds


def run(arguments: Namespace) -> int:
    variables = handover_for(arguments).variables
    for name in filter(export_note.is_note, variables):  # which may repeat a manifest's URL
        variables[name] = words.redacted(variables[name] or "")
    if arguments.json:
        screen.emit_as_it_is({"variables": variables})
        return 0
    shell = arguments.shell or ("powershell" if sys.platform == "win32" else "sh")
    line = {"sh": _sh, "fish": _fish, "powershell": _powershell}[shell]
    sys.stdout.buffer.write(os.fsencode("".join(f"{line(*pair)}\n" for pair in variables.items())))
    return 0


def handover_for(arguments: Namespace) -> Handover:
    if not arguments.engines and not arguments.package:
        arguments.usage_error("name an engine, or an installed package with --package")
    handover = Handover({}, [], [])
    variables = handover.variables
    for name, flags in engines_and_flags(arguments):
        context = context_for_this_process(name, flags=flags, for_its_package=True)
        plan = plan_of(
            search_origins(context, AttemptDepth.TRY, Fetcher(Cache(runs_programs=True), stderr.own_display()))
        )
        for code, message in plan["warnings"] + _about_its_package(context) + _about_programs(plan["opening"]):
            screen.warn(code, message)
        _require_to_fit(name, plan["opening"])
        variables |= variables_for(context.request, plan["opening"], plan["leases"], variables)
        handover.programs.extend(plan["opening"]["programs"])
        patterns = {pattern for build in context.known_engine.manifest.builds for pattern in build.programs}
        handover.program_patterns.extend(map(posixpath.basename, patterns))
    for name in arguments.package:
        so_far = variables.get(system.LOADER_PATH, os.environ.get(system.LOADER_PATH))
        variables |= _for_a_package(name, arguments, so_far)
    return handover


def _require_to_fit(name: str, opening: Opening) -> None:
    for folder in map(os.path.dirname, opening["preload"]):
        if not fits_on_a_search_path(folder):
            raise FlavormanError(
                "bad-setting",
                f"{name} needs libraries from {folder}, and {system.LOADER_PATH} cannot hold a name with a colon "
                "or a semicolon. Rename that folder, or set FLAVORMAN_CACHE_DIR to another.",
            )


def _about_its_package(context: LoadContext) -> list[tuple[WarningCode, str]]:
    name, registration = context.name, context.known_engine.registration
    if not registration.package_version or registration.package_reads_variable:
        return []
    message = (
        f"The installed {name} package ({registration.package_version}) ignores the variable and loads its own "
        "library. Only programs that read it, or that call flavorman.load, get this build. To give that "
        f"package its CUDA libraries and download no engine, use --package {name}."
    )
    return [("variable-ignored", message)]


def _about_programs(opening: Opening) -> list[tuple[WarningCode, str]]:
    barred = [path for path in opening["programs"] if not os.access(path, os.X_OK)]
    if not barred:
        return []
    message = (
        f"{barred[0]}{f' and {len(barred) - 1} more' if barred[1:] else ''} may not be executed, so a shell would "
        "start another program of that name. Make it executable with `chmod +x`."
    )
    return [("other-program", message)]


def _for_a_package(name: str, arguments: Namespace, loader_path: str | None) -> dict[str, str | None]:
    from flavorman._packages.apply.preload import folders_first, preloading_for
    from flavorman._packages.facts.users_environment import environment_for_a_command

    program = next(iter(arguments.program), "")
    is_a_python = re.fullmatch(r"python[0-9.]*(\.exe)?", os.path.basename(program))
    environment = environment_for_a_command(arguments.python or (program if is_a_python else None))
    process = ProcessState(environment.import_folders, environment.prefix, [], [])
    preloading = preloading_for(name, environment, process, Fetcher(Cache(), stderr.own_display()))
    for code, message in preloading["warnings"]:
        screen.warn(code, message)
    with_folders = folders_first(preloading["paths"], loader_path)
    return preloading["variables"] | ({system.LOADER_PATH: with_folders} if preloading["paths"] else {})


def _sh(variable: str, value: str | None) -> str:
    if variable[0].isdigit():
        raise FlavormanError(
            "bad-setting", f"sh cannot set {variable}, as it starts with a digit. Use `flavorman run` or --json."
        )
    return f"unset {variable}" if value is None else f"export {variable}={shlex.quote(value)}"


def _fish(variable: str, value: str | None) -> str:
    """Returns the line that sets a variable in fish, which keeps a variable whose name ends in PATH as a list."""
    if value is None:
        return f"set -e {variable}"
    return f"set -gx {variable} '" + re.sub(r"(['\\])", r"\\\1", value) + "'"


def _powershell(variable: str, value: str | None) -> str:
    if value is None:
        return f"$env:{variable} = $null"
    # PowerShell decodes a pipe by the console's code page and takes curly quotes for quotes, so only ASCII is written.
    pieces = []
    for plain, other in re.findall(r"([ -~]+)|([^ -~]+)", value):
        units = memoryview(other.encode("utf-16-le", "surrogatepass")).cast("H")
        pieces += ["'" + plain.replace("'", "''") + "'"] if plain else [f"[char]0x{unit:04x}" for unit in units]
    return f"$env:{variable} = " + " + ".join(pieces if pieces and pieces[0][0] == "'" else ["''", *pieces])
