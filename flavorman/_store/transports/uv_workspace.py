"""Finds the folder where uv starts to look for a project's settings."""

import glob
import os
from pathlib import Path
from typing import Any

from flavorman._base import toml


def working_folder() -> Path:
    """Returns the folder that uv takes relative paths from."""
    return Path(os.environ.get("UV_WORKING_DIR", ""))


def start_of_search() -> Path:
    """Returns the root of the workspace or project that uv would be in, since a member's settings do not count."""
    here = Path(os.path.abspath(working_folder() / os.environ.get("UV_PROJECT", "")))
    project, *above = [folder for folder in (here, *here.parents) if (folder / "pyproject.toml").is_file()] or [here]
    settings = _settings_in(project)
    if "workspace" in _table(settings, "tool", "uv"):
        return project
    if "project" not in settings or _table(settings, "tool", "uv").get("managed") is False:
        return here
    workspace = _table(_settings_in(above[0]), "tool", "uv", "workspace") if above else {}
    is_member = workspace and _lists(workspace, "members", above[0], project)
    return above[0] if is_member and not _lists(workspace, "exclude", above[0], project) else project


def _lists(workspace: dict[str, Any], key: str, root: Path, project: Path) -> bool:
    patterns = workspace.get(key)
    for pattern in patterns if isinstance(patterns, list) else []:
        found = glob.glob(os.path.join(glob.escape(str(root)), str(pattern)), recursive=True)
        if project in map(Path, map(os.path.normpath, found)):
            return True
    return False


def _settings_in(folder: Path) -> dict[str, Any]:
    try:
        return toml.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError):  # uv too goes on without a workspace then
        return {}


def _table(settings: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}
