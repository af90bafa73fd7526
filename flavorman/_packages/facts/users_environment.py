"""Finds the environment that a command is meant for, when flavorman runs as a tool in an environment of its own."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.facts.environment import Environment, environment_of, interpreter_in, venv_settings

_MARKS_OF_A_TOOL = ("pipx_metadata.json", "uv-receipt.toml")
_IN_UVS_CACHE = re.compile(r"(archive|builds|environments)-v[0-9]+")
_OVERLAID = "extends-environment"  # the key that `uv run --with` writes in the pyvenv.cfg of its overlay environment


def environment_for_a_command(python: str | None) -> Environment:
    """Returns the environment that `--python` names, or the user's if flavorman runs as a tool, or else its own."""
    if python is not None or not runs_as_a_tool():
        return environment_of(python)
    if found := next(filter(None, _candidates()), None):
        return environment_of(found)
    raise FlavormanError(
        "bad-setting",
        "flavorman runs as a tool here, and found no other environment: none is active, there is no .venv in this "
        "folder or above it, and no python is on PATH. Name one with --python.",
    )


def runs_as_a_tool() -> bool:
    """Returns whether uvx, `uv tool`, pipx or `uv run --with` has made this Python's environment."""
    has_a_mark = any(Path(sys.prefix, name).exists() for name in _MARKS_OF_A_TOOL)
    return has_a_mark or _is_in_uvs_cache(sys.prefix) or _OVERLAID in venv_settings(sys.prefix)


def own_python() -> str:
    """Returns a Python that has flavorman and will still exist after this command, as uv deletes its overlays."""
    if _OVERLAID in venv_settings(sys.prefix):
        homes = (folder for folder in Path(__file__).parents if (folder / "pyvenv.cfg").exists())
        return next(filter(None, map(interpreter_in, map(str, homes))), sys.executable)
    return sys.executable


def own_command() -> list[str]:
    """Returns the shortest way to start this flavorman from the user's shell."""
    found = os.path.realpath(shutil.which("flavorman") or "")
    is_this_one = os.path.dirname(found) == os.path.realpath(sysconfig.get_path("scripts"))
    is_on_path_for_now = "UV_RUN_RECURSION_DEPTH" in os.environ or _is_in_uvs_cache(sys.prefix)
    return ["flavorman"] if is_this_one and not is_on_path_for_now else [own_python(), "-m", "flavorman"]


def _is_in_uvs_cache(prefix: str) -> bool:
    parents = Path(os.path.realpath(prefix)).parents[:2]
    return any(_IN_UVS_CACHE.fullmatch(each.name) for each in parents) and "uv" in venv_settings(prefix)


def _is_temporary(prefix: str) -> bool:
    return _is_in_uvs_cache(prefix) and Path(prefix).parent.name.startswith("builds-")


def _candidates() -> Iterator[str | None]:
    """Yields the interpreters that the user may mean, the most likely first."""
    own = os.path.realpath(sys.prefix)
    overlaid = venv_settings(sys.prefix).get(_OVERLAID)
    nearest = [str(folder / ".venv") for folder in (Path.cwd(), *Path.cwd().parents)]
    for prefix in (overlaid, os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), *nearest):
        if prefix and os.path.realpath(prefix) != own and not _is_temporary(prefix):
            yield interpreter_in(prefix)
    folders = [folder for folder in os.get_exec_path() if os.path.dirname(os.path.realpath(folder)) != own]
    folders = [folder for folder in folders if not _is_in_uvs_cache(os.path.dirname(folder))]
    for name in ("python", "python3"):
        yield shutil.which(name, path=os.pathsep.join(folders))
