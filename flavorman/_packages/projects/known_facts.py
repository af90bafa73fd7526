"""Looks up a lock's packages in the catalogue, so that their wheels need not be downloaded."""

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

_FIRST_WITHOUT_SUFFIX = 13  # the first CUDA whose wheels have no suffix such as -cu12


class Catalogue:
    """The catalogue's facts about the packages of one lock, on one machine."""

    def __init__(self, locked: Mapping[str, LockedPackage], site: str, host: Host) -> None:
        self._locked, self._site, self._host = locked, site, host

    def facts_of(self, package: LockedPackage) -> tuple[Distribution | None, bool]:
        """Returns a package's facts if they are known, and whether they were read from a wheel.

        Otherwise they are only what its publishers declare.
        """
        if not package.is_from_an_index or not package.wheel:
            return None, False
        if wheels.holds_libraries(package.name):
            return self._nvidia_wheel_facts(package), True
        if package.name in torch.COMPANIONS:
            return self._companion_facts(package)
        release = self._release_of(package)
        if not release:
            return None, False
        needed = [name for name in release.wheels(self._host) if self._is_linked(name, release)]
        if release.has_a_wheel_for_each_gpu:
            offered = release.code.targets if release.code else ()
            locked_targets = [each for each in offered if f"amd-torch-device-{each}" in self._locked]
            release = release.for_only(locked_targets or ["no GPU"])
        for facts in facts_of(release, self._site, self._host, needed):
            if facts.name == package.name:
                return replace(facts, version=package.version), release.was_read
        return None, release.was_read

    def _is_linked(self, wheel: str, release: Release) -> bool:
        """Returns whether a release is assumed to link to the libraries of an NVIDIA wheel.

        The catalogue lists more wheels than a release may need, but every release needs cuBLAS and its cuDNN.
        """
        is_rare = release.project != torch.NAME and ("cusolver" in wheel or "cusparse" in wheel)
        return "cublas" in wheel or "cudnn" in wheel or (wheel in self._locked and not is_rare)

    def _release_of(self, package: LockedPackage) -> Release | None:
        """Returns the catalogue's release for a locked package.

        A project with parts is looked up by the version of the part that has its code.
        """
        project = project_of(package.name)
        if not project.parts:
            return release_named(package.name, package.version, self._host)
        parts = sorted(name for name in self._locked if matches(name, project.parts))
        plugin = next((name for name in parts if name.endswith("-pjrt")), None)
        version = self._locked[plugin or parts[0]].version if parts else package.version
        extras = (plugin.split("-")[1],) if plugin else ()
        alike = [each for each in releases_of(project.name) if (str(each.version), each.extras) == (version, extras)]
        return next((each for each in alike if is_for_this_platform(each.requirements, self._host)), None)

    def _nvidia_wheel_facts(self, package: LockedPackage) -> Distribution:
        wheel, runtime = wheels.parse(package.name), self._locked.get("nvidia-cuda-runtime")
        toolkit_major = major(runtime.version) if runtime and is_dotted(runtime.version) else _FIRST_WITHOUT_SUFFIX
        declared = declared_wheel(
            package.name, wheel.major if wheel else toolkit_major, self._site, self._host, package.version
        )
        return replace(declared, is_version_guessed=False)

    def _companion_facts(self, package: LockedPackage) -> tuple[Distribution | None, bool]:
        """Returns a companion's facts, assuming that it is built like the torch of the same release and variant."""
        version, plus, flavor = package.version.partition("+")
        torch_releases = [
            each
            for each in releases_of(torch.NAME)
            if torch.companion_versions(each.full_version).get(package.name) == version
            if each.full_version.partition("+")[1:] == (plus, flavor)
            and is_for_this_platform(each.requirements, self._host)
        ]
        if not torch_releases:
            return None, False
        first = min(torch_releases, key=lambda each: each.version)
        torch_distribution = facts_of(first, self._site, self._host)[0]
        facts = facts_of_extension(package.name, package.version, torch_distribution, self._host)
        if torch.requires_no_torch(facts):  # Otherwise the resolver has already chosen a torch that it accepts.
            facts = replace(facts, requires=(f"{torch.NAME}>={first.version}",))
        return facts, first.was_read
