"""Reads requirements as people write them, into lines that a resolver can take without running any package's code."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from flavorman._ground.base import documents, urls, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.projects.project_file import ProjectFile, project_in

_OPTION = re.compile(r"(--[\w-]+|-\w)[= \t]*(.*)")
_PASSED_ON = ("-i", "--index-url", "--extra-index-url", "--no-index", "--pre", "--trusted-host")
_IGNORED_OPTIONS = ("--no-binary", "--only-binary", "--prefer-binary", "--require-hashes", "--use-feature")
_COMMENT, _OWN_OPTIONS = re.compile(r"(^|\s)#.*"), re.compile(r"\s+(--hash|--config-settings|--global-option|-C)\b.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_WITH_EXTRAS = re.compile(r"(.*?)(?:\[([^]]*)\])?")


@dataclass
class RequirementList:
    """Requirements, constraints and options, gathered from any number of files and arguments."""

    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # as lines of a requirements file
    from_source: list[Requirement] = field(default_factory=list)  # the requirements that would have to be built
    project: str | None = None  # a pyproject.toml from which uv can read its sources too
    chosen: tuple[str, ...] = ()  # the extras and groups of that project
    _projects_read: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)

    @property
    def index_urls(self) -> list[str]:
        return [os.path.expandvars(line.partition(" ")[2]) for line in self.options if "://" in line]

    def add_requirement(self, text: str) -> None:
        self._add(text, os.getcwd(), "", is_a_constraint=False)

    def add_file(self, path: str, is_a_constraint: bool = False, within: tuple[str, ...] = ()) -> None:
        """Adds a requirements file. `within` are the files that include it, which shows a cycle."""
        text, joined = documents.read_text(path, "bad-lock"), ""
        for number, line in enumerate([*text.split("\n"), ""], 1):
            joined += _COMMENT.sub("", line).removesuffix("\\")
            if _COMMENT.sub("", line).endswith("\\"):
                continue
            if joined.strip():
                self._add_line(
                    joined.strip(), path, f"{path}: line {number}: ", is_a_constraint, (*within, os.path.realpath(path))
                )
            joined = ""

    def add_project(self, path: str, chosen: tuple[str, ...] = ()) -> None:
        """Adds the dependencies in a pyproject.toml. `chosen` are its extras or dependency groups to add too."""
        file = ProjectFile(path)
        if not file.tells_its_dependencies:
            problem = "only building the project could tell its dependencies, so check its lock or its requirements"
            file.refuse(problem, "dynamic" if "project" in file.data else "")
        on_offer = [*file.extras, *file.groups, *file.default_groups]
        if unknown := [name for name in chosen if name not in on_offer]:
            hint = words.suggestion(unknown[0], on_offer)
            raise FlavormanError("bad-setting", f"{path} has no extra or group named '{unknown[0]}'.{hint}")
        if (os.path.realpath(path), chosen) in self._projects_read:
            return
        self._projects_read.add((os.path.realpath(path), chosen))
        for text in file.requirements(chosen):
            line = file.text.count("\n", 0, max(0, file.text.find(str(text)))) + 1
            self._add(str(text), os.path.dirname(path), f"{path}: line {line}: ", is_a_constraint=False)

    def _add_line(self, line: str, path: str, place: str, is_a_constraint: bool, within: tuple[str, ...]) -> None:
        if "://" not in line:  # In a URL, a variable is often a password, so it is left for the resolver to fill in.
            line = _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), line)
        folder, option = os.path.dirname(path), _OPTION.fullmatch(line)
        if not option:
            self._add(_OWN_OPTIONS.sub("", line), folder, place, is_a_constraint)
            return
        name, value = option[1], option[2].strip("\"'")
        if name in ("-r", "--requirement", "-c", "--constraint"):
            other = os.path.join(folder, value)
            if "://" in value:
                _refuse(place, f"{words.redacted(value)} is not fetched. Save it as a file, and name that")
            if not os.path.isfile(other):
                _refuse(place, f"{value} does not exist")
            if os.path.realpath(other) in within:
                _refuse(place, f"{value} includes this file in turn")
            self.add_file(other, is_a_constraint or "c" in name[:3], within)
        elif name in ("-e", "--editable"):
            self._add(value, folder, place, is_a_constraint)
        elif name in ("-f", "--find-links"):
            self.options.append(f"--find-links {value if '://' in value else _found_from(folder, value).as_uri()}")
        elif name in _PASSED_ON:
            self.options.append(f"{name} {value}".strip())
        elif name not in _IGNORED_OPTIONS:
            _refuse(place, f"{name} is not an option of a requirements file")

    def _add(self, text: str, folder: str, place: str, is_a_constraint: bool) -> None:
        """Adds one requirement, path or URL. `place` starts any error message, and names the file and the line."""
        start, _, marker = text.partition(";")
        named = _WITH_EXTRAS.fullmatch(start.strip())
        assert named
        location, extras = named[1], named[2] or ""
        is_a_location = re.match(r"[.~/\\]|[a-zA-Z]:[/\\]|[\w+]+://|[^@]*(/|\.(whl|zip|tar\.gz)$)", location)
        if is_a_location:
            self._add_location(location, tuple(filter(None, map(str.strip, extras.split(",")))), marker, folder, place)
            return
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            _refuse(place, f"'{words.redacted(text)}' is not a requirement: {str(error).splitlines()[0]}")
        if requirement.url and not _is_a_wheel(requirement.url):
            self.from_source.append(requirement)
        else:
            (self.constraints if is_a_constraint else self.lines).append(text)

    def _add_location(self, location: str, extras: tuple[str, ...], marker: str, folder: str, place: str) -> None:
        path = None if "://" in location else _found_from(folder, location)
        if path and not path.exists():
            _refuse(place, f"{location} does not exist")
        if _is_a_wheel(location):
            name = os.path.basename(location).partition("-")[0] + (f"[{','.join(extras)}]" if extras else "")
            self.lines.append(f"{name} @ {path.as_uri() if path else location}" + (f" ;{marker}" if marker else ""))
        elif path and (project := project_in(str(path))) and project.tells_its_dependencies:
            self.add_project(project.path, extras)
        else:
            name = _name_of_source(str(path.resolve()) if path else location)
            self._add(f"{name} @ file:" + (f" ;{marker}" if marker else ""), folder, place, is_a_constraint=False)


def _name_of_source(location: str) -> str:
    """Guesses a project's name from the last part of its path or URL, since only a build could tell the real name."""
    if egg := re.search(r"egg=([\w.-]+)", location):
        return egg[1]
    path = location
    if "://" in location:
        url = location.partition("+")[2] or location  # without a prefix such as git+
        path = urlsplit(urls.well_formed(url)).path.partition("@")[0]  # without a revision
    last = os.path.basename(path.rstrip("/")).removesuffix(".git")
    return "-".join(re.findall("[A-Za-z0-9]+", last)) or "unnamed"


def _found_from(folder: str, path: str) -> Path:
    """Returns a relative path as found from the file's folder, or else from the working folder.

    uv looks from the former, and pip from the latter.
    """
    beside = Path(folder, os.path.expanduser(path))
    return (beside if beside.exists() else Path(path)).absolute()


def _is_a_wheel(location: str) -> bool:
    return re.split("[?#]", location)[0].endswith(".whl")


def _refuse(place: str, problem: str) -> NoReturn:
    raise FlavormanError("bad-lock" if place else "bad-setting", f"{place}{problem.rstrip('.')}.")
