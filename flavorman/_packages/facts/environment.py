"""Describes a Python environment: the running one, or the one that `--python` names."""

import os
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from flavorman._ground.base import recorded, settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.model.host import Host
from flavorman._ground.store.transports import uv_workspace
from flavorman._packages.facts import environment_child
from flavorman._packages.facts.script import NoAnswer, answer_of

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_SYSTEMS = {"win": "windows", "macosx": "macos"}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}


@dataclass(frozen=True)
class Environment:
    """A Python interpreter, and the folders that it imports from and installs into."""

    executable: str  # empty if the environment can only be read, and not run
    version: str
    prefix: str
    import_folders: list[str]
    site: str  # where packages are installed
    pure_site: str = ""  # where pure-Python packages go, which on a few systems is another folder
    user_site: str = ""  # empty in a virtual environment, which must not change the user's site folder
    site_in_a_prefix: str = ""  # the path of `site` under an installer's --prefix
    bundled_pip: str = ""  # ensurepip's wheel
    base_prefix: str = ""  # the prefix of the Python that a virtual environment was made from
    platform_tag: str = ""  # such as linux-x86_64 or win-amd64
    is_virtual: bool = False
    is_externally_managed: bool = False  # as PEP 668 defines it
    image: str | None = None  # the root of the container image that holds the environment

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
        candidates = [os.path.dirname(self.prefix)] if os.path.basename(self.prefix) == ".venv" else []
        if elsewhere := os.environ.get("UV_PROJECT_ENVIRONMENT"):
            project = str(uv_workspace.start_of_search())
            if os.path.realpath(os.path.join(project, elsewhere)) == os.path.realpath(self.prefix):
                candidates.insert(0, project)
        files = ("uv.lock", "pyproject.toml")
        return next((each for each in candidates if all(os.path.isfile(os.path.join(each, n)) for n in files)), None)

    @cached_property
    def own_sites(self) -> list[str]:
        """The folders whose distributions flavorman may change.

        The folders of a base environment, and those on PYTHONPATH, belong to others.
        """
        sites = filter(None, (self.user_site, self.pure_site, self.site))
        return list({os.path.realpath(site): site for site in sites}.values())

    def owns(self, folder: str) -> bool:
        return os.path.realpath(folder) in map(os.path.realpath, self.own_sites)

    def is_for(self, host: Host) -> bool:
        """Returns whether this Python installs wheels for that machine's operating system and processor."""
        system, processor = self.platform_tag.partition("-")[0], self.platform_tag.rpartition("-")[2]
        processor_matches = processor == "universal2" or _PROCESSORS.get(processor, processor) == host.arch
        return _SYSTEMS.get(system, system) == host.os and processor_matches

    def with_site(self, site: str) -> "Environment":
        """Returns the environment as it will be once a site folder exists. Python lists only folders that exist."""
        folders = self.import_folders
        if site in folders:
            return self
        position = folders.index(self.site) if self.site in folders else len(folders)
        return replace(self, import_folders=[*folders[:position], site, *folders[position:]])


def environment_of(python: "str | os.PathLike[str] | None") -> Environment:
    """Returns the environment of an interpreter or an environment's folder. None means the running Python."""
    if python is not None and not isinstance(python, str | os.PathLike):
        raise FlavormanError("bad-setting", f"python must be a path, not {python!r}.")
    if python == "":
        raise FlavormanError(
            "bad-setting", "--python is empty. Give the path of a Python interpreter or of an environment."
        )
    facts: dict[str, Any] = _describe(_find_interpreter(os.fspath(python))) if python else environment_child.describe()
    return Environment(**facts)


def venv_settings(prefix: str) -> dict[str, str]:
    """Returns the settings in a virtual environment's pyvenv.cfg."""
    lines = os.fsdecode(recorded.read_bytes(os.path.join(prefix, "pyvenv.cfg"), 1 << 16)).splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}


def interpreter_in(prefix: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(prefix, name) for name in _INTERPRETERS)), None)


def _find_interpreter(python: str) -> str:
    path = os.path.expanduser(python)
    found = interpreter_in(path)
    if not found and "\0" not in path:
        found = shutil.which(path)
    if found:
        return os.path.abspath(found)  # Links are not resolved, since a virtual environment's Python is a link.
    raise FlavormanError("bad-setting", f"'{python}' is neither a Python interpreter nor an environment's folder.")


def _describe(executable: str) -> Any:
    try:
        return answer_of(environment_child, executable, settings.probe_timeout())
    except NoAnswer as why:
        raise FlavormanError("bad-setting", f"{executable} is not a working Python 3: it {why}.") from None
