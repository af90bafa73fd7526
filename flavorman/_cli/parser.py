"""The command line's grammar and help."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from flavorman import __version__
from flavorman._cli.examples import EXAMPLES
from flavorman._ground.base.words import printable

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "": 86400}
_INTRODUCTION = "flavorman makes packages and native engines use this machine's GPU."
_ENGINE = "an engine's name, optionally with a version range, as in 'mxnet<2'"
_CHECKABLE = (
    "a package's name, a wheel, a lock file, a requirements file or NAME==VERSION; or a folder that holds a package, "
    "an environment, a container image or wheels (default: everything that is installed)"
)
_INSTALLABLE = "a package such as torch, onnxruntime or jax, optionally with a version range, as in 'torch<2.8'"
_MANIFEST = "take the builds from this manifest, which is a path or a URL that ends in #sha256=HASH"
_PYTHON = "use this Python's environment; it does not need flavorman or pip"
_HOST = (
    "ask about another machine: a file saved from `flavorman detect --json`, a GPU such as a100, a GPU and its "
    "driver such as 'RTX 4090/570', or a CUDA version and architecture such as cu112/sm_61"
)


def _epilog(command: str) -> str:
    return "examples:\n" + "\n".join(f"  flavorman {example}" for example in EXAMPLES[command])


def _overview() -> str:
    """Lists the commands by job, with an example for each."""
    lines = [_INTRODUCTION]
    for job, commands in _COMMANDS_BY_JOB.items():
        lines += ["", f"{job}:"]
        for name, command in commands.items():
            lines += [f"  {name:<12}{command.summary}", f"  {'':<12}$ flavorman {EXAMPLES[name][0]}"]
    return "\n".join(lines)


def _age(text: str) -> float:
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw]?)", text.strip().lower()):
        return float(match[1]) * _SECONDS[match[2]]
    raise argparse.ArgumentTypeError(f"'{text}' is not an age such as 30d, 12h or 2w")


def _assignment(text: str) -> tuple[str, str]:
    variable, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not VARIABLE=VALUE")
    return variable, value


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it repeats the arguments


def _command(group: Any, name: str, summary: str, json: bool = True, request: bool = False) -> argparse.ArgumentParser:
    """Adds a command. `request` gives it the options that choose an engine's build."""
    is_in_the_overview = group.dest == "command"
    parser: argparse.ArgumentParser = group.add_parser(
        name,
        **({} if is_in_the_overview else {"help": summary}),
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=_epilog(f"{group._prog_prefix} {name}".partition(" ")[2]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(usage_error=parser.error)
    parser.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help="report each step")
    if json:
        parser.add_argument("--json", action="store_true", help="print one JSON object")
    if request:
        parser.add_argument("--manifest", metavar="FILE", help=_MANIFEST)
        parser.add_argument("--lock", metavar="FILE", help="use only the builds that this flavorman.lock pins")
        parser.add_argument("--flavor", metavar="F", help="use this kind of build, such as cpu, cu112 or cu12, or fail")
        parser.add_argument("--require-gpu", action="store_true", help="fail rather than use the CPU")
    return parser


def build_parser(only: str = "") -> argparse.ArgumentParser:
    """Builds the parser. If `only` names a command, the others are left out, which saves a tenth of a short run."""
    parser = _Parser(
        prog="flavorman",
        description=_overview(),
        epilog="For a command's options and more examples, run `flavorman COMMAND --help`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(json=False)
    parser.add_argument("--version", action="version", version=f"flavorman {__version__}")
    parser.add_argument("-v", "--verbose", action="store_true", help="report each step")
    commands = parser.add_subparsers(prog="flavorman", dest="command", metavar="COMMAND", help="one of those above")

    for name in [only] if only in _COMMANDS else _COMMANDS:
        summary, add_arguments, json, request = _COMMANDS[name]
        add_arguments(_command(commands, name, summary, json, request))
    return parser


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="WHAT", help=_CHECKABLE)
    parser.add_argument("--python", metavar="EXE", help=_PYTHON)
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    summary = "check the environment as it would be after installing this requirement or file; may be repeated"
    parser.add_argument("--with", action="append", dest="added", metavar="WHAT", help=summary)
    parser.add_argument(
        "--download", action="store_true", help="download and read a lock's wheels that flavorman does not know"
    )
    parser.add_argument(
        "--strict", action="store_true", help="also fail if a package leaves any GPU idle, or was not read"
    )
    parser.add_argument("--run", action="store_true", help="also run an operation on each GPU")
    parser.add_argument("--fix", action="store_true", help="show the fix, ask, apply it and check again")
    parser.add_argument("-y", "--yes", action="store_true", help="with --fix, do not ask")


def _install(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=_INSTALLABLE)
    parser.add_argument("--python", metavar="EXE", help=_PYTHON)
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    parser.add_argument("--require-gpu", action="store_true", help="fail if a package would run on the CPU")
    parser.add_argument("--dry-run", action="store_true", help="only show the plan")
    parser.add_argument("--undo", action="store_true", help="undo the last install or fix in the environment")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def _list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", nargs="?", metavar="ENGINE", help=_ENGINE)


def _one_engine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", metavar="ENGINE", help=_ENGINE)


def _resolve(parser: argparse.ArgumentParser) -> None:
    _one_engine(parser)
    parser.add_argument("--host", metavar="H", help=_HOST)


def _fetch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "engines", nargs="*", metavar="ENGINE", help=f"{_ENGINE} (default with --lock: all of its engines)"
    )
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    parser.add_argument(
        "--all",
        action="store_true",
        help="also fetch the CPU build, and the CUDA libraries that the machine already has",
    )
    parser.add_argument("--dry-run", action="store_true", help="only show what would be fetched")
    parser.add_argument("--to", metavar="DIR", help="fill a mirror in this folder instead of the cache")


