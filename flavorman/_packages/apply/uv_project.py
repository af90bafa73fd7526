"""Writes a change into a uv project's own files, since `uv sync` and `uv run` undo whatever those do not say.

A requirement is replaced where it stands, so extras, groups and a workspace's members keep their meaning.
"""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import or_
from typing import Any

import tomli
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from flavorman._ground.base import documents, urls, words
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.apply.uv_markers import platform_marker_for
from flavorman._packages.families.indexes import pages_for, source_of
from flavorman._packages.families.rules import project_of
from flavorman._packages.model.change import name_in
from flavorman._packages.plan.outcome import Outcome

_CHOOSES_A_VARIANT = re.compile(r"cpu|ctk|cudnn|(and-)?cuda.*|rocm.*")  # an extra, as in jax[cuda12]


class CannotEdit(Exception):
    """flavorman cannot write the change into the project's files. The text is a sentence."""


def edits_for(project: str, *outcomes: Outcome) -> dict[str, str]:
    """Returns the new text of each pyproject.toml that must change. Raises CannotEdit."""
    import tomlkit

    change = reduce(or_, (each.proposal.change for each in outcomes))
    if not (change.install or change.uninstall or change.evict):
        return {}
    for source in filter(None, map(source_of, change.install)):
        if source.has_dependencies_of_its_own:
            advice = "uv's guide to PyTorch shows how to name each in tool.uv.sources."
            raise CannotEdit(f"This build requires projects that only {source.index.title} has. {advice}")
    try:
        lock = read_lock(project)
        texts = {path: _text_of(path) for path in _project_files(project, lock)}
        parsed = {path: tomlkit.parse(text) for path, text in texts.items()}
        for outcome in outcomes:  # one for each platform
            _Editor(list(parsed.values()), lock, outcome).edit()
    except FlavormanError as error:
        raise CannotEdit(error.message) from None
    except (ValueError, TypeError, AttributeError, LookupError, tomlkit.exceptions.TOMLKitError) as error:
        raise CannotEdit(
            f"Its pyproject.toml or uv.lock is not in the form that uv writes ({words.cause(error)})."
        ) from None
    return {path: text for path, document in parsed.items() if (text := tomlkit.dumps(document)) != texts[path]}


def differences(edits: Mapping[str, str]) -> list[str]:
    """Returns the lines of a unified diff."""
    return [
        line
        for path, text in edits.items()
        for line in difflib.unified_diff(_text_of(path).splitlines(), text.splitlines(), path, path, n=1, lineterm="")
    ]


def read_lock(project: str) -> dict[str, Any]:
    """Returns the contents of a project's uv.lock. A project that has no lock yet gets one with no packages."""
    if not os.path.exists(path := os.path.join(project, "uv.lock")):
        about = tomli.loads(_text_of(os.path.join(project, "pyproject.toml"))).get("project", {})
        return {"requires-python": about.get("requires-python", "")}
    return tomli.loads(_text_of(path))


def index_for(page: str) -> dict[str, Any]:
    """Returns the entry of `tool.uv.index` that leads to a project's page on PyTorch's index, or on a mirror of it."""
    of_the_flavor, name = page.rstrip("/").rsplit("/", 1)
    flavor = of_the_flavor.rpartition("/")[2]
    if urls.is_web_url(page):
        return {"name": f"pytorch-{flavor}", "url": urls.without_secrets(of_the_flavor), "explicit": True}
    return {"name": f"pytorch-{flavor}-{name}", "url": page, "format": "flat", "explicit": True}


