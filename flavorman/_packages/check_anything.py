"""Routes each argument of `check` to the check of installed packages, or to the check of projects."""

import os
import re
from collections.abc import Sequence

from flavorman._ground.base.stderr import Display
from flavorman._packages.check import CheckResult, check
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.targets import Machines

_A_PROJECTS_FILE = re.compile(r".*(\.(txt|in|toml|lock)|requirements[^/\\.]*)(\[.*\])?", re.DOTALL)
_A_REQUIREMENT = re.compile(r"[\w.-]+ *(\[.*\]|(\[.*\])? *([<>=~!@;].*))")


def check_anything(
    arguments: Sequence[object],
    environment: Environment,
    machines: Machines,
    display: Display,
    run: bool = False,
    download: bool = False,
    python_was_named: bool = False,
) -> list[CheckResult]:
    """Returns a result for each environment and each project among the arguments.

    `python_was_named` says whether the user has chosen the Python, which then overrides a project's pinned version.
    """
    texts = [os.fsdecode(each) for each in arguments if isinstance(each, str | os.PathLike)]
    projects = list(filter(is_a_project, texts))
    others = [
        each for each in arguments if not isinstance(each, str | os.PathLike) or os.fsdecode(each) not in projects
    ]
    results = check(others, environment, machines, run) if others or not projects else []
    if projects:
        from flavorman._packages.check_projects import check_project
        from flavorman._packages.projects.given import projects_among

        for project_input in projects_among(projects):
            results.append(check_project(project_input, environment, machines, display, download, python_was_named))
    return results


def is_a_project(text: str) -> bool:
    """Returns whether an argument names a lock or a file of requirements, or is itself a requirement."""
    if "\0" in text or os.path.isdir(text):
        return False
    if _A_PROJECTS_FILE.fullmatch(text):
        return os.path.exists(os.path.expanduser(text.partition("[")[0])) or text.endswith((".txt", ".toml", ".lock"))
    return bool(_A_REQUIREMENT.fullmatch(text)) and not os.path.exists(text)
