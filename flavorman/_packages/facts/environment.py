"""A Python environment: this one, or the one that `--python` names."""

import os
import shutil
from dataclasses import dataclass
from typing import Any

from flavorman._ground.base import recorded, settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.facts import environment_child
from flavorman._packages.facts.script import NoAnswer, answer_of

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


@dataclass(frozen=True)
class Environment:
    executable: str  # empty if it is only read, and cannot be run
    version: str
    prefix: str
    import_folders: list[str]
    site: str  # where packages are installed
    has_pip: bool = False
    is_virtual: bool = False
    is_externally_managed: bool = False  # as PEP 668 has it
    image: str | None = None  # the root of the image that it lies in

    @property
    def short_version(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def is_conda(self) -> bool:
        return recorded.is_folder(os.path.join(self.prefix, "conda-meta"))

    @property
    def is_made_by_uv(self) -> bool:
        return "uv" in venv_settings(self.prefix)

    @property
    def uv_project(self) -> str | None:
        """The folder of the project whose lock decides what is installed here."""
        folder, name = os.path.split(self.prefix)
        has_lock = all(os.path.isfile(os.path.join(folder, file)) for file in ("uv.lock", "pyproject.toml"))
        return folder if name == ".venv" and has_lock else None


def environment_of(python: "str | os.PathLike[str] | None") -> Environment:
    if python is not None and not isinstance(python, str | os.PathLike):
        raise FlavormanError("bad-setting", f"python must be a path, not {python!r}.")
    if python == "":
        raise FlavormanError("bad-setting", "The name of the Python is empty.")
    facts: dict[str, Any] = _ask(_interpreter(os.fspath(python))) if python else environment_child.describe()
    return Environment(**facts)


def venv_settings(prefix: str) -> dict[str, str]:
    lines = os.fsdecode(recorded.read_bytes(os.path.join(prefix, "pyvenv.cfg"), 1 << 16)).splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}


def interpreter_in(prefix: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(prefix, name) for name in _INTERPRETERS)), None)


def _interpreter(given: str) -> str:
    path = os.path.expanduser(given)
    if found := interpreter_in(path) or (None if "\0" in path else shutil.which(path)):
        return os.path.abspath(found)  # links stay, since a virtual environment's Python is one
    raise FlavormanError("bad-setting", f"'{given}' is neither a Python interpreter nor an environment's folder.")


def _ask(executable: str) -> Any:
    try:
        return answer_of(environment_child, executable, settings.probe_timeout())
    except NoAnswer as why:
        raise FlavormanError("bad-setting", f"{executable} is not a working Python 3: it {why}.") from None