def _update(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engines", nargs="*", metavar="ENGINE", help=f"{_ENGINE}; default: all")
    _hosts_and_manifest(parser)


def _lock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engines", nargs="+", metavar="ENGINE", help=_ENGINE)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: FLAVORMAN_LOCK, else flavorman.lock")
    _hosts_and_manifest(parser)
    parser.add_argument(
        "--flavor", metavar="F", help="pin only this kind of build, such as cu112 or cu12, and the CPU build"
    )
    parser.add_argument("--require-gpu", action="store_true", help="fail unless each machine gets a GPU build")


def _hosts_and_manifest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    parser.add_argument("--manifest", metavar="FILE", help=_MANIFEST)
    parser.set_defaults(flavor=None, require_gpu=False, lock=None)


def _inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--ignore", action="append", default=[], metavar="PATTERN", help="leave these files out")


def _env(parser: argparse.ArgumentParser) -> None:
    _engines_or_packages(parser)
    parser.add_argument("--shell", choices=("sh", "fish", "powershell"), help="default: powershell on Windows, else sh")


def _run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "flavorman run [options] [ENGINE...] [--package NAME]... -- COMMAND..."
    _engines_or_packages(parser)


def _doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", nargs="?", metavar="ENGINE", help="also download this engine and test it on each GPU")
    parser.add_argument("--python", metavar="EXE", help=_PYTHON)


