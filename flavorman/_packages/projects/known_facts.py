"""The facts that the catalogue has about a lock's packages, so that their wheels need no download."""

from collections.abc import Mapping
from dataclasses import replace

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.versions import is_dotted, major
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.host import Host
from flavorman._packages.facts.nvidia_wheels import declared_wheel
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.releases import facts_of, facts_of_extension, release_named, releases_of
from flavorman._packages.families import torch
from flavorman._packages.families.rules import matches, project_of
from flavorman._packages.model.distribution import Distribution
from flavorman._packages.projects.locked import LockedPackage

_FIRST_WITHOUT_SUFFIX = 13


class Catalogue:
    def __init__(self, locked: Mapping[str, LockedPackage], site: str, host: Host) -> None:
        self._locked, self._site, self._host = locked, site, host

    def facts_of(self, package: LockedPackage) -> tuple[Distribution | None, bool]:
        """Also returns whether they were read from a wheel, and not only declared by its makers."""
        if not package.is_from_an_index or not package.wheel:
            return None, False
        if wheels.holds_libraries(package.name):
            return self._of_nvidias(package), True
        if package.name in torch.COMPANIONS:
            return self._of_a_companion(package)
        release = self._release_of(package)
        if not release:
            return None, False
        needed = [name for name in release.wheels(self._host) if self._is_linked(name, release)]
        if release.has_a_wheel_for_each_gpu:
            offered = release.code.targets if release.code else ()
            release = release.for_only(
                [each for each in offered if f"amd-torch-device-{each}" in self._locked] or ["no GPU"]
            )
        facts = next(
            (each for each in facts_of(release, self._site, self._host, needed) if each.name == package.name), None
        )
        return facts and replace(facts, version=package.version), release.was_read

    def _is_linked(self, wheel: str, release: Release) -> bool:
        """The catalogue lists more wheels than a release may need, but each needs cuBLAS and its cuDNN."""
        is_rare = release.project != torch.NAME and ("cusolver" in wheel or "cusparse" in wheel)
        return "cublas" in wheel or "cudnn" in wheel or (wheel in self._locked and not is_rare)

    def _release_of(self, package: LockedPackage) -> Release | None:
        """A project with parts is known by the version of the part that has its code."""
        project = project_of(package.name)
        if not project.parts:
            return release_named(package.name, package.version, self._host)
        parts = sorted(name for name in self._locked if matches(name, project.parts))
        plugin = next((name for name in parts if name.endswith("-pjrt")), None)
        version = self._locked[plugin or parts[0]].version if parts else package.version
        extras = (plugin.split("-")[1],) if plugin else ()
        alike = [each for each in releases_of(project.name) if (str(each.version), each.extras) == (version, extras)]
        return next((each for each in alike if is_for_this_platform(each.requirements, self._host)), None)

    def _of_nvidias(self, package: LockedPackage) -> Distribution:
        wheel, runtime = wheels.parse(package.name), self._locked.get("nvidia-cuda-runtime")
        of_the_toolkit = major(runtime.version) if runtime and is_dotted(runtime.version) else _FIRST_WITHOUT_SUFFIX
        declared = declared_wheel(
            package.name, wheel.major if wheel else of_the_toolkit, self._site, self._host, package.version
        )
        return replace(declared, is_version_guessed=False)

    def _of_a_companion(self, package: LockedPackage) -> tuple[Distribution | None, bool]:
        """It is built as the torch that it was released with is, in the same variant."""
        version, plus, flavor = package.version.partition("+")
        alike = [
            each
            for each in releases_of(torch.NAME)
            if torch.companion_versions(each.full_version).get(package.name) == version
            if each.full_version.partition("+")[1:] == (plus, flavor)
            and is_for_this_platform(each.requirements, self._host)
        ]
        if not alike:
            return None, False
        first = min(alike, key=lambda each: each.version)
        its_torch = facts_of(first, self._site, self._host)[0]
        facts = facts_of_extension(package.name, package.version, its_torch, self._host)
        if torch.requires_no_torch(facts):  # Otherwise the resolver has already chosen a torch that it accepts.
            facts = replace(facts, requires=(f"{torch.NAME}>={first.version}",))
        return facts, first.was_read
