"""Checks the libraries that a package expects the operating system to have."""

import os
from collections.abc import Iterable

from flavorman._ground.base import system_libraries, words
from flavorman._ground.model.fixes import InstallPackage
from flavorman._packages.families.package import Package
from flavorman._packages.families.rules import matches
from flavorman._packages.model.findings import Effect, Finding
from flavorman._packages.model.target import Target


def findings(unfound: Iterable[str], package: Package, target: Target) -> list[Finding]:
    """Returns the findings about system libraries that the walk did not find.

    A named machine is assumed to have the usual libraries, unless its profile says that it lacks them.
    """
    inventory, listed = package.inventory, {each.soname for each in target.host.libraries}
    sonames = [name for name in unfound if not inventory.copies_of(name) and name not in listed]
    is_searched = bool(target.system_folders)
    absent = [
        name
        for name in sonames
        if name in target.host.missing_libraries or (is_searched and not system_libraries.is_base(name))
    ]
    if absent:
        return [_absent(absent, Effect.NO_GPU)]
    unusual = [name for name in sonames if not system_libraries.is_usual(name)]
    if not unusual or package.name in inventory.awaiting_dependencies:
        return []
    problem = f"It needs {words.join(unusual)}. Run the check on {target} itself to learn whether that is there."
    return [Finding("not-tested", problem, Effect.UNTESTED)]


def known_to_be_absent(package: Package, target: Target) -> list[Finding]:
    """Returns the findings for a package with no primary library to follow.

    Only the libraries that are often missing, or that the profile says are missing, are looked for.
    """
    libraries = [each for each in package.libraries if not matches(each.inner, package.project.optional)]
    needed = dict.fromkeys(name for each in libraries if each.library for name in each.library.needed)
    suspects = [
        name for name in needed if name in target.host.missing_libraries or name in system_libraries.OFTEN_MISSING
    ]
    unfound = [name for name in suspects if not _is_found(name, target)]
    return [
        each._replace(effect=Effect.DAMAGED) if each.effect is Effect.NO_GPU else each
        for each in findings(unfound, package, target)
    ]


def _is_found(soname: str, target: Target) -> bool:
    folders = (*target.pythons_folders, *target.loader_path, *target.system_folders)
    return any(target.binary_at(os.path.join(folder, soname)) for folder in folders)


def _absent(sonames: list[str], effect: Effect) -> Finding:
    advice = " ".join(str(InstallPackage(soname)) for soname in sonames)
    problem = f"It needs {words.join(sonames)}, which cannot be found. {advice}"
    return Finding("missing-library", problem, effect)
