"""Resolves requirements with the user's uv or pip. Only wheels are allowed, so no package's code is run."""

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
_GLIBCS_OF_UV = (17, 28, *range(31, 41))  # the minor versions that uv's --python-platform accepts
_WITHOUT_A_WHEEL = re.compile(r"Wheels are (required|available) for `([\w.-]+)`")
_WITHOUT_AN_EXTRA = re.compile(
    r"([\w.-]+)(?:==| )[0-9]\S* does not (?:have an|provide the) extra (?:named )?.([\w.-]+)"
)
_PIPS_SETTINGS = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_INDEX", "find-links": "UV_FIND_LINKS"}


class Resolver:
    """Resolves one list of requirements, with uv if there is one and otherwise with pip."""

    def __init__(self, requirements: RequirementList, environment: Environment, display: Display) -> None:
        self._requirements, self._environment, self._display = requirements, environment, display
        self._uv = uv_for_projects()

    def resolve_from_scratch(self, target: Target) -> list[LockedPackage]:
        """Returns the packages that the requirements would put in an empty environment on the target."""
        with self._files() as folder:
            found = (
                self._resolve_with_uv(target, folder)
                if self._uv
                else self._resolve_with_pip(target, folder, Inventory({}))
            )
        return found + self._source_packages(target)

    def beside(self, installed: Inventory, target: Target) -> list[LockedPackage]:
        """Returns the packages that the requirements would add to an environment, or replace in it."""
        with self._files() as folder:
            if not self._uv:
                return self._resolve_with_pip(target, folder, installed) + self._source_packages(target)
            site = folder / "prefix" / self._environment.site_in_a_prefix
            site.mkdir(parents=True)
            write_stand_ins(installed, str(site))
            command = [self._uv, "pip", "install", "--dry-run", f"--python={self._environment.executable}"]
            printed, left_out = self._run_uv(
                [*command, f"--prefix={folder / 'prefix'}", "-r", *self._input(folder)], folder
            )
            # A dry run prints only the versions, so uv is asked again for their files.
            pins = [each[1] for each in map(re.compile(r"\+ (\S+==\S+|\S+ @ \S+).*").fullmatch, printed) if each]
            by_url = [line for line in self._requirements.lines if " @ " in line]
            (folder / "requirements.txt").write_text("\n".join([*self._requirements.options, *pins, *by_url]), "utf-8")
            found = (
                self._resolve_with_uv(target, folder, [str(folder / "requirements.txt"), "--no-deps"]) if pins else []
            )
        return found + left_out + self._source_packages(target)

    def _source_packages(self, target: Target) -> list[LockedPackage]:
        needed = [each for each in self._requirements.from_source if not each.marker or target.meets(each.marker)]
        return [LockedPackage(canonicalize_name(each.name), "unknown", is_from_an_index=False) for each in needed]

    def _version_asked_of(self, name: str) -> str:
        pins = (re.match(r"([\w.-]+)[^=;@]*== *([\w.+!]+)", line) for line in self._requirements.lines)
        return next((pin[2] for pin in pins if pin and canonicalize_name(pin[1]) == name), "unknown")

    @contextmanager
    def _files(self) -> Iterator[Path]:
        """Yields a temporary folder with requirements.txt and constraints.txt."""
        with tempfile.TemporaryDirectory(prefix="flavorman-") as name:
            folder, requirements = Path(name), self._requirements
            (folder / "constraints.txt").write_text("\n".join(requirements.constraints), "utf-8")
            (folder / "requirements.txt").write_text(
                "\n".join([*requirements.options, "-c constraints.txt", *requirements.lines]), "utf-8"
            )
            yield folder

    def _input(self, folder: Path) -> list[str]:
        """Returns the arguments that give uv the requirements."""
        requirements = self._requirements
        if requirements.project and not requirements.from_source:
            file = ProjectFile(requirements.project)
            extras = [f"--extra={name}" for name in requirements.chosen if name in file.extras]
            groups = [f"--group={requirements.project}:{name}" for name in requirements.chosen if name in file.groups]
            return [requirements.project, f"--project={os.path.dirname(requirements.project)}", *extras, *groups]
        return [str(folder / "requirements.txt")]

    def _resolve_with_uv(self, target: Target, folder: Path, source: list[str] | None = None) -> list[LockedPackage]:
        assert self._uv
        output = folder / "pylock.toml"
        command = [self._uv, "pip", "compile", *(source or self._input(folder)), f"--output-file={output}"]
        command += [
            f"--python={sys.executable}",
            f"--python-version={target.python}",
            f"--python-platform={platform_for_uv(target)}",
        ]
        printed, left_out = self._run_uv(command, folder, {"MACOSX_DEPLOYMENT_TARGET": target.host.os_version or "26"})
        return _with_missing_extras(StandardLock(str(output)).packages_for(target), printed) + left_out

    def _run_uv(
        self, command: Command, folder: Path, variables: dict[str, str] | None = None
    ) -> tuple[list[str], list[LockedPackage]]:
        """Runs uv, and returns its output and the packages that had to be left out.

        Packages with no wheel are left out one by one, so that the others can still be judged.
        """
        left_out: dict[str, LockedPackage] = {}
        while True:
            overrides = folder / "overrides.txt"
            overrides.write_text("".join(f"{name}; os_name == 'none'\n" for name in left_out), "utf-8")
            options = ["--no-build"]
            if left_out:
                options.append(f"--overrides={overrides}")
            try:
                printed = run_installer(
                    [*command, *options], self._variables_for_uv() | (variables or {}), self._display
                )
            except InstallerFailed as failure:
                lacking = _WITHOUT_A_WHEEL.search(failure.text)
                if not lacking or lacking[2] in left_out or len(left_out) == _MOST_LEFT_OUT:
                    raise _unresolved(failure) from None
                wording, name = lacking.groups()
                is_installable = wording == "required"
                left_out[name] = LockedPackage(name, self._version_asked_of(name), is_installable=is_installable)
            else:
                return printed, list(left_out.values())

    def _variables_for_uv(self) -> dict[str, str]:
        """Returns the variables to run uv with.

        Outside uv's own environments and projects, they make uv choose as the user's pip would.
        """
        variables = {"NO_COLOR": "1", "UV_NO_PROGRESS": "1", "UV_PYTHON_DOWNLOADS": "never"}
        if settings.offline():
            variables["UV_OFFLINE"] = "1"
        is_set_up = any(name.startswith(("UV_INDEX", "UV_DEFAULT_INDEX", "UV_CONFIG_FILE")) for name in os.environ)
        if self._environment.is_made_by_uv or self._requirements.project or is_set_up:
            return variables
        pip_settings = _pips_settings()
        if any(option.startswith(("-i ", "--index-url ")) for option in self._requirements.options):
            pip_settings.pop("index-url", None)
        for key, name in _PIPS_SETTINGS.items():
            if pip_settings.get(key):
                separator = "," if key == "find-links" else " "
                variables[name] = separator.join(pip_settings[key].split())
        if pip_settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            variables["UV_OFFLINE"] = "1"
        return variables | {"UV_INDEX_STRATEGY": "unsafe-best-match"}

    def _resolve_with_pip(self, target: Target, folder: Path, installed: Inventory) -> list[LockedPackage]:
        environment = self._environment
        pip = pip_for(environment, installed) if environment.executable else None
        if not pip or not pip.reports_progress or not environment.is_for(target.host):
            message = f"Only uv can resolve requirements for Python {environment.short_version} on {target}."
            raise FlavormanError("bad-setting", f"{message} Install flavorman[uv], put uv on PATH, or check a lock.")
        stand_ins = folder / "installed"
        stand_ins.mkdir()
        write_stand_ins(installed, str(stand_ins))
        report = folder / "report.json"
        command = [*pip.unpack_command(str(folder / "prefix"), str(stand_ins)), "--dry-run", "--only-binary=:all:"]
        command += [f"--report={report}", "-r", str(folder / "requirements.txt")]
        if settings.offline():
            command.append("--no-index")
        try:
            printed = run_installer(command, pip.variables(), self._display)
        except InstallerFailed as failure:
            raise _unresolved(failure) from None
        return _with_missing_extras(list(map(_locked_in, json.loads(report.read_bytes())["install"])), printed)


def platform_for_uv(target: Target) -> str:
    """Returns the value of uv's --python-platform for a target."""
    host = target.host
    if host.os != "linux":
        return f"{host.arch}-{'apple-darwin' if host.os == 'macos' else 'pc-windows-msvc'}"
    if host.libc and host.libc.name == "musl":
        return f"{host.arch}-unknown-linux-musl"
    glibc_minor = parts(host.libc.version)[1] if host.libc and host.libc.version else _GLIBCS_OF_UV[-1]
    nearest = max((each for each in _GLIBCS_OF_UV if each <= glibc_minor), default=_GLIBCS_OF_UV[0])
    return f"{host.arch}-manylinux_2_{nearest}"


def _locked_in(entry: dict[str, Any]) -> LockedPackage:
    """Returns the package in one entry of pip's installation report."""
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


def _with_missing_extras(packages: list[LockedPackage], printed: list[str]) -> list[LockedPackage]:
    """Sets `missing_extra` from the installer's warnings.

    Where an extra cannot be installed, both installers fall back to a release that has no such extra, and warn.
    """
    missing = {canonicalize_name(found[1]): found[2] for found in map(_WITHOUT_AN_EXTRA.search, printed) if found}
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
