"""Finds files that two distributions own, and files that are missing or damaged."""

from collections.abc import Iterable

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base import words
from flavorman._packages.families.package import Package
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.distribution import Binary, Distribution
from flavorman._packages.model.findings import Contested, Damaged, Effect, Finding
from flavorman._packages.model.inventory import Inventory


def own_file_findings(package: Package) -> list[Finding]:
    """Returns the findings about the package's own files."""
    findings = []
    if copy := package.distribution.hidden_by:
        problem = (
            f"Python imports {copy} in its place, because that comes first on its import path. That copy was not "
            "tested."
        )
        findings.append(Finding("library-shadowed", problem, Effect.UNTESTED))
    for owner in (package.distribution, *package.parts):
        needed = [binary for binary in owner.binaries if not matches(binary.inner, package.project.optional)]
        lost = [binary for binary in needed if binary.state != "whole" and binary.recorded_size is not None]
        findings += _shared_file_findings(owner, owner.binaries, package.inventory, "its") or _lost_file_findings(
            owner, lost, "Its"
        )
    return findings


def used_file_findings(paths: Iterable[str], toolkit: int | None, inventory: Inventory) -> list[Finding]:
    """Returns the findings about the files of other distributions that a package uses."""
    used: dict[Distribution, list[Binary]] = {}
    for path in paths:
        suited = [
            each for each in inventory.owners_of(path) if wheels.major_of(each.owner.name, path) in (None, toolkit)
        ]
        for owner, binary in suited[:1]:
            used.setdefault(owner, []).append(binary)
    findings = []
    for owner, binaries in used.items():
        lost = [binary for binary in binaries if binary.state != "whole" or not binary.library]
        contests = _shared_file_findings(owner, binaries, inventory, f"{owner.name}'s", is_needed=True)
        findings += contests or _lost_file_findings(owner, lost, f"It uses {owner.name}, whose")
    return findings


def _shared_file_findings(
    owner: Distribution, binaries: Iterable[Binary], inventory: Inventory, whose: str, is_needed: bool = False
) -> list[Finding]:
    """Returns a finding for each other distribution that owns one of these paths with different content.

    `is_needed` means that `owner` is the one to keep.
    """
    shared: dict[Distribution, list[Binary]] = {}
    for binary in binaries:
        for other, theirs in inventory.owners_of(binary.path):
            if other is not owner and "" not in (binary.digest, theirs.digest) and binary.digest != theirs.digest:
                shared.setdefault(other, []).append(binary)
    findings = []
    for co_owner, files in shared.items():
        if lost := [binary for binary in files if binary.state != "whole"]:
            does = "may overwrite" if inventory.is_a_forecast else "has overwritten"
            problem = f"{co_owner} {does} {whose} {lost[0].inner}{_and_more(len(lost))}, as both own that file."
        else:
            problem = (
                f"{co_owner} also owns {whose} {files[0].inner}, which will be deleted if that package is uninstalled "
                "or reinstalled."
            )
        first, second = (owner, co_owner) if is_needed else sorted((owner, co_owner), key=_worth_keeping, reverse=True)
        cause = Contested((first.name, second.name))
        findings.append(Finding("files-contested", problem, Effect.DAMAGED if lost else Effect.NONE, cause))
    return findings


def _worth_keeping(distribution: Distribution) -> tuple[bool, bool, str]:
    """Returns a sort key by which the distribution to keep is the greater.

    Of two variants the GPU build wins, since it serves CPU users too.
    """
    project = project_of(distribution.name)
    is_for_the_cpu = distribution.name in project.cpu_distributions or distribution.name.endswith("-cpu")
    is_a_named_variant = matches(distribution.name, project.distributions[1:])
    return not is_for_the_cpu, is_a_named_variant, distribution.name


def _lost_file_findings(owner: Distribution, binaries: list[Binary], whose: str) -> list[Finding]:
    if not binaries:
        return []
    is_gone = binaries[0].state == "gone"
    state = "is missing, as happens when a package that shared it is uninstalled" if is_gone else "is damaged"
    problem = f"{whose} {binaries[0].inner}{_and_more(len(binaries))} {state}."
    return [Finding("files-missing", problem, Effect.DAMAGED, Damaged(owner.name))]


def _and_more(count: int) -> str:
    return f" (and {words.count(count - 1, 'more library', 'more libraries')})" if count > 1 else ""
