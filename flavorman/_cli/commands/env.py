import os
import re
import shlex
import sys
from argparse import Namespace

from flavorman._base import stderr
from flavorman._base.errors import FlavormanError
from flavorman._cli import screen
from flavorman._cli.flags import engines_and_flags
from flavorman._loader.attempt import Stage
from flavorman._loader.handover import fits_on_the_loader_path, variables_for
from flavorman._loader.origins import select
from flavorman._loader.plans import plan_of
from flavorman._loader.situation import assess_here
from flavorman._model.process import Process
from flavorman._store.cache.cache import Cache
from flavorman._store.fetcher import Fetcher
from flavorman._system import system


def run(arguments: Namespace) -> int:
    variables = chosen_variables(arguments)
    if arguments.json:
        screen.emit({"variables": variables})
        return 0
    shell = arguments.shell or ("powershell" if sys.platform == "win32" else "sh")
    line = {"sh": _sh, "fish": _fish, "powershell": _powershell}[shell]
    sys.stdout.buffer.write(os.fsencode("".join(f"{line(*pair)}\n" for pair in variables.items())))
    return 0


def chosen_variables(arguments: Namespace) -> dict[str, str | None]:
    if not arguments.engines and not arguments.package:
        arguments.usage_error("name an engine, or an installed package with --package")
    variables: dict[str, str | None] = {}
    for name, flags in engines_and_flags(arguments):
        situation = assess_here(name, flags=flags, for_its_package=True)
        plan = plan_of(select(situation, Stage.TRY, Fetcher(Cache(), stderr.own_display())))
        for code, message in plan["warnings"]:
            screen.warn(code, message)
        for folder in map(os.path.dirname, plan["opening"]["preload"]):
            if not fits_on_the_loader_path(folder):
                raise FlavormanError(
                    "bad-setting",
                    f"{name} needs libraries from {folder}, and {system.LOADER_PATH} cannot hold a name with a colon "
                    "or a semicolon. Rename that folder, or set FLAVORMAN_CACHE_DIR to another.",
                )
        registration = situation.offer.registration
        if registration.package_version and not registration.package_reads_variable:
            screen.warn(
                "variable-ignored",
                f"The installed {name} package ({registration.package_version}) ignores the variable and loads its own "
                "library. Only programs that read it, or that call flavorman.load, get this build. To give that "
                f"package its CUDA libraries and download no engine, use --package {name}.",
            )
        so_far = variables.get(system.LOADER_PATH, os.environ.get(system.LOADER_PATH))
        earlier_programs = variables.get("PATH")
        variables |= variables_for(situation.request, plan["opening"], plan["leases"], so_far or "")
        if earlier_programs and plan["opening"]["program_folders"]:
            variables["PATH"] = os.pathsep.join([*plan["opening"]["program_folders"], earlier_programs])
    for name in arguments.package:
        so_far = variables.get(system.LOADER_PATH, os.environ.get(system.LOADER_PATH))
        variables |= _for_a_package(name, arguments, so_far)
    return variables


def _for_a_package(name: str, arguments: Namespace, loader_path: str | None) -> dict[str, str | None]:
    from flavorman._packages.environment import environment_of
    from flavorman._packages.preload import folders_first, preloading_for

    program = next(iter(arguments.program), "")
    is_a_python = re.fullmatch(r"python[0-9.]*(\.exe)?", os.path.basename(program))
    environment = environment_of(arguments.python or (program if is_a_python else None))
    process = Process(environment.import_folders, environment.prefix, [], [], [])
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
    """fish splits a variable whose name ends in PATH at its colons, and joins it again for programs."""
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