class _Editor:
    """Edits a project's parsed pyproject.toml files, in place, for one platform's outcome."""

    def __init__(self, files: list[Any], lock: Mapping[str, Any], outcome: Outcome) -> None:
        """Takes the files of the project and its workspace's members, the root's first."""
        self._files, self._root, self._lock, self._outcome = files, files[0], lock, outcome
        self._change, self._markers = outcome.proposal.change, outcome.targets[0].markers
        self._platform_marker = platform_marker_for(
            outcome.targets[0], outcome.proposal.releases, lock.get("requires-python", "")
        )
        self._coming = set(map(name_in, self._change.install))
        removed = dict.fromkeys([*self._change.uninstall, *self._change.evict])
        self._leaving = [name for name in removed if name not in outcome.inventory.by_name]

    def edit(self) -> None:
        self._require_no_choice_by_extras()
        replaced = [(listed, placed) for listed in self._dependency_lists() if (placed := self._replace_in(listed))]
        placed_anywhere = {each for _, placed in replaced for each in placed}
        # A transitive dependency can be kept out only by an override, and its successor must then be required directly.
        transitive = [name for name in self._leaving if name in self._change.evict or self._is_required(name)]
        successors = [each for name in transitive for each in self._successors_of(name)]
        unplaced = [each for each in self._change.install if each not in (*placed_anywhere, *successors)]
        homes = [listed for listed, _ in replaced]
        if not homes:
            homes = [each for name in transitive for each in self._lists_depending_on(name)]
        if not homes and unplaced:
            homes = [self._main_list()]
        for listed in homes:
            self._append(listed, unplaced)
        for name in transitive:
            if its_successors := self._successors_of(name):
                for listed in self._lists_depending_on(name):
                    self._append(listed, its_successors)
            self._keep_out(name)
        for requirement in self._change.install:
            self._set_the_source_of(requirement)

    def _keep_out(self, name: str) -> None:
        """Adds an override that keeps a distribution off this platform.

        uv applies every override that matches, so an existing one is narrowed and no second one is added.
        """
        overrides = _table(self._root, "tool", "uv").setdefault("override-dependencies", [])
        entries = {position: _requirement_in(entry) for position, entry in enumerate(overrides)}
        earlier = {position: old for position, old in entries.items() if old and canonicalize_name(old.name) == name}
        if not earlier:
            overrides.append(f"{name}; {self._platform_marker.elsewhere()}")
        for position, old in earlier.items():
            if self._applies(old.marker):
                overrides[position] = self._only_elsewhere(old)

    def _only_elsewhere(self, requirement: Requirement) -> str:
        bare = Requirement(str(requirement))
        bare.marker = None
        return f"{bare}{' ' if bare.url else ''}; {self._platform_marker.elsewhere(requirement.marker)}"

    def _dependency_lists(self) -> Iterator[Any]:
        for file in self._files:
            project, uv = file.get("project", {}), file.get("tool", {}).get("uv", {})
            yield from (project.get("dependencies", []), *project.get("optional-dependencies", {}).values())
            yield from (*file.get("dependency-groups", {}).values(), uv.get("dev-dependencies", []))

    def _require_no_choice_by_extras(self) -> None:
        """Raises CannotEdit if conflicting extras or groups choose among the variants that would change.

        A project that keeps a CPU and a GPU variant in such extras means them to stay apart.
        """
        for file in self._files:
            lists = {
                "extra": file.get("project", {}).get("optional-dependencies", {}),
                "group": file.get("dependency-groups", {}),
            }
            for conflicting in file.get("tool", {}).get("uv", {}).get("conflicts", []):
                named = [(kind, each[kind]) for each in conflicting for kind in lists if kind in each]
                texts = (entry for kind, name in named for entry in lists[kind].get(name, []))
                entries = filter(None, map(_requirement_in, texts))
                if chosen := {canonicalize_name(each.name) for each in entries} & {*self._coming, *self._leaving}:
                    options = words.join(f"--{kind} {name}" for kind, name in named)
                    raise CannotEdit(
                        f"It chooses {words.join(sorted(chosen))} by {options}, so sync with the one for this GPU."
                    )

    def _lists_depending_on(self, name: str) -> list[Any]:
        """Returns the dependency lists with an entry that depends on a distribution, or else the main list."""
        inventory = self._outcome.inventory

        def depends_on_it(entry: Requirement | None) -> bool:
            package = inventory.by_name.get(canonicalize_name(entry.name)) if entry else None
            required = inventory.required_by(package, self._markers, entry.extras) if entry and package else []
            return any(each.name == name for each in required)

        lists = [listed for listed in self._dependency_lists() if any(map(depends_on_it, map(_requirement_in, listed)))]
        return lists or [self._main_list()]

    def _main_list(self) -> Any:
        project = self._root.get("project")
        if project is not None and "dependencies" not in project.get("dynamic", []):
            return project.setdefault("dependencies", [])
        return _table(self._root, "dependency-groups").setdefault("dev", [])

    def _replace_in(self, listed: Any) -> list[str]:
        """Replaces the changed entries of one dependency list, and returns the new requirements that were put in.

        The old entry stays for other platforms.
        """
        placed = []
        for position in reversed(range(len(listed))):
            old = _requirement_in(listed[position])
            name = canonicalize_name(old.name) if old else ""
            if not old or name not in (*self._coming, *self._leaving) or not self._applies(old.marker):
                continue
            marker = old.marker
            if self._platform_marker.is_same_as(marker):
                del listed[position]
            else:
                listed[position] = self._only_elsewhere(old)
            for successor in self._successors_of(name):
                new = Requirement(successor)
                new.extras |= {extra for extra in old.extras if not _CHOOSES_A_VARIANT.fullmatch(extra)}
                listed.insert(position, f"{new}; {self._platform_marker.here(marker)}")
                placed.append(successor)
            listed.multiline(True)
        return placed

    def _append(self, listed: Any, requirements: list[str]) -> None:
        for entry in (f"{requirement}; {self._platform_marker.here()}" for requirement in requirements):
            if entry not in listed:
                listed.append(entry)
                listed.multiline(True)

    def _successors_of(self, name: str) -> list[str]:
        """Lists the change's requirements for this distribution, or for another variant of its project."""
        return [each for each in self._change.install if project_of(name_in(each)).name == project_of(name).name]

    def _is_required(self, name: str) -> bool:
        """Returns whether a package that stays, and is not a member of the project, depends on this distribution."""
        staying = {(each.name, each.version) for each in self._outcome.inventory}
        for package in self._lock.get("package", []):
            lists = [package.get("dependencies", []), *package.get("optional-dependencies", {}).values()]
            stays = (package["name"], package.get("version")) in staying and not _is_a_member(package, self._lock)
            if stays and any(each["name"] == name for listed in lists for each in listed):
                return True
        return False

    def _set_the_source_of(self, requirement: str) -> None:
        """Points `tool.uv.sources` at the index that a requirement must come from on this platform."""
        import tomlkit

        name, pages = name_in(requirement), pages_for([requirement])
        # The requirement only pins what is already installed.
        if not pages and not self._outcome.proposal.installs(name):
            return
        ours = [{"index": self._add_index(index_for(page)), "marker": self._platform_marker.here()} for page in pages]
        for file in self._files:
            sources = file.get("tool", {}).get("uv", {}).get("sources", {})
            key = next((key for key in sources if canonicalize_name(key) == name), None)
            if key or (ours and file is self._root):
                entries = tomlkit.array()
                kept = self._kept_elsewhere(name, sources[key].unwrap()) if key else []
                for source in (*ours, *kept):
                    entries.append(tomlkit.inline_table())
                    entries[-1].update(source)
                sources = _table(file, "tool", "uv", "sources")
                if entries:
                    sources[key or name] = entries.multiline(True)
                else:
                    del sources[key]

    def _kept_elsewhere(self, name: str, existing: Any) -> list[dict[str, Any]]:
        """Returns a distribution's existing sources, narrowed to the other platforms."""
        sources = existing if isinstance(existing, list) else [existing]
        if choices := [source[key] for source in sources for key in ("extra", "group") if key in source]:
            raise CannotEdit(
                f"Its tool.uv.sources chooses {name} by the extra or group ({words.join(choices)}), so sync with the "
                "one for this GPU, or add one."
            )
        kept = []
        for source in sources:
            marker = source.get("marker")
            if self._platform_marker.is_same_as(marker):
                continue
            if self._applies(marker):
                kept.append(source | {"marker": self._platform_marker.elsewhere(marker)})
            else:
                kept.append(source)
        return kept

    def _add_index(self, index: dict[str, Any]) -> str:
        """Adds an index to the project unless one has the same URL. Returns the name of the project's entry."""
        import tomlkit

        indexes = _table(self._root, "tool", "uv").setdefault("index", tomlkit.aot())
        for each in indexes:
            if "name" in each and each.get("url", "").rstrip("/") == index["url"].rstrip("/"):
                return str(each["name"])
        while any(each.get("name") == index["name"] for each in indexes):
            index["name"] += "-2"
        indexes.append(index)
        return str(index["name"])

    def _applies(self, marker: object) -> bool:
        return not marker or Marker(str(marker)).evaluate({**self._markers, "extra": ""})


def _project_files(project: str, lock: Mapping[str, Any]) -> list[str]:
    sources = [package["source"] for package in lock.get("package", []) if _is_a_member(package, lock)]
    folders = [".", *(source.get("editable") or source.get("virtual") or "." for source in sources)]
    return list(dict.fromkeys(os.path.normpath(os.path.join(project, each, "pyproject.toml")) for each in folders))


def _is_a_member(package: Mapping[str, Any], lock: Mapping[str, Any]) -> bool:
    return package["name"] in lock.get("manifest", {}).get("members", []) or "." in package["source"].values()


def _requirement_in(entry: object) -> Requirement | None:
    """Parses an entry of a dependency list. Returns None for an invalid one, or one that includes another group."""
    try:
        return Requirement(entry) if isinstance(entry, str) else None
    except InvalidRequirement:
        return None


def _table(document: Any, *keys: str) -> Any:
    """Returns the table under a path of keys, and creates the tables that are missing."""
    import tomlkit

    for position, key in enumerate(keys):
        if key not in document:
            document[key] = tomlkit.table(is_super_table=True if position < len(keys) - 1 else None)
        document = document[key]
    return document


def _text_of(path: str) -> str:
    return documents.read_text(path, "bad-setting").replace("\r\n", "\n")
