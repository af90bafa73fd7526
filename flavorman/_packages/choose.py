"""Ranks a project's releases and variants for a machine and a Python, through the resolver."""

from collections.abc import Mapping
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from flavorman._engines.model.request import Request
from flavorman._engines.resolver.resolve import BuildVerdict, Outcome, resolve
from flavorman._ground.base import words
from flavorman._ground.fit.platform_rules import is_for_this_platform, platform_name
from flavorman._ground.model.fit import Coverage
from flavorman._ground.model.host import Device, target_of
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.manifest import Api, Build, Manifest
from flavorman._packages.releases import Release, releases_of
from flavorman._packages.rules import projects

# By family of NVIDIA's wheels: the CUDA major that a working package uses, and that package.
Claims = Mapping[str, tuple[int, str]]


class Choice(NamedTuple):
    release: Release
    devices: list[Device]
    compiled: list[Device]  # those of them for which the driver must compile its code
    takes: dict[str, tuple[int, str]]  # the claims that it would break


class Chooser:
    def __init__(self, machine: Machine, python: str) -> None:
        self._machine, self._python = machine, python

    def ranked(self, project: str, specifier: SpecifierSet, claims: Claims) -> list[Choice]:
        """Between releases that serve the GPUs alike, one that harms no other package wins; then the newest."""
        releases = [each for each in releases_of(project) if each.version in specifier and self._is_for_python(each)]
        outcome, by_build = self._resolve(project, releases)

        def merit(verdict: BuildVerdict) -> tuple[object, ...]:
            choice = choices[verdict.build]
            release = choice.release
            is_a_waste = release.cuda_major is not None and not choice.devices
            is_harmless = not choice.takes or projects()[project].does_without_wheels
            return (
                *(len(choice.devices), -len(choice.compiled), is_harmless, release.version),
                *(not choice.takes, not is_a_waste, not release.is_from_pytorch),
            )

        choices = {each.build: _choice(each, by_build[each.build], claims) for each in outcome.ranked}
        return [choices[verdict.build] for verdict in sorted(outcome.ranked, key=merit, reverse=True)]

    def why_none(self, project: str, specifier: SpecifierSet) -> str:
        """Says why no release runs at all, or none on the GPUs."""
        host = self._machine.host
        here = [each for each in releases_of(project) if is_for_this_platform(each.requirements, host)]
        asked = [each for each in here if each.version in specifier]
        if not here:
            return f"flavorman knows no release of {project} for {platform_name(host.os, host.arch)}."
        if not asked:
            known = sorted({each.version for each in here if self._is_for_python(each)}, reverse=True)
            return f"No release that flavorman knows meets {project}{specifier}. It knows {words.join(known[:40])}."
        outcome, by_build = self._resolve(project, asked)
        devices = host.gpus
        if fitting := [by_build[each.build] for each in outcome.ranked if each.covered or not devices]:
            return f"{fitting[0]} would run, but is for Python {fitting[0].python}, and this is {self._python}."
        rejected = [each for each in outcome.rejected if each.gpu_code or not devices]
        if not rejected:
            return f"It has no GPU build for {platform_name(host.os, host.arch)} that flavorman knows."
        rejected = [each for each in rejected if self._is_for_python(by_build[each.build])] or rejected
        nearest = max(rejected, key=lambda each: (each.can_be_fixed, -len(each.misfits), each.build.version))
        gpus = f" on {words.join(dict.fromkeys(map(target_of, devices)))}" if devices else ""
        misfits = " ".join(map(str, nearest.misfits))
        return (
            f"No release that flavorman knows can run{gpus} here. The nearest is {by_build[nearest.build]}. {misfits}"
        )

    def _is_for_python(self, release: Release) -> bool:
        return SpecifierSet(release.python).contains(self._python)

    def _resolve(self, project: str, releases: list[Release]) -> tuple[Outcome, dict[Build, Release]]:
        host = self._machine.host
        by_build = {}
        for release in releases:
            requirements = release.requirements
            if not host.cpu_features:  # a profile need not list them
                requirements = requirements._replace(cpu_features=())
            # The plain distribution also runs on the CPU, whatever GPU code it has.
            is_plain = release.distribution == project and not release.is_from_pytorch and project != "jax"
            for each in dict.fromkeys([requirements, *([requirements._replace(gpu_code=())] if is_plain else [])]):
                keys = {"file": str(release), "sha256": "", "flavor": release.flavor, "library": ""}
                by_build[Build(**keys, size=0, version=release.version, requirements=each)] = release  # type: ignore[arg-type]
        manifest = Manifest(project, "", Api(), tuple(by_build), ())
        return resolve(self._machine, manifest, Request(project)), by_build


def _choice(verdict: BuildVerdict, release: Release, claims: Claims) -> Choice:
    compiled = [device for device, has in verdict.coverage.items() if has is Coverage.COMPILED_BY_DRIVER]
    comes_along = release.brings if verdict.covered or not (release.extras or release.needs) else ()
    takes = {
        family: claims[family] for family in comes_along if family in claims and claims[family][0] != release.cuda_major
    }
    return Choice(release, verdict.covered, compiled, takes)
