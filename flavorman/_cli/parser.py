"""The command line's grammar and help."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from flavorman import __version__
from flavorman._cli.examples import EXAMPLES
from flavorman._ground.base.words import printable

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "": 86400}
_ENGINE = "an engine's name, with a specifier if you like: 'mxnet<2'"
_CHECKABLE = (
    "a name, a wheel, a lock, requirements, or the folder of a package, an environment, an image or wheels; "
    "default: all that is installed"
)
_INSTALLABLE = "a package such as torch, onnxruntime or jax, with a specifier if you like: 'torch<2.8'"
_MANIFEST = "take the builds from this manifest: a path, or a URL that ends in #sha256=HASH"
_PYTHON = "another environment's Python; it need not have flavorman or pip"
_HOST = "a saved `detect --json` file, a card such as a100 or 'RTX 4090/570', or cu112/sm_61, gfx1100, vulkan"


def _epilog(command: str) -> str:
    return "examples:\n" + "\n".join(f"  flavorman {example}" for example in EXAMPLES[command])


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
    parser: argparse.ArgumentParser = group.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=_epilog(f"{group._prog_prefix} {name}".partition(" ")[2]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(usage_error=parser.error)
    parser.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help="tell each step")
    if json:
        parser.add_argument("--json", action="store_true", help="print one JSON object")
    if request:
        parser.add_argument("--manifest", metavar="FILE", help=_MANIFEST)
        parser.add_argument("--lock", metavar="FILE", help="take only what this lock holds")
        parser.add_argument("--flavor", metavar="F", help="this flavor or an error: cpu, cu112, cu12")
        parser.add_argument("--require-gpu", action="store_true", help="fail rather than use the CPU")
    return parser


def build_parser(only: str = "") -> argparse.ArgumentParser:
    """Where `only` names a command, the others are left out, as building them all takes a tenth of a short run."""
    parser = _Parser(
        prog="flavorman",
        description="Gets the right native engine running on this machine.",
        epilog=_epilog(""),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(json=False)
    parser.add_argument("--version", action="version", version=f"flavorman {__version__}")
    parser.add_argument("-v", "--verbose", action="store_true", help="tell each step")
    commands = parser.add_subparsers(prog="flavorman", dest="command", metavar="COMMAND")

    for name in [only] if only in _COMMANDS else _COMMANDS:
        summary, add_arguments, json, request = _COMMANDS[name]
        add_arguments(_command(commands, name, summary, json, request))
    return parser


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="WHAT", help=_CHECKABLE)
    parser.add_argument("--python", metavar="EXE", help=_PYTHON)
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    summary = "judge the environment as it would be with this requirement or file installed; may be repeated"
    parser.add_argument("--with", action="append", dest="added", metavar="WHAT", help=summary)
    parser.add_argument(
        "--download", action="store_true", help="fetch and read the wheels that flavorman has no facts on"
    )
    parser.add_argument(
        "--strict", action="store_true", help="also fail if a package leaves any GPU idle, or is unread"
    )
    parser.add_argument("--run", action="store_true", help="also run an operation on each GPU")
    parser.add_argument("--fix", action="store_true", help="cure what can be cured, after asking, and check again")
    parser.add_argument("-y", "--yes", action="store_true", help="with --fix, do not ask")


def _install(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=_INSTALLABLE)
    parser.add_argument("--python", metavar="EXE", help=_PYTHON)
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    parser.add_argument("--require-gpu", action="store_true", help="fail if a package would run on the CPU")
    parser.add_argument("--dry-run", action="store_true", help="only show the plan")
    parser.add_argument("--undo", action="store_true", help="take back the last install or fix in the environment")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def _list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", nargs="?", metavar="ENGINE", help=_ENGINE)


def _one_engine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", metavar="ENGINE", help=_ENGINE)


def _resolve(parser: argparse.ArgumentParser) -> None:
    _one_engine(parser)
    parser.add_argument("--host", metavar="H", help=_HOST)


def _fetch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engines", nargs="*", metavar="ENGINE", help=f"{_ENGINE}; with --lock and none, all of it")
    parser.add_argument("--host", action="append", metavar="H", help=f"{_HOST}; may be repeated")
    parser.add_argument(
        "--all", action="store_true", help="add the CPU build, and runtimes that the host has copies of"
    )
    parser.add_argument("--dry-run", action="store_true", help="only show what would be fetched")
    parser.add_argument("--to", metavar="DIR", help="make a mirror in this folder, and leave the cache alone")


def _update(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engines", nargs="*", metavar="ENGINE", help=f"{_ENGINE}; default: all")
    _hosts_and_manifest(parser)


def _lock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engines", nargs="+", metavar="ENGINE", help=_ENGINE)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: FLAVORMAN_LOCK, else flavorman.lock")
    _hosts_and_manifest(parser)
    parser.add_argument("--flavor", metavar="F", help="hold only this flavor, beside the CPU build: cpu, cu112, cu12")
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
    parser.add_argument("engine", nargs="?", metavar="ENGINE", help="also fetch this engine and run it on each GPU")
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
    _command(actions, "check", "validate a manifest and its local artifacts").add_argument("file", metavar="MANIFEST")
    add = _command(actions, "add", "write entries from the artifacts' binaries")
    add.add_argument("file", metavar="MANIFEST")
    add.add_argument("artifacts", nargs="+", metavar="ARTIFACT")
    add.add_argument("--name", help="the engine's name in a new manifest; default: the file's")
    add.add_argument("--runtime", action="store_true", help="add runtimes, not builds")
    where = add.add_mutually_exclusive_group()
    where.add_argument("--url", help="its URL, or a folder's if it ends in /; default: its relative path")
    where.add_argument("--channel", help="the conda channel that has it; also adds the packages that it links to")
    where.add_argument("--from-index", action="store_true", help="a wheel that pip can download by name")
    for flag, metavar, summary in (
        ("--version", "V", "default: from the file's name"),
        ("--flavor", "F", "default: cpu, the last --cpu-feature, or cu and the toolkit"),
        ("--library", "PATH", "the engine's library inside the artifact"),
        ("--min-driver", "V", "the oldest driver that it works with"),
        ("--yanked", "REASON", "withdraw it"),
        ("--cuda", "V", "correct the toolkit's version"),
        ("--rocm", "V", "correct the ROCm release"),
        ("--vulkan", "V", "correct the least Vulkan version"),
        ("--platform", "TAG", "correct the platform tag"),
    ):
        add.add_argument(flag, metavar=metavar, help=summary)
    summary = "offer a GPU build for the CPU too; default: if it loads with no driver"
    add.add_argument("--cpu", action=argparse.BooleanOptionalAction, help=summary)
    add.add_argument("--any-gpu", action="store_true", help="list no GPU targets, where the binary's mislead")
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
    add.add_argument("--env", action="append", default=[], type=_assignment, metavar="NAME=VALUE", help="set at load")


def _cache_commands(parent: argparse.ArgumentParser) -> None:
    actions = parent.add_subparsers(dest="action", metavar="ACTION", required=True)
    _command(actions, "dir", "print the cache's folder")
    _command(actions, "list", "show each entry's size and last use")
    _command(actions, "verify", "check every byte; exit 1 on damage")
    prune = _command(actions, "prune", "remove entries, and abandoned temporary folders")
    prune.add_argument("engines", nargs="*", metavar="ENGINE", help="only what these engines use")
    how = prune.add_mutually_exclusive_group()
    how.add_argument(
        "--older-than", type=_age, metavar="AGE", help="unused for this long (30d, 12h); spares what `fetch` put there"
    )
    how.add_argument("--all", action="store_true", help="everything that is not in use")
    prune.add_argument("--dry-run", action="store_true", help="only show what would go")


class _Command(NamedTuple):
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda parser: None
    json: bool = True
    request: bool = False  # it takes --manifest, --lock, --flavor and --require-gpu


_COMMANDS = {
    "check": _Command("tell whether installed packages can use the GPUs, and what would fix it", _check),
    "install": _Command("install the release and variant of a package that can use the GPUs", _install),
    "detect": _Command("describe this machine's driver, GPUs and libraries"),
    "list": _Command("show the engines and builds on offer", _list, request=True),
    "resolve": _Command("show which build fits, and why each other lost", _resolve, request=True),
    "load": _Command("choose, fetch and load a build, and call into it", _one_engine, request=True),
    "fetch": _Command("fill the cache, or a mirror, ahead of time", _fetch, request=True),
    "update": _Command("add newer releases from your package index to the catalogue", _update),
    "lock": _Command("pin one version of each engine, and its libraries, by hash", _lock),
    "inspect": _Command("show what a library, wheel or archive needs", _inspect),
    "manifest": _Command("write or check a manifest", _manifest_commands, json=False),
    "env": _Command("print the variables that hand a build to other programs", _env, request=True),
    "run": _Command("run a program with the chosen build", _run, json=False, request=True),
    "doctor": _Command("find out why the GPU is not used, and what to do", _doctor, request=True),
    "stubs": _Command("write a typed module for an engine's C API", _stubs, json=False, request=True),
    "completion": _Command("print a script that completes these commands", _completion, json=False),
    "cache": _Command("look after the cache", _cache_commands, json=False),
}
