"""Has the user's resolver say what some requirements come to. It takes only wheels, so no package's code is run."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from flavorman._ground.base import settings, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.base.versions import parts
from flavorman._packages.apply.installer_run import InstallerFailed, run_installer
from flavorman._packages.apply.installers import Command, find_uv, pip_for
from flavorman._packages.apply.stage import write_stand_ins
from flavorman._packages.facts.environment import Environment
from flavorman._packages.model.inventory import Inventory
from flavorman._packages.model.target import Target
from flavorman._packages.projects.lock_file import location_of
from flavorman._packages.projects.locked import LockedPackage, LockedWheel
from flavorman._packages.projects.project_file import ProjectFile
from flavorman._packages.projects.pylock import StandardLock
from flavorman._packages.projects.requirements import RequirementList

_MOST_LEFT_OUT = 25
_GLIBCS_OF_UV = (17, 28, *range(31, 41))
_WITHOUT_A_WHEEL = re.compile(r"Wheels are (required|available) for `([\w.-]+)`")
_WITHOUT_AN_EXTRA = re.compile(
    r"([\w.-]+)(?:==| )[0-9]\S* does not (?:have an|provide the) extra (?:named )?.([\w.-]+)"
)
_PIPS_SETTINGS = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_INDEX", "find-links": "UV_FIND_LINKS"}


class Resolver:
    def __init__(self, requirements: RequirementList, environment: Environment, display: Display) -> None:
        self._requirements, self._environment, self._display = requirements, environment, display
        self._uv = uv_for_projects()

    def afresh(self, target: Target) -> list[LockedPackage]:
        """Returns what they would put in an empty environment on that machine."""
        with self._files() as folder:
            found = self._by_uv(target, folder) if self._uv else self._by_pip(target, folder, Inventory({}))
        return found + self._of_source(target)

    def beside(self, installed: Inventory, target: Target) -> list[LockedPackage]:
        """Returns what they would add to an environment, or replace in it."""
        with self._files() as folder:
            if not self._uv:
                return self._by_pip(target, folder, installed) + self._of_source(target)
            site = folder / "prefix" / self._environment.site_in_a_prefix
            site.mkdir(parents=True)
            write_stand_ins(installed, str(site))
            command = [self._uv, "pip", "install", "--dry-run", f"--python={self._environment.executable}"]
            said, left_out = self._run_uv(
                [*command, f"--prefix={folder / 'prefix'}", "-r", *self._input(folder)], folder
            )
            # It tells only the versions, so it is asked again for their files.
            pins = [each[1] for each in map(re.compile(r"\+ (\S+==\S+|\S+ @ \S+).*").fullmatch, said) if each]
            by_url = [line for line in self._requirements.lines if " @ " in line]
            (folder / "requirements.txt").write_text("\n".join([*self._requirements.options, *pins, *by_url]), "utf-8")
            found = self._by_uv(target, folder, [str(folder / "requirements.txt"), "--no-deps"]) if pins else []
        return found + left_out + self._of_source(target)

    def _of_source(self, target: Target) -> list[LockedPackage]:
        needed = [each for each in self._requirements.of_source if not each.marker or target.meets(each.marker)]
        return [LockedPackage(canonicalize_name(each.name), "unknown", is_from_an_index=False) for each in needed]

    def _version_asked_of(self, name: str) -> str:
        pins = (re.match(r"([\w.-]+)[^=;@]*== *([\w.+!]+)", line) for line in self._requirements.lines)
        return next((pin[2] for pin in pins if pin and canonicalize_name(pin[1]) == name), "unknown")

    @contextmanager
    def _files(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="flavorman-") as name:
            folder, given = Path(name), self._requirements
            (folder / "constraints.txt").write_text("\n".join(given.constraints), "utf-8")
            (folder / "requirements.txt").write_text(
                "\n".join([*given.options, "-c constraints.txt", *given.lines]), "utf-8"
            )
            yield folder

    def _input(self, folder: Path) -> list[str]:
        given = self._requirements
        if given.project and not given.of_source:
            file = ProjectFile(given.project)
            extras = [f"--extra={name}" for name in given.chosen if name in file.extras]
            groups = [f"--group={given.project}:{name}" for name in given.chosen if name in file.groups]
            return [given.project, f"--project={os.path.dirname(given.project)}", *extras, *groups]
        return [str(folder / "requirements.txt")]

    def _by_uv(self, target: Target, folder: Path, source: list[str] | None = None) -> list[LockedPackage]:
        assert self._uv
        output = folder / "pylock.toml"
        command = [self._uv, "pip", "compile", *(source or self._input(folder)), f"--output-file={output}"]
        command += [
            f"--python={sys.executable}",
            f"--python-version={target.python}",
            f"--python-platform={platform_for_uv(target)}",
        ]
        said, left_out = self._run_uv(command, folder, {"MACOSX_DEPLOYMENT_TARGET": target.host.os_version or "26"})
        return _with_missing_extras(StandardLock(str(output)).packages_for(target), said) + left_out

    def _run_uv(
        self, command: Command, folder: Path, variables: dict[str, str] | None = None
    ) -> tuple[list[str], list[LockedPackage]]:
        """Leaves out, one by one, the packages that have no wheel, so that the others can still be judged."""
        left_out: dict[str, LockedPackage] = {}
        while True:
            overrides = folder / "overrides.txt"
            overrides.write_text("".join(f"{name}; os_name == 'none'\n" for name in left_out), "utf-8")
            options = ["--no-build", *([f"--overrides={overrides}"] if left_out else [])]
            try:
                said = run_installer([*command, *options], self._variables_for_uv() | (variables or {}), self._display)
            except InstallerFailed as failure:
                lacking = _WITHOUT_A_WHEEL.search(failure.text)
                if not lacking or lacking[2] in left_out or len(left_out) == _MOST_LEFT_OUT:
                    raise _unresolved(failure) from None
                left_out[lacking[2]] = LockedPackage(
                    lacking[2], self._version_asked_of(lacking[2]), is_installable=lacking[1] == "required"
                )
            else:
                return said, list(left_out.values())

    def _variables_for_uv(self) -> dict[str, str]:
        """Outside uv's own environments and projects, it is made to choose as the user's pip would."""
        variables = {"NO_COLOR": "1", "UV_NO_PROGRESS": "1", "UV_PYTHON_DOWNLOADS": "never"}
        variables |= {"UV_OFFLINE": "1"} if settings.offline() else {}
        is_set_up = any(name.startswith(("UV_INDEX", "UV_DEFAULT_INDEX", "UV_CONFIG_FILE")) for name in os.environ)
        if self._environment.is_made_by_uv or self._requirements.project or is_set_up:
            return variables
        of_pip = _pips_settings()
        if any(option.startswith(("-i ", "--index-url ")) for option in self._requirements.options):
            of_pip.pop("index-url", None)
        for key, name in _PIPS_SETTINGS.items():
            variables |= (
                {name: ("," if key == "find-links" else " ").join(of_pip[key].split())} if of_pip.get(key) else {}
            )
        if of_pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            variables["UV_OFFLINE"] = "1"
        return variables | {"UV_INDEX_STRATEGY": "unsafe-best-match"}

    def _by_pip(self, target: Target, folder: Path, installed: Inventory) -> list[LockedPackage]:
        environment = self._environment
        pip = pip_for(environment, installed) if environment.executable else None
        if not pip or not pip.reports_progress or not environment.is_for(target.host):
            message = f"Only uv can resolve requirements for Python {environment.short_version} on {target}."
            raise FlavormanError("bad-setting", f"{message} Install flavorman[uv], put uv on PATH, or check a lock.")
        (stand_ins := folder / "installed").mkdir()
        write_stand_ins(installed, str(stand_ins))
        report = folder / "report.json"
        command = [*pip.unpack_command(str(folder / "prefix"), str(stand_ins)), "--dry-run", "--only-binary=:all:"]
        command += [
            f"--report={report}",
            "-r",
            str(folder / "requirements.txt"),
            *(["--no-index"] if settings.offline() else []),
        ]
        try:
            said = run_installer(command, pip.variables(), self._display)
        except InstallerFailed as failure:
            raise _unresolved(failure) from None
        return _with_missing_extras(list(map(_locked_in, json.loads(report.read_bytes())["install"])), said)


def platform_for_uv(target: Target) -> str:
    host = target.host
    if host.os != "linux":
        return f"{host.arch}-{'apple-darwin' if host.os == 'macos' else 'pc-windows-msvc'}"
    if host.libc and host.libc.name == "musl":
        return f"{host.arch}-unknown-linux-musl"
    has = parts(host.libc.version)[1] if host.libc and host.libc.version else _GLIBCS_OF_UV[-1]
    return f"{host.arch}-manylinux_2_{max((each for each in _GLIBCS_OF_UV if each <= has), default=_GLIBCS_OF_UV[0])}"


def _locked_in(entry: dict[str, Any]) -> LockedPackage:
    about, metadata = entry["download_info"], entry["metadata"]
    hashes = about.get("archive_info", {}).get("hashes", {})
    wheel = LockedWheel(location_of(about["url"]), hashes.get("sha256"))
    return LockedPackage(
        canonicalize_name(metadata["name"]), metadata["version"], wheel, is_from_an_index=not entry.get("is_direct")
    )


def _pips_settings() -> dict[str, str]:
    listed = ""
    with suppress(OSError, subprocess.SubprocessError):
        command = [sys.executable, "-m", "pip", "config", "list"]
        listed = subprocess.check_output(
            command, stderr=subprocess.DEVNULL, timeout=settings.probe_timeout(), errors="replace"
        )
    values = re.findall(r"(?m)^(\S+)\.([\w-]+)='(.*)'", listed)
    return {
        key: value.replace("\\n", " ")
        for wanted in ("global", "install", ":env:")
        for source, key, value in values
        if source == wanted
    }


def _with_missing_extras(packages: list[LockedPackage], said: list[str]) -> list[LockedPackage]:
    """Where an extra cannot be installed, both installers go back to a release that has no such extra, and warn."""
    missing = {canonicalize_name(found[1]): found[2] for found in map(_WITHOUT_AN_EXTRA.search, said) if found}
    return [each._replace(missing_extra=missing.get(canonicalize_name(each.name), "")) for each in packages]


def uv_for_projects() -> str | None:
    """Returns the user's own uv, or else the one that the extra `flavorman[uv]` has installed."""
    if found := find_uv():
        return found
    with suppress(ImportError, FileNotFoundError):
        import uv

        return uv.find_uv_bin()
    return None


def _unresolved(failure: InstallerFailed) -> FlavormanError:
    return FlavormanError("unavailable", words.redacted(f"The requirements cannot be resolved from wheels. {failure}"))
