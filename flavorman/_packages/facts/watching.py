"""Records what a check depends on besides the libraries that it reads, so that its receipt cannot go stale.

This is separate from the reading because `preload` reads the same metadata, and must not pay for watching all of it at
every start.
"""

import os
from collections.abc import Sequence

from flavorman._ground.base import recorded
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import list_environment
from flavorman._packages.facts.metadata import folders_without_a_record
from flavorman._packages.families.interest import distributions_named
from flavorman._packages.families.rules import project_of


def watch_environment(environment: Environment, names: Sequence[object], is_callers_python: bool) -> None:
    """Records the environment's metadata, folders and variables.

    Call it before the check. Only a check of installed packages by name gets a receipt.
    """
    listed = list_environment(environment)
    try:
        for name in names:
            distributions_named(name if isinstance(name, str) else "", listed, "")
    except FlavormanError:
        recorded.forbid_receipt()
    for site in environment.own_sites:
        recorded.stamp(os.path.join(site, ".flavorman"))  # This changes when an install begins or is interrupted.
    for distribution in listed:
        for name in ("", "METADATA", "RECORD"):
            recorded.stamp(os.path.join(distribution.metadata_path, name))
        for inner in distribution.kernel_packs:
            recorded.stamp(os.path.join(distribution.site, inner))
        for root in folders_without_a_record(distribution):
            for folder in [root, *(folder for folder, _, _ in os.walk(root) if not folder.endswith("__pycache__"))]:
                recorded.stamp(folder)
    modules = {project_of(each.name).name.replace("-", "_") for each in listed if each.binaries}
    for folder in environment.import_folders:
        recorded.names_in(folder, starting=modules if folder not in environment.own_sites else (), ending=[".pth"])
    if not is_callers_python:  # The caller's own import path is already part of the receipt's name.
        recorded.watch([("variables", "PYTHON"), ("variable", "PATH"), ("variable", "HOME"), ("working folder", "")])
        for path in (environment.executable, os.path.join(environment.prefix, "pyvenv.cfg")):
            recorded.stamp(path)
        for site in environment.own_sites:
            for name in recorded.names_in(site, ending=[".pth"]):
                recorded.stamp(os.path.join(site, name))


def watch_what_a_fix_depends_on(environment: Environment) -> None:
    """Records what decides a fix's command, which names an installer and differs in a uv project."""
    recorded.watch([("variable", "PATH"), ("variables", "UV"), ("variables", "PIP_"), ("working folder", "")])
    for name in ("pyproject.toml", "uv.lock"):
        recorded.stamp(os.path.join(environment.uv_project or os.path.dirname(environment.prefix), name))
