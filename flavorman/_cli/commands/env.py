import os
import re
import shlex
import sys
from argparse import Namespace

from flavorman._cli import screen
from flavorman._cli.wishes import wishes_of_each
from flavorman._engines.hooks import hook
from flavorman._loader.handover import variables_for
from flavorman._loader.prepare import prepare
from flavorman._loader.situation import assess
from flavorman._system import system


def run(arguments: Namespace) -> int:
    variables = chosen_variables(arguments)
    if arguments.json:
        screen.emit({"variables": variables})
        return 0
    line = _powershell if (arguments.shell or ("powershell" if sys.platform == "win32" else "sh")) != "sh" else _sh
    sys.stdout.buffer.write(os.fsencode("".join(f"{line(*pair)}\n" for pair in variables.items())))
    return 0


def chosen_variables(arguments: Namespace) -> dict[str, str | None]:
    variables: dict[str, str | None] = {}
    for name, flags in wishes_of_each(arguments):
        situation = assess(name, flags=flags, for_its_package=True)
        recipe = prepare(situation).recipe
        for code, message in recipe["warnings"]:
            screen.warn(code, message)
        if situation.package_version and not hook(situation.offer.hooks, "package_reads_variable", False):
            screen.warn(
                "variable-ignored",
                f"The installed {name} package ({situation.package_version}) ignores the variable and loads its own "
                "library. Only programs that read it, or that call flavorman.load, get this build.",
            )
        so_far = variables.get(system.LOADER_PATH, os.environ.get(system.LOADER_PATH))
        variables |= variables_for(situation.ask, recipe, so_far or "")
    return variables


def _sh(variable: str, value: str | None) -> str:
    return f"unset {variable}" if value is None else f"export {variable}={shlex.quote(value)}"


def _powershell(variable: str, value: str | None) -> str:
    if value is None:
        return f"$env:{variable} = $null"
    # PowerShell decodes a pipe by the console's code page and takes curly quotes for quotes, so only ASCII is written.
    pieces = []
    for plain, other in re.findall(r"([ -~]+)|([^ -~]+)", value):
        units = memoryview(other.encode("utf-16-le", "surrogatepass")).cast("H")
        pieces += ["'" + plain.replace("'", "''") + "'"] if plain else [f"[char]0x{unit:04x}" for unit in units]
    return f"$env:{variable} = " + " + ".join(pieces if pieces and pieces[0][0] == "'" else ["''", *pieces])
