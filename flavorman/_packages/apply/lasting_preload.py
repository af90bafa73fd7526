"""Makes a plain `import` find the libraries that are installed for a package, through the hook in import_hook.py."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from flavorman._ground.accelerators import registry
from flavorman._ground.base import settings
from flavorman._ground.base.errors import FlavormanError
from flavorman._packages.apply import import_hook
from flavorman._packages.facts import preload_list
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.script import NoAnswer, answer_of, source_of
from flavorman._packages.judge.assessment import Assessment

# Python runs this line at every start, so it imports nothing until one of these modules is wanted.
_LINE = (
    "import sys; sys.meta_path.insert(0, type('FlavormanPreload', (), {{'find_spec': lambda self, name, path=None, "
    "target=None: __import__('_flavorman_preload').find_spec(name) if name in {modules!a} and "
    "__import__('importlib.util').util.find_spec('_flavorman_preload') else None}})())\n"
)


def write_hook(assessments: Sequence[Assessment], site: str, folder: str) -> set[str]:
    """Writes into `folder` the hook's files that are to go in `site`, and returns their paths.

    The packages that the hook already serves stay on its list.
    """
    packages = preload_list.read(site)
    for each in assessments:
        libraries = [os.path.relpath(path, site) for path in _libraries_of(each)]
        packages[each.package.name] = {"modules": modules_of(each), "libraries": libraries}
    modules = tuple(sorted({name for each in packages.values() for name in each["modules"]}))
    texts = {
        "flavorman-preload.pth": _LINE.format(modules=modules),
        "_flavorman_preload.py": source_of(import_hook),
        preload_list.FILE_NAME: json.dumps({"schema": 1, "packages": packages}, indent=1),
    }
    os.makedirs(folder, exist_ok=True)
    for name, text in texts.items():
        Path(folder, name).write_text(text, encoding="utf-8")
    return {os.path.join(folder, name) for name in texts}


def try_hook(assessments: Iterable[Assessment], environment: Environment, site: str) -> None:
    """Opens the hook's libraries in a child process, and raises an error if that fails.

    A bad library can kill the process that opens it, so this is done before any of the user's programs does.
    """
    for assessment in assessments:
        seconds = settings.trial_timeout(sum(map(os.path.getsize, _libraries_of(assessment))))
        try:
            answer = answer_of(import_hook, environment.executable, seconds, [site, *modules_of(assessment)])
            failures = [each for each in answer["failures"] if not _is_about_a_driver(each)]
        except NoAnswer as why:
            failures = [f"Python {why}"]
        if failures:
            message = f"The libraries for {assessment.package} cannot be opened: {failures[0]}."
            raise FlavormanError("install-failed", message)


def modules_of(assessment: Assessment) -> list[str]:
    """Lists the top-level modules whose import must trigger the hook for a package."""
    package = assessment.package
    tops = [binary.inner.partition("/")[0] for binary in package.distribution.binaries]
    return sorted(filter(str.isidentifier, {package.project.name, *package.distribution.import_names, *tops}))


def _libraries_of(assessment: Assessment) -> list[str]:
    """Lists the environment's copies of the vendor libraries that a package uses, each after those that it needs."""
    package, linking, primary = assessment.package, assessment.linking, assessment.primary_library
    assert linking and primary
    seen, ordered = set(), []

    def add(soname: str) -> None:
        if soname in seen or not registry.is_vendor_library(soname):
            return
        seen.add(soname)
        copy = linking.binary_at(linking.installed_copy(soname))
        if copy and copy.library:
            for needed in copy.library.needed:
                add(needed)
            ordered.append(copy.path)

    for soname in (*linking.links, *package.opened_later(package.project.may_open, primary)):
        add(soname)
    return ordered


def _is_about_a_driver(failure: str) -> bool:
    """Returns whether a failure is only a missing driver.

    That is no fault: a login node lacks the driver, but the machines that the install is for have it.
    """
    return registry.kind_of(failure.partition(":")[0]) == "driver"
