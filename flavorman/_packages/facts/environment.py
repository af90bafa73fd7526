"""A Python environment: this one, or the one that `--python` names."""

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
    executable: str  # empty if it is only read, and cannot be run
    version: str
    prefix: str
    import_folders: list[str]
    site: str  # where packages are installed
    pure_site: str = ""  # where those with no native code go, which on a few systems is another folder
    user_site: str = ""  # empty in a virtual environment, which is not to change it
    site_in_a_prefix: str = ""  # the path of `site` under an installer's --prefix
    bundled_pip: str = ""  # ensurepip's wheel
    base_prefix: str = ""  # of the Python that a virtual environment was made from
    platform_tag: str = ""  # such as linux-x86_64 or win-amd64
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
        candidates = [os.path.dirname(self.prefix)] if os.path.basename(self.prefix) == ".venv" else []
        if elsewhere := os.environ.get("UV_PROJECT_ENVIRONMENT"):
            project = str(uv_workspace.start_of_search())
            if os.path.realpath(os.path.join(project, elsewhere)) == os.path.realpath(self.prefix):
                candidates.insert(0, project)
        files = ("uv.lock", "pyproject.toml")
        return next((each for each in candidates if all(os.path.isfile(os.path.join(each, n)) for n in files)), None)

    @cached_property
    def own_sites(self) -> list[str]:
        """The folders whose distributions may be changed. Those of a base, or on PYTHONPATH, are other people's."""
        sites = filter(None, (self.user_site, self.pure_site, self.site))
        return list({os.path.realpath(site): site for site in sites}.values())

    def owns(self, folder: str) -> bool:
        return os.path.realpath(folder) in map(os.path.realpath, self.own_sites)

    def is_for(self, host: Host) -> bool:
        """Tells whether the wheels that its installer takes are for that machine's system and processor."""
        system, processor = self.platform_tag.partition("-")[0], self.platform_tag.rpartition("-")[2]
        is_its_processor = processor == "universal2" or _PROCESSORS.get(processor, processor) == host.arch
        return _SYSTEMS.get(system, system) == host.os and is_its_processor

    def with_site(self, site: str) -> "Environment":
        """Returns it as it is once that folder exists, since Python lists no folder that does not."""
        folders = self.import_folders
        position = folders.index(self.site) if self.site in folders else len(folders)
        return (
            self if site in folders else replace(self, import_folders=[*folders[:position], site, *folders[position:]])
        )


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
