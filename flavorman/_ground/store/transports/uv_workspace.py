"""Finds the folder where uv starts to look for a project's settings."""

import os
import posixpath
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomli


def working_folder() -> Path:
    """Returns the folder that uv takes relative paths from."""
    return Path(os.environ.get("UV_WORKING_DIR", ""))


def start_of_search() -> Path:
    """Returns the root of the workspace or project that uv would run in. A workspace member's settings do not count."""
    return root_for(Path(os.path.abspath(working_folder() / os.environ.get("UV_PROJECT", ""))))


def root_for(here: Path) -> Path:
    """Returns the root of the workspace or project that a folder lies in, or else that folder."""
    projects = [folder for folder in (here, *here.parents) if (folder / "pyproject.toml").is_file()]
    project, *above = projects or [here]
    settings = _settings_in(project)
    if "workspace" in _table(settings, "tool", "uv"):
        return project
    if "project" not in settings or _table(settings, "tool", "uv").get("managed") is False:
        return here
    workspace = _table(_settings_in(above[0]), "tool", "uv", "workspace") if above else {}
    if not workspace:
        return project
    path = project.relative_to(above[0]).as_posix()
    # A star stays within one folder in `members`, and crosses folders in `exclude`.
    members = [each for each in _patterns(workspace, "members") if "**" in each or each.count("/") == path.count("/")]
    is_member = any(fnmatchcase(path, each) for each in members)
    is_excluded = any(fnmatchcase(path, each) for each in _patterns(workspace, "exclude"))
    return above[0] if is_member and not is_excluded else project


def _patterns(workspace: dict[str, Any], key: str) -> list[str]:
    listed = workspace.get(key)
    patterns = [posixpath.normpath(str(each)) for each in (listed if isinstance(listed, list) else [])]
    return patterns + [each.replace("**/", "") for each in patterns if "**/" in each]


def _settings_in(folder: Path) -> dict[str, Any]:
    try:
        return tomli.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError):  # uv too then goes on without a workspace
        return {}


def _table(settings: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}
