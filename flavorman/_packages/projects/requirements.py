"""Reads requirements as people write them, into lines that a resolver can take without running any package's code."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from flavorman._ground.base import documents, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.projects.lock_file import LockFile

_OPTION = re.compile(r"(--[\w-]+|-\w)[= \t]*(.*)")
_PASSED_ON = ("-i", "--index-url", "--extra-index-url", "--no-index", "--pre", "--trusted-host")
_OF_NO_EFFECT = ("--no-binary", "--only-binary", "--prefer-binary", "--require-hashes", "--use-feature")
_COMMENT, _OWN_OPTIONS = re.compile(r"(^|\s)#.*"), re.compile(r"\s+(--hash|--config-settings|--global-option|-C)\b.*")
_WITH_EXTRAS = re.compile(r"(.*?)(?:\[([^]]*)\])?")


@dataclass
class Requirements:
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # as lines
    of_source: list[str] = field(default_factory=list)  # the names of those that would have to be built
    project: str | None = None  # a pyproject.toml, which uv can read for its sources too
    extras: tuple[str, ...] = ()  # of that

    def add_requirement(self, text: str) -> None:
        self._add(text, os.getcwd(), "", is_a_constraint=False)

    def add_file(self, path: str, is_a_constraint: bool = False, within: tuple[str, ...] = ()) -> None:
        text, whole = documents.read_text(path, "bad-lock"), ""
        for number, line in enumerate([*text.split("\n"), ""], 1):
            whole += _COMMENT.sub("", line).removesuffix("\\")
            if _COMMENT.sub("", line).endswith("\\"):
                continue
            if whole.strip():
                self._add_line(
                    whole.strip(), path, f"{path}: line {number}: ", is_a_constraint, (*within, os.path.realpath(path))
                )
            whole = ""

    def add_project(self, path: str, extras: tuple[str, ...] = ()) -> None:
        file = LockFile(path)
        project = file.data.get("project")
        if not isinstance(project, dict) or "dependencies" in project.get("dynamic", []):
            problem = "only building the project could tell its dependencies, so check its lock or its requirements"
            file.refuse(problem, "dynamic" if project else "")
        optional = project.get("optional-dependencies", {})
        if unknown := [name for name in extras if name not in optional]:
            raise FlavormanError(
                "bad-setting", f"{path} has no extra named '{unknown[0]}'.{words.suggestion(unknown[0], optional)}"
            )
        for text in [*project.get("dependencies", []), *(each for name in extras for each in optional[name])]:
            line = file.text.count("\n", 0, max(0, file.text.find(str(text)))) + 1
            self._add(str(text), os.path.dirname(path), f"{path}: line {line}: ", is_a_constraint=False)

    def _add_line(self, line: str, path: str, place: str, is_a_constraint: bool, within: tuple[str, ...]) -> None:
        folder, option = os.path.dirname(path), _OPTION.fullmatch(line)
        if not option:
            self._add(_OWN_OPTIONS.sub("", line), folder, place, is_a_constraint)
            return
        name, value = option[1], option[2].strip("\"'")
        if name in ("-r", "--requirement", "-c", "--constraint"):
            other = os.path.join(folder, value)
            if not os.path.isfile(other) or os.path.realpath(other) in within:
                _refuse(place, f"{words.redacted(value)} is no file here, or includes this one in turn")
            self.add_file(other, is_a_constraint or "c" in name[:3], within)
        elif name in ("-e", "--editable"):
            self._add(value, folder, place, is_a_constraint)
        elif name in ("-f", "--find-links"):
            self.options.append(f"--find-links {value if '://' in value else _found_from(folder, value).as_uri()}")
        elif name in _PASSED_ON:
            self.options.append(f"{name} {value}".strip())
        elif name not in _OF_NO_EFFECT:
            _refuse(place, f"{name} is not an option of a requirements file")

    def _add(self, text: str, folder: str, place: str, is_a_constraint: bool) -> None:
        start, _, marker = text.partition(";")
        named = _WITH_EXTRAS.fullmatch(start.strip())
        assert named
        is_a_place = re.match(r"[.~/\\]|[a-zA-Z]:[/\\]|[\w+]+://|[^@]*(/|\.(whl|zip|tar\.gz)$)", named[1])
        if is_a_place:
            self._add_place(
                named[1], tuple(filter(None, map(str.strip, (named[2] or "").split(",")))), marker, folder, place
            )
            return
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            _refuse(place, f"'{words.redacted(text)}' is not a requirement: {str(error).splitlines()[0]}")
        if requirement.url and not _is_a_wheel(requirement.url):
            self.of_source.append(canonicalize_name(requirement.name))
        else:
            (self.constraints if is_a_constraint else self.lines).append(text)

    def _add_place(self, where: str, extras: tuple[str, ...], marker: str, folder: str, place: str) -> None:
        path = None if "://" in where else _found_from(folder, where)
        if path and not path.exists():
            _refuse(place, f"{where} does not exist")
        if _is_a_wheel(where):
            name = os.path.basename(where).partition("-")[0] + (f"[{','.join(extras)}]" if extras else "")
            self.lines.append(f"{name} @ {path.as_uri() if path else where}" + (f" ;{marker}" if marker else ""))
        elif path and _tells_its_dependencies(path / "pyproject.toml"):
            self.add_project(str(path / "pyproject.toml"), extras)
        else:
            egg = re.search(r"egg=([\w.-]+)", where)
            last = path.resolve().name if path else re.split("[@#]", where.rstrip("/").rpartition("/")[2])[0]
            self.of_source.append(canonicalize_name(egg[1] if egg else last.removesuffix(".git")))


def _found_from(folder: str, path: str) -> Path:
    """pip looks from the working folder, and uv from the file's."""
    beside = Path(folder, os.path.expanduser(path))
    return (beside if beside.exists() else Path(path)).absolute()


def _is_a_wheel(location: str) -> bool:
    return re.split("[?#]", location)[0].endswith(".whl")


def _tells_its_dependencies(path: Path) -> bool:
    project = LockFile(str(path)).data.get("project") if path.is_file() else None
    return isinstance(project, dict) and "dependencies" not in project.get("dynamic", [])


def _refuse(place: str, problem: str) -> NoReturn:
    raise FlavormanError("bad-lock" if place else "bad-setting", f"{place}{problem.rstrip('.')}.")
