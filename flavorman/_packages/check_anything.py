"""Sends each thing that `check` is given to the check of installed packages, or to that of projects."""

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
    given: Sequence[object],
    environment: Environment,
    machines: Machines,
    display: Display,
    run: bool = False,
    download: bool = False,
    names_python: bool = False,
) -> list[CheckResult]:
    texts = [
        os.fsdecode(each) for each in given if isinstance(each, str | os.PathLike) and is_a_project(os.fsdecode(each))
    ]
    others = [each for each in given if not isinstance(each, str | os.PathLike) or os.fsdecode(each) not in texts]
    results = check(others, environment, machines, run) if others or not texts else []
    if texts:
        from flavorman._packages.check_projects import check_project
        from flavorman._packages.projects.given import projects_among

        results += [
            check_project(each, environment, machines, display, download, names_python)
            for each in projects_among(texts)
        ]
    return results


def is_a_project(text: str) -> bool:
    """Returns whether it names a lock or a file of requirements, or is a requirement."""
    if "\0" in text or os.path.isdir(text):
        return False
    if _A_PROJECTS_FILE.fullmatch(text):
        return os.path.exists(os.path.expanduser(text.partition("[")[0])) or text.endswith((".txt", ".toml", ".lock"))
    return bool(_A_REQUIREMENT.fullmatch(text)) and not os.path.exists(text)