def _stubs(parser: argparse.ArgumentParser) -> None:
    _one_engine(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")


def _completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", nargs="?", choices=("bash", "zsh", "fish"), help="default: that of SHELL")


def _engines_or_packages(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engines", nargs="*", metavar="ENGINE", help=_ENGINE)
    summary = "give this installed package the CUDA libraries that it lacks; may be repeated"
    parser.add_argument("--package", action="append", default=[], metavar="NAME", help=summary)
    parser.add_argument("--python", metavar="EXE", help="the Python that has the package")


def _manifest_commands(parent: argparse.ArgumentParser) -> None:
    actions = parent.add_subparsers(dest="action", metavar="ACTION", required=True)
    _command(actions, "check", "check a manifest, and compare it with its local archives").add_argument(
        "file", metavar="MANIFEST"
    )
    add = _command(actions, "add", "add archives or wheels to a manifest, reading what each needs")
    add.add_argument("file", metavar="MANIFEST")
    add.add_argument("artifacts", nargs="+", metavar="ARTIFACT")
    add.add_argument("--name", help="the engine's name in a new manifest; default: the file's")
    add.add_argument(
        "--runtime", action="store_true", help="add archives of libraries that builds need, instead of builds"
    )
    where = add.add_mutually_exclusive_group()
    where.add_argument(
        "--url",
        help="where users download it; a URL that ends in / is its folder (default: its path relative to the manifest)",
    )
    where.add_argument("--channel", help="the conda channel that has it; also adds the packages that it links to")
    where.add_argument("--from-index", action="store_true", help="a wheel that pip can download by name")
    for flag, metavar, summary in (
        ("--version", "V", "default: from the file's name"),
        ("--flavor", "F", "default: cpu, the last --cpu-feature, or cu and the toolkit"),
        ("--library", "PATH", "the engine's library inside the artifact"),
        ("--min-driver", "V", "the oldest driver that it works with"),
        ("--yanked", "REASON", "withdraw the build, for this reason"),
        ("--cuda", "V", "correct the toolkit's version"),
        ("--rocm", "V", "correct the ROCm release"),
        ("--vulkan", "V", "correct the least Vulkan version"),
        ("--platform", "TAG", "correct the platform tag"),
    ):
        add.add_argument(flag, metavar=metavar, help=summary)
    summary = "use a GPU build on machines with no GPU too (default: if it loads with no driver)"
    add.add_argument("--cpu", action=argparse.BooleanOptionalAction, help=summary)
    add.add_argument("--any-gpu", action="store_true", help="say that it runs on every GPU, whatever its binary lists")
    for flag, metavar, summary in (
        ("--needs", "SONAME", "a library that it opens on demand: libcudnn.so.9>=9.3"),
        ("--ignore", "PATTERN", "files that are neither inspected nor unpacked"),
        ("--keep", "PATTERN", "more files to unpack"),
        ("--cpu-feature", "NAME", "a processor feature that it needs"),
        ("--more-library", "PATH", "another library whose functions are bound"),
        ("--provides", "PATH", "a runtime's file that builds may need"),
    ):
        add.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{summary}; may be repeated")
    summary = "executables that `run` puts on PATH; may be repeated"
    add.add_argument("--program", dest="program_pattern", action="append", metavar="PATTERN", help=summary)
    add.add_argument(
        "--env",
        action="append",
        default=[],
        type=_assignment,
        metavar="NAME=VALUE",
        help="a variable to set when it is loaded",
    )


def _cache_commands(parent: argparse.ArgumentParser) -> None:
    actions = parent.add_subparsers(dest="action", metavar="ACTION", required=True)
    _command(actions, "dir", "print the cache's folder")
    _command(actions, "list", "show each entry's size and last use")
    _command(actions, "verify", "check every byte, and exit with status 1 if any is wrong")
    prune = _command(actions, "prune", "remove downloads, and abandoned temporary folders")
    prune.add_argument("engines", nargs="*", metavar="ENGINE", help="only what these engines use")
    how = prune.add_mutually_exclusive_group()
    how.add_argument(
        "--older-than",
        type=_age,
        metavar="AGE",
        help="what has not been used for this long, such as 30d or 12h, except what `fetch` downloaded",
    )
    how.add_argument("--all", action="store_true", help="everything that is not in use")
    prune.add_argument("--dry-run", action="store_true", help="only show what would be removed")


class _Command(NamedTuple):
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda parser: None
    json: bool = True
    request: bool = False  # it takes --manifest, --lock, --flavor and --require-gpu


_COMMANDS_BY_JOB = {
    "Make packages such as torch use the GPU": {
        "check": _Command("tell whether packages can use the GPU, and fix them", _check),
        "install": _Command("install the build of a package that can use the GPU", _install),
    },
    "Find out what is wrong": {
        "doctor": _Command("examine the driver, the packages and the engines", _doctor, request=True),
        "detect": _Command("describe this machine's driver, GPUs and libraries"),
        "inspect": _Command("show which GPUs and drivers a wheel or a library needs", _inspect),
    },
    "Use a native engine such as XGBoost or llama.cpp": {
        "list": _Command("list the engines and their builds", _list, request=True),
        "resolve": _Command("show which build a machine would get, and why", _resolve, request=True),
        "load": _Command("choose, download and load the best build", _one_engine, request=True),
        "run": _Command("run a program with the chosen build", _run, json=False, request=True),
        "env": _Command("print the variables that give another program that build", _env, request=True),
        "stubs": _Command("write a typed Python module for an engine's C API", _stubs, json=False, request=True),
    },
    "Prepare other machines": {
        "fetch": _Command("download builds ahead of time, to the cache or a mirror", _fetch, request=True),
        "lock": _Command("pin one version of each engine, and its libraries, by hash", _lock),
        "update": _Command("add newer releases of engines from your package index", _update),
    },
    "Publish an engine": {
        "manifest": _Command("write or check the file that lists an engine's builds", _manifest_commands, json=False)
    },
    "Look after flavorman": {
        "cache": _Command("list, verify or remove what has been downloaded", _cache_commands, json=False),
        "completion": _Command("print a script that lets your shell complete commands", _completion, json=False),
    },
}
_COMMANDS = {name: command for commands in _COMMANDS_BY_JOB.values() for name, command in commands.items()}
