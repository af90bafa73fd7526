"""Brings a uv project's lock up to date with its edited files, and checks it against what is being installed."""

import re
from collections.abc import Callable, Iterable
from urllib.parse import unquote, urlsplit

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import urls
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.apply import uv_project
from flavorman._packages.apply.installer_run import InstallerFailed
from flavorman._packages.apply.installers import Command, find_uv
from flavorman._packages.facts.environment import Environment
from flavorman._packages.families.indexes import pages_for
from flavorman._packages.model.change import Change, name_in
from flavorman._packages.model.distribution import Distribution


def lock_again(
    environment: Environment,
    change: Change,
    arriving: Iterable[Distribution],
    run: Callable[[Command, dict[str, str]], None],
) -> None:
    """Runs `uv lock`, and raises an error if the next `uv sync` would replace what is being installed."""
    project, uv = environment.uv_project, find_uv()
    assert project and uv
    # With either of these set, uv would leave the lock as it is.
    variables = {"UV_FROZEN": "0", "UV_LOCKED": "0", "NO_COLOR": "1", **credentials_for(change)}
    try:
        run([uv, f"--directory={project}", "lock", f"--python={environment.executable}"], variables)
    except InstallerFailed as failure:
        raise FlavormanError("install-failed", f"uv cannot lock the project with this change. {failure}") from None
    locked = {(each["name"], each.get("version")) for each in uv_project.read_lock(project).get("package", [])}
    asked_for = set(map(name_in, change.install))
    for each in arriving:
        is_locked_otherwise = (each.name, each.version) not in locked and any(name == each.name for name, _ in locked)
        if is_locked_otherwise and (each.name in asked_for or wheels.is_nvidia_wheel(each.name)):
            message = f"The project's lock has another {each.name} than {each.version}, so `uv sync` would replace it."
            raise FlavormanError("install-failed", message)


def credentials_for(change: Change) -> dict[str, str]:
    """Returns the variables that give uv a mirror's credentials, which are never written in the project's files."""
    variables: dict[str, str] = {}
    for page in filter(urls.is_web_url, pages_for(change.install)):
        parts, name = urlsplit(urls.well_formed(page)), re.sub(r"\W", "_", uv_project.index_for(page)["name"]).upper()
        credentials = {"USERNAME": parts.username, "PASSWORD": parts.password}
        variables |= {f"UV_INDEX_{name}_{key}": unquote(value) for key, value in credentials.items() if value}
    return variables
